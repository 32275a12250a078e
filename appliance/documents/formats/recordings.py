"""What is said in a recording. The system's FFmpeg decodes the sound, as a program of its own."""

import json
import shutil
import subprocess
import tempfile
from functools import partial

import numpy as np

from appliance.core.documents import Document, UnreadableError
from appliance.documents.composer import Composer
from appliance.documents.reading import Reading
from appliance.documents.speech import RATE, Sound, stretches, transcribe

MOST_MINUTES = 60
_STRETCH = 65 * RATE
"""Heard in one go, so that a long recording can be taken up again where its time ran out."""


def read_recording(content: bytes, reading: Reading) -> Document:
    """What is wrong with the file is told before a missing model, since getting the model would not help."""
    if not (shutil.which("ffprobe") and shutil.which("ffmpeg")):
        reading.speech_model()
        raise UnreadableError("no model", "a recording needs FFmpeg, which is missing; install `ffmpeg` on the box")
    composer = Composer()
    parts, model = list(stretches(_decoded(content, composer, reading), _STRETCH)), reading.speech_model()
    for start, stretch in parts:
        moment = f"{start // RATE // 60}:{start // RATE % 60:02}"
        if (heard := reading.hear(partial(transcribe, stretch, model))) is None:
            composer.leave_out(f"from {moment} on: not heard yet, since time ran out")
            break
        pieces, unclear = heard
        if pieces and len(parts) > 1:
            composer.heading(1, f"At {moment}")
        composer.add("\n".join(piece[0] for piece in pieces))
        if unclear:
            composer.leave_out(f"after {moment}: some sounds that may be words")
    if composer.empty and not reading.unfinished:
        raise UnreadableError("no text", "no speech is heard in it")
    return composer.document()


def _decoded(content: bytes, composer: Composer, reading: Reading) -> Sound:
    """A browser's recording does not state its length, and one that was cut off ends in half a frame."""
    with tempfile.NamedTemporaryFile() as file:  # Some formats keep their index at the end, so a pipe will not do.
        file.write(content)
        file.flush()
        probed = json.loads(_run("ffprobe", file.name, "-of", "json", "-show_format", "-show_streams").stdout)
        kinds = {stream["codec_type"] for stream in probed["streams"] if not stream["disposition"]["attached_pic"]}
        if "audio" not in kinds:
            raise UnreadableError("no text", "it has no sound")
        if stated := float(probed["format"].get("duration", 0)):
            _check_length(stated)
            reading.speech_model()  # Without one, a folder of music would be decoded for nothing.
        form = ("-map", "0:a:0", "-ac", "1", "-ar", str(RATE), "-f", "s16le")
        decoded = _run("ffmpeg", file.name, "-nostdin", *form, "-t", str(MOST_MINUTES * 60 + 2), "-")
    _check_length(len(sound := np.frombuffer(decoded.stdout, "<i2")) / RATE)
    if "video" in kinds:
        composer.leave_out("what its video shows")
    if decoded.stderr:
        composer.leave_out("a part that is damaged")
    return sound


def _run(program: str, path: str, *options: str) -> subprocess.CompletedProcess[bytes]:
    done = subprocess.run([program, "-v", "error", "-i", path, *options], capture_output=True, check=False)
    if done.returncode:
        raise ValueError(done.stderr.decode(errors="replace").strip().rpartition(": ")[2])
    return done


def _check_length(seconds: float) -> None:
    if seconds > MOST_MINUTES * 60 + 1:
        raise UnreadableError("too large", f"it is longer than the limit of {MOST_MINUTES} minutes for a recording")
