"""The process that holds one model. It reads orders from standard input, and writes reports to standard output."""

import os
import queue
import signal
import sys
import threading
import traceback
from typing import BinaryIO

from appliance.core.chat import ModelInfo
from appliance.core.errors import ApplianceError, ModelError
from appliance.inference.dialects.speaker import Speaker
from appliance.inference.engine import frames
from appliance.inference.engine.cache import Cache
from appliance.inference.engine.disk_cache import DiskCache
from appliance.inference.engine.drafts import Costs
from appliance.inference.engine.loading import load
from appliance.inference.engine.logprobs import Logprobs
from appliance.inference.engine.runner import Runner

_IDLE_SECONDS = 0.25
"""The quiet after which shared prefixes are written to disk."""
_STOP = frames.encode(frames.NO_REQUEST, frames.Stop())


class Worker:
    def __init__(self, setup: frames.Load, output: BinaryIO) -> None:
        self._output = output
        self._config = config = setup.model
        loaded = load(setup.path, config, setup.engine.sequences)
        self._speaker = Speaker(loaded.model, config)
        self._disk = DiskCache(setup.cache, loaded.fingerprint, setup.engine.disk_cache_mb * 2**20)
        self._cache = Cache(loaded.context, self._disk)
        guess = Costs(slope=0.02) if loaded.on_gpu else Costs(slope=0.45, saving=0.45)
        costs = guess if config.draft else None
        self._runner = Runner(loaded.context, self._cache, self._report, seats=setup.engine.sequences, costs=costs)
        info = ModelInfo(context=config.context, profile=config.profile or self._speaker.profile, patterns=True)
        ready = frames.Ready(info=info, device=loaded.device, dialect=self._speaker.dialect, notice=loaded.notice)
        self._report(frames.NO_REQUEST, ready)

    def serve(self, lines: queue.SimpleQueue[bytes]) -> None:
        """Obey every order that has come, compute one step, and again, until told to stop."""
        problem = None
        while True:
            self._output.flush()
            if lines.empty() and self._runner.busy:
                self._runner.step()
            else:
                try:
                    line = lines.get(timeout=_IDLE_SECONDS if self._cache.unsaved else None)
                except queue.Empty:
                    self._cache.save_shared()
                else:
                    if line == _STOP:
                        return self._cache.save_all()
                    self._obey(line)
            if self._disk.problem != problem:
                problem = self._disk.problem
                self._report(frames.NO_REQUEST, frames.Notice(message=problem))

    def _obey(self, line: bytes) -> None:
        id_, body = frames.split(line)
        try:
            self._carry_out(id_, frames.read_order(body))
        except Exception as error:
            self._report(id_, error)

    def _carry_out(self, id_: int, order: frames.Order) -> None:
        match order:
            case frames.Generate(request=request):
                sampling = request.sampling.over(self._config.sampling.over(self._speaker.sampling))
                turn = self._speaker.begin(request, self._config.context)
                rivals, whole = request.top_logprobs, request.dictated is not None
                chances = None if rivals is None else Logprobs(rivals, self._speaker.piece, whole)
                self._runner.submit(id_, turn, sampling, request.max_tokens, request.background, chances)
            case frames.Count(request=request):
                self._report(id_, frames.Counts(counts=[self._speaker.count(request)]))
            case frames.CountTexts(texts=texts):
                self._report(id_, frames.Counts(counts=[self._speaker.count_text(text) for text in texts]))
            case frames.Cancel():
                self._runner.cancel(id_)

    def _report(self, id_: int, answer: frames.Answer | Exception) -> None:
        self._output.write(frames.encode(id_, _failure(answer) if isinstance(answer, Exception) else answer))


def _failure(error: Exception) -> frames.Failed:
    if not isinstance(error, ApplianceError):
        traceback.print_exception(error)
        error = ModelError(f"the model's worker failed with {type(error).__name__}; the daemon's log has the details")
    return frames.Failed(code=error.code, message=str(error))


def _read_until_orphaned(lines: queue.SimpleQueue[bytes]) -> None:
    for line in sys.stdin.buffer:
        lines.put(line)
    # The pipe closes however the daemon ends, and this thread runs even during a load or a long step.
    os._exit(0)


def main() -> None:
    # Whatever native code prints must not land among the frames.
    output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read_until_orphaned, args=(lines,), daemon=True).start()
    setup = frames.Load.model_validate_json(frames.split(lines.get())[1])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A service manager sends SIGTERM to the daemon and its workers together.
    signal.signal(signal.SIGTERM, lambda *_: lines.put(_STOP))
    status = 0
    try:
        try:
            Worker(setup, output).serve(lines)
        except BrokenPipeError:
            raise
        except Exception as error:
            output.write(frames.encode(frames.NO_REQUEST, _failure(error)))
            status = 1
        output.flush()
    finally:
        # Freeing gigabytes object by object is slow, and the reading thread would hold up an ordinary exit.
        os._exit(status)


if __name__ == "__main__":
    main()
