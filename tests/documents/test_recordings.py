"""Voice notes and dictation. The slow tests run a real Whisper on a synthetic voice."""

import io
import subprocess
import wave

import numpy as np
import pytest

from appliance.core.documents import UnreadableError
from appliance.documents.extraction import extract
from scripts.bench.speech import RATE, recorded, spoken
from tests.scripted import call

QUIET = np.random.default_rng(0).normal(0, 0.02, 2 * RATE)
FORMS = [
    ("webm", "libopus", 48_000),
    ("mp4", "aac", 44_100),
    pytest.param(("ogg", "libopus", 16_000), marks=pytest.mark.slow),
    pytest.param(("mp3", "mp3", 44_100), marks=pytest.mark.slow),
    pytest.param(("adts", "aac", 44_100), marks=pytest.mark.slow),
]


@pytest.mark.parametrize("form", FORMS, ids=lambda form: form[0])
def test_noise_gives_no_words_and_never_reaches_the_model(form):
    with pytest.raises(UnreadableError, match="no speech is heard"):
        extract(recorded(QUIET, *form), "note", speech="/no/such/model")


@pytest.mark.parametrize("model", [{"speech": "/no/such/model"}, {}], ids=["with a model", "without"])
def test_a_recording_past_the_limit_is_refused(model):
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((1, 1, 100, 0, "NONE", ""))
        file.writeframes(bytes(100 * 61 * 60))
    with pytest.raises(UnreadableError, match="limit of 60 minutes"):
        extract(content.getvalue(), "a.wav", **model)


def test_a_film_with_no_sound_is_told_so_before_the_model_is_missed():
    making = "ffmpeg -v error -f lavfi -i color=size=16x16:duration=0.1 -c:v mpeg4 -f matroska -"
    film = subprocess.run(making.split(), capture_output=True, check=True).stdout
    with pytest.raises(UnreadableError, match="it has no sound"):
        extract(film, "a.webm")


def test_without_ffmpeg_the_error_names_it(monkeypatch):
    content = recorded(QUIET)
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(UnreadableError, match="needs FFmpeg"):
        extract(content, "note.webm", speech="/no/such/model")


def test_a_recording_that_is_only_a_header_is_called_damaged():
    with pytest.raises(UnreadableError, match="not a valid recording"):
        extract(recorded(QUIET, "mp4", "aac")[:200], "note.m4a", speech="/no/such/model")


def test_without_the_model_the_error_says_how_to_get_it(box):
    box.write({"note.opus": recorded(QUIET, "ogg")})
    box.run([call("read_file", path="note.opus"), call("grep", pattern="milk")], "Done.")
    refusal = box.http("POST", "/v1/transcriptions", content=recorded(QUIET))
    assert all("appliance models pull speech" in said for said in (*box.model.results(), refusal.text))
    assert (refusal.status_code, box.http("GET", "/v1/transcriptions").json()) == (400, {"available": False})


@pytest.mark.slow
@pytest.mark.parametrize("source", ["pulled", "folder"])
def test_speech_is_read_searched_and_dictated(box, source):
    from huggingface_hub import snapshot_download

    model = "openai/whisper-base"
    if source == "folder":
        model = snapshot_download(model, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    box.configure(f'[speech]\nmodel = "{model}"')
    if source == "pulled":
        assert box.cli("models", "pull", "speech").returncode == 0
    (sound,) = spoken(["The plumber is coming on Tuesday morning."])
    box.write({"note.m4a": recorded(sound, "mp4", "aac", 44_100)})
    box.run(call("read_file", path="note.m4a"), call("grep", pattern="tuesday"), "Done.")
    dictated = [
        box.http("POST", "/v1/transcriptions", content=recorded(each)).json()["text"] for each in (sound, QUIET)
    ]
    assert all("Tuesday morning" in text for text in (*box.model.results(), dictated[0]))
    assert dictated[1] == ""
