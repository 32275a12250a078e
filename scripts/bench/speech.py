"""Time to hear a minute of speech, through the daemon's reader: `python -m scripts.bench.speech`.

It uses the speech model of this box. The speech comes from a Piper voice, which is fetched once.
"""

import asyncio
import json
import subprocess
import tempfile
import time

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

from appliance.core.config.home import Home
from appliance.documents.reader import SandboxedReader
from appliance.inference.catalog import config_file
from appliance.sandbox.process.own_python import OwnPython

_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
RATE = 22_050
SENTENCES = {
    "The plumber is coming on Tuesday morning.": "ðə plˈʌmɚɹ ɪz kˈʌmɪŋ ˌɑːn tˈuːzdeɪ mˈɔːɹnɪŋ.",  # noqa: RUF001
    "Please buy milk and bread on your way home.": "plˈiːz bˈaɪ mˈɪlk ænd bɹˈɛd ˌɑːn jʊɹ wˈeɪ hˈoʊm.",  # noqa: RUF001
    "The key is under the green pot in the garden.": "ðə kˈiː ɪz ˌʌndɚ ðə ɡɹˈiːn pˈɑːt ɪnðə ɡˈɑːɹdən.",  # noqa: RUF001
    "Remember to call the school before Friday.": "ɹᵻmˈɛmbɚ tə kˈɔːl ðə skˈuːl bᵻfˌoːɹ fɹˈaɪdeɪ.",  # noqa: RUF001
    "We have paid the water bill for this month.": "wiː hæv pˈeɪd ðə wˈɔːɾɚ bˈɪl fɔːɹ ðɪs mˈʌnθ.",  # noqa: RUF001
}
"""With their sounds, so that no program is needed to work those out."""


def spoken(sentences: list[str]) -> list[np.ndarray]:
    with open(hf_hub_download("rhasspy/piper-voices", f"{_VOICE}.json"), encoding="utf-8") as file:
        ids = json.load(file)["phoneme_id_map"]
    voice = onnxruntime.InferenceSession(hf_hub_download("rhasspy/piper-voices", _VOICE))
    sounds = []
    for sentence in sentences:
        codes = [code for sound in f"^{SENTENCES[sentence]}$" for code in (*ids[sound], *ids["_"])]
        given = {"input": [codes], "input_lengths": [len(codes)], "scales": np.float32([0.5, 1.15, 0.6])}
        sounds.append(np.concatenate([voice.run(None, given)[0].ravel(), np.zeros(RATE // 3, np.float32)]))
    return sounds


def recorded(sound: np.ndarray, container: str = "webm", codec: str = "libopus", rate: int = 48_000) -> bytes:
    source = ["-f", "f32le", "-ar", str(RATE), "-i", "-"]
    with tempfile.NamedTemporaryFile() as saved:
        command = ["ffmpeg", "-v", "error", "-y", *source, "-ar", str(rate), "-c:a", codec, "-f", container, saved.name]
        subprocess.run(command, input=sound.astype("<f4").tobytes(), check=True)
        return saved.read()


def main() -> None:
    sounds, draw = spoken(list(SENTENCES)), np.random.default_rng()
    minute = np.concatenate([sounds[at] for _ in range(8) for at in draw.permutation(len(sounds))])[: 60 * RATE]
    home = Home.find()
    config = config_file.load(home)
    reader = SandboxedReader(OwnPython(home, config.index.memory_mb), home, config.index, lambda: config.speech)
    content, began = recorded(minute), time.monotonic()
    text = asyncio.run(reader.read("note.webm", content)).text
    seconds = time.monotonic() - began
    right = sum(text.count(sentence) for sentence in SENTENCES)
    print(f"{text}\n\n{config.speech.model}: {seconds:.1f} s, {right} sentences exactly right")


if __name__ == "__main__":
    main()
