"""What is said in a recording, by Whisper under faster-whisper. FFmpeg, as PyAV ships it, decodes the sound."""

import io
import os
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from appliance.core.documents import Document, Scan, UnreadableError
from appliance.documents.composer import Composer
from appliance.documents.layout.lines import Piece
from appliance.documents.reading import Reading

Sound = NDArray[np.int16]

MOST_MINUTES = 60
_RATE = 16_000
_STRETCH = 65 * _RATE
"""Heard in one go, so that a long recording can be taken up again where its time ran out."""
_PAUSE, _PAUSE_WITHIN = _RATE // 4, 10 * _RATE
_MOST_THREADS = 4
_NOT_SPEECH, _UNSURE = 0.5, -0.8
"""The model's own estimate that nobody speaks, and the mean logarithm of its words' likelihood."""


def read_recording(content: bytes, reading: Reading) -> Document:
    composer = Composer()
    with av.open(io.BytesIO(content), metadata_errors="ignore") as container:
        if not container.streams.audio:
            raise UnreadableError("no text", "it has no sound")
        _check_length((container.duration or 0) / av.time_base)
        model = reading.speech_model()
        if any(not stream.disposition & av.stream.Disposition.attached_pic for stream in container.streams.video):
            composer.leave_out("what its video shows")
        sound = _decoded(container, composer)
    stretches = list(_stretches(sound))
    for start, stretch in stretches:
        moment = f"{start // _RATE // 60}:{start // _RATE % 60:02}"
        if (heard := reading.hear(partial(_transcribed, stretch, model))) is None:
            composer.leave_out(f"from {moment} on: not heard yet, since time ran out")
            break
        pieces, unclear = heard
        if pieces and len(stretches) > 1:
            composer.heading(1, f"At {moment}")
        composer.add("\n".join(piece[0] for piece in pieces))
        if unclear:
            composer.leave_out(f"after {moment}: some sounds that may be words")
    if composer.empty and not reading.unfinished:
        raise UnreadableError("no text", "no speech is heard in it")
    return composer.document()


def _check_length(seconds: float) -> None:
    if seconds > MOST_MINUTES * 60 + 1:
        raise UnreadableError("too large", f"it is longer than the limit of {MOST_MINUTES} minutes for a recording")


def _decoded(container: Any, composer: Composer) -> Sound:
    """A browser's recording does not state its length, and one that was cut off ends in half a frame."""
    resampler, parts, seconds = av.AudioResampler("s16", "mono", _RATE), [np.zeros(0, np.int16)], 0.0
    for packet in container.demux(container.streams.audio[0]):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            composer.leave_out("a part that is damaged")
            continue
        for frame in frames:
            frame.pts = None
            parts += [resampled.to_ndarray()[0] for resampled in resampler.resample(frame)]
            _check_length(seconds := seconds + frame.samples / frame.sample_rate)
    return np.concatenate([*parts, *(rest.to_ndarray()[0] for rest in resampler.resample(None))])


def _stretches(sound: Sound) -> Iterator[tuple[int, Sound]]:
    """Each ends at the quietest moment near its limit, so that no word is cut in two."""
    start = 0
    while start < len(sound):
        end = start + _STRETCH
        if end < len(sound):
            loudness = np.abs(sound[end - _PAUSE_WITHIN : end].astype(np.int32)).reshape(-1, _PAUSE).sum(axis=1)
            end += int(loudness.argmin()) * _PAUSE + _PAUSE // 2 - _PAUSE_WITHIN
        yield start, sound[start:end]
        start = end


def _transcribed(sound: Sound, model: str) -> Scan:
    """Whisper invents words for silence and noise, so it is given only what a detector of voices passes."""
    from faster_whisper.vad import get_speech_timestamps

    samples = sound.astype(np.float32) / 2**15
    if not (spoken := get_speech_timestamps(samples)):
        return [], 0
    # With `multilingual`, the language is found from the work that is done anyway, and the one named is not used.
    segments, _ = _whisper(model).transcribe(
        np.concatenate([samples[span["start"] : span["end"]] for span in spoken]),
        language="en",
        multilingual=True,
        beam_size=1,
        temperature=(0, 0.4),
        best_of=1,
        condition_on_previous_text=False,
    )
    said = [segment for segment in segments if segment.text.strip()]
    clear = [one for one in said if one.no_speech_prob < _NOT_SPEECH or one.avg_logprob > _UNSURE]
    return [Piece(one.text.strip(), float(one.start), float(one.end), 0, 0) for one in clear], len(said) - len(clear)


@cache
def _whisper(folder: str) -> Any:
    from faster_whisper import WhisperModel

    threads = min(_MOST_THREADS, len(os.sched_getaffinity(0)))
    return WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=threads, local_files_only=True)
