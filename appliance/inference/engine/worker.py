"""The process that holds one model. It reads orders from standard input, and writes reports to standard output."""

import os
import queue
import signal
import traceback

from appliance.core.chat import ModelInfo
from appliance.core.errors import ApplianceError, ModelError
from appliance.core.io.worker_protocol import NO_REQUEST, DaemonConnection
from appliance.inference.dialects.images import without_projector
from appliance.inference.dialects.speaker import Speaker
from appliance.inference.engine import frames
from appliance.inference.engine.cache import Cache
from appliance.inference.engine.copy_prices import CopyPrices
from appliance.inference.engine.disk_cache import DiskCache
from appliance.inference.engine.drafting import Drafting
from appliance.inference.engine.drafts import Costs
from appliance.inference.engine.loading import Loaded, load
from appliance.inference.engine.logprobs import Logprobs
from appliance.inference.engine.pace import thinking_budget
from appliance.inference.engine.placement import Plan
from appliance.inference.engine.runner import Runner

_IDLE_SECONDS = 0.25
"""The quiet after which shared prefixes are written to disk."""
_STOP = (NO_REQUEST, frames.encode(frames.Stop()))


class Worker:
    def __init__(self, setup: frames.Load, daemon: DaemonConnection) -> None:
        self._daemon = daemon
        self._config = config = setup.model
        loaded = load(setup, planned=self._tell_plan)
        self._projector = loaded.projector
        image_tokens = self._projector.tokens if self._projector else without_projector
        self._speaker = Speaker(loaded.model, config, image_tokens, thinking_budget(loaded.pace))
        self._disk = DiskCache(setup.cache, loaded.fingerprint, setup.engine.disk_cache_mb * 2**20)
        self._cache = Cache(loaded.context, self._disk, CopyPrices() if loaded.on_gpu else None)
        self._runner = Runner(
            loaded.context,
            self._cache,
            self._report,
            seats=loaded.plan.sequences,
            drafting=_drafting(loaded) if config.draft else None,
            flush_on_gpu=daemon.flush if loaded.on_gpu else None,
        )
        profile = config.profile or self._speaker.profile
        info = ModelInfo(
            context=config.context,
            profile=profile,
            patterns=True,
            vision=bool(loaded.projector),
            tokens_per_second=loaded.pace,
        )
        notice = "; ".join(filter(None, (loaded.notice, self._speaker.notice))) or None
        ready = frames.Ready(info=info, device=loaded.device, dialect=self._speaker.dialect, notice=notice)
        self._report(NO_REQUEST, ready)

    def serve(self) -> None:
        """Obey every order that has come, compute one step, and again, until told to stop."""
        problem = None
        while True:
            self._daemon.flush()
            if self._daemon.frames.empty() and self._runner.busy:
                self._runner.step()
            else:
                chores = self._cache.unsaved or self._disk.writing or self._disk.problem != problem
                try:
                    frame = self._daemon.frames.get(timeout=_IDLE_SECONDS if chores else None)
                except queue.Empty:
                    self._cache.save_shared()
                else:
                    if frame == _STOP:
                        return self._cache.save_all()
                    self._obey(*frame)
            if self._disk.problem != problem:
                problem = self._disk.problem
                self._report(NO_REQUEST, frames.Notice(message=problem))

    def _tell_plan(self, plan: Plan) -> None:
        self._report(NO_REQUEST, frames.Fitted(plan=plan))
        self._daemon.flush()

    def _obey(self, id_: int, body: bytes) -> None:
        try:
            self._carry_out(id_, frames.read_order(body))
        except Exception as error:
            self._report(id_, error)

    def _carry_out(self, id_: int, order: frames.Order) -> None:
        match order:
            case frames.Generate(request=request):
                sampling = request.sampling.over(self._config.sampling.over(self._speaker.sampling))
                turn = self._speaker.begin(request, self._config.context)
                logprobs = None if request.top_logprobs is None else Logprobs(request, self._speaker.piece)
                images = [image for message in request.messages for image in message.images]
                viewer = self._projector.viewer(images) if self._projector else None
                self._runner.submit(
                    id_, turn, sampling, request.max_tokens, request.background, logprobs, viewer, request.person
                )
            case frames.Count(request=request):
                self._report(id_, frames.Counts(counts=[self._speaker.count(request)]))
            case frames.CountTexts(texts=texts):
                self._report(id_, frames.Counts(counts=[self._speaker.count_text(text) for text in texts]))
            case frames.Cancel():
                self._runner.cancel(id_)

    def _report(self, id_: int, answer: frames.Answer | Exception) -> None:
        frame = _failure(answer) if isinstance(answer, Exception) else answer
        self._daemon.send(id_, frames.encode(frame))


def _drafting(loaded: Loaded) -> Drafting:
    """Where the CPU does part of each step, that part sets the cost of a further token."""
    costs = Costs.on_gpu(experts=loaded.plan.has_experts) if loaded.plan.whole else Costs.on_cpu()
    return Drafting(costs, loaded.drafter, hybrid=loaded.context.kind == "hybrid")


def _failure(error: Exception) -> frames.Failed:
    if not isinstance(error, ApplianceError):
        traceback.print_exception(error)
        error = ModelError(f"the model's worker failed with {type(error).__name__}; the daemon's log has the details")
    return frames.Failed(code=error.code, message=str(error))


def main() -> None:
    daemon = DaemonConnection()
    setup = frames.Load.model_validate_json(daemon.settings)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A service manager sends SIGTERM to the daemon and its workers together.
    signal.signal(signal.SIGTERM, lambda *_: daemon.frames.put(_STOP))
    status = 0
    try:
        try:
            Worker(setup, daemon).serve()
        except BrokenPipeError:
            raise
        except Exception as error:
            daemon.send(NO_REQUEST, frames.encode(_failure(error)))
            status = 1
        daemon.flush()
    finally:
        # Freeing gigabytes object by object is slow.
        os._exit(status)


if __name__ == "__main__":
    main()
