"""The daemon's side of the search worker, and the work of giving every chunk its vector."""

import asyncio
import base64
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from appliance.core.config.home import Home
from appliance.core.config.knowledge import EmbeddingConfig
from appliance.core.errors import ApplianceError, ModelError
from appliance.knowledge import records
from appliance.knowledge.database import Database
from appliance.knowledge.embedding.encoders import Encoder, find_encoder, keywords_only, locate
from appliance.knowledge.pace import Pace
from appliance.knowledge.worker import Worker, WorkerError

_SECONDS = 600
_RETRY_SECONDS = 30
_BATCH = {"cpu": 16, None: 1}
"""A search waits for the batch in hand, so on a CPU it is small. The first only loads the model."""
_GPU_BATCH = 256


class Embedder:
    def __init__(self, home: Home, config: EmbeddingConfig, db: Database, busy: Callable[[], bool]) -> None:
        self.failure: str | None = None
        self.device: str | None = None
        self.embedded, self.pace = 0, Pace()
        self.wanted = asyncio.Event()
        """Set when there may be chunks without a vector."""
        self._home, self._config, self._db, self._busy = home, config, db, busy
        self._adopted: Encoder | None = None

    # Found on first use, so that a daemon with no documents never looks.
    @cached_property
    def _choice(self) -> tuple[Encoder | None, str | None]:
        return find_encoder(self._home, self._config)

    @cached_property
    def _reranker(self) -> Path | None:
        return locate(self._home, self._config.reranker) if self._config.reranker else None

    @cached_property
    def _worker(self) -> Worker:
        settings = {
            "embedder": self.encoder and str(self.encoder.folder),
            "reranker": self._reranker and str(self._reranker),
            "prefixes": [self.encoder.query_prefix, self.encoder.passage_prefix] if self.encoder else ["", ""],
            "database": str(self._db.path),
            "device": self._config.device,
        }
        return Worker("appliance.knowledge.embedding.process", settings, self._config.idle_seconds)

    @property
    def encoder(self) -> Encoder | None:
        return self._choice[0]

    async def ready(self) -> Encoder | None:
        """The encoder, once the index holds no other's vectors. A no is not final, so one pulled later is found."""
        if not self._adopted and await asyncio.to_thread(self._is_present) and (encoder := self.encoder):
            await self._db.write(records.adopt_embedder, encoder.name, encoder.fingerprint)
            self._adopted = encoder
        return self._adopted

    def _is_present(self) -> bool:
        return bool(self.encoder if "_choice" in vars(self) else find_encoder(self._home, self._config)[0])

    @property
    def reranks(self) -> bool:
        return self._reranker is not None

    @property
    def shortfall(self) -> str | None:
        """Which of the wanted models are missing, and how to get them."""
        remarks = [self._choice[1]]
        if (wanted := self._config.reranker) and not self.reranks:
            remarks.append(f"the reranker is not on this box; `appliance models pull {wanted}` fetches it")
        return "; ".join(filter(None, remarks)) or None

    @property
    def notice(self) -> str | None:
        """The shortfall, as it is told to someone who searches."""
        return self.shortfall if self.encoder else keywords_only(self.shortfall)

    async def close(self) -> None:
        if "_worker" in vars(self):
            await self._worker.close()

    def retry(self) -> None:
        self.failure = None
        self.wanted.set()

    async def ask(self, name: str, **arguments: object) -> Any:
        try:
            answer = await self._worker.ask(name, _SECONDS, **arguments)
        except WorkerError as error:
            self.failure = f"the embedder failed: {error}"
            self._worker.kill()
            raise ModelError(self.failure) from None
        self.failure = None
        if isinstance(answer, dict):
            self.device = answer["device"]
        return answer

    async def embed(self, texts: Sequence[str]) -> tuple[list[bytes], list[int]]:
        """Each text's vector as float32, and its length in tokens."""
        vectors, tokens = list[bytes](), list[int]()
        while len(vectors) < len(texts):
            answer = await self.ask("embed", texts=texts[len(vectors) : len(vectors) + self._batch])
            vectors += [base64.b64decode(vector) for vector in answer["vectors"]]
            tokens += answer["tokens"]
        return vectors, tokens

    async def give_way(self) -> None:
        """A model's threads wait for one another, so sharing their cores would slow it several times over."""
        while self._busy():
            await asyncio.sleep(1)

    async def catch_up(self) -> None:
        """Each batch is committed, so after a restart the work goes on from there."""
        while self.encoder:
            await self.give_way()
            self.wanted.clear()
            try:
                if not await self._embed_some(self.encoder.passage_prefix):
                    await self.wanted.wait()
            except ApplianceError as error:
                self.failure = str(error)
                self.wanted.clear()
                await asyncio.sleep(1)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.wanted.wait(), _RETRY_SECONDS)

    async def _embed_some(self, prefix: str) -> bool:
        waiting = await self._db.read(records.backlog, self._batch)
        texts = list(dict.fromkeys(text for _, _, text in waiting if text is not None))
        began, loaded = time.monotonic(), self.device is not None
        vectors = dict(zip(texts, (await self.embed([prefix + text for text in texts]))[0], strict=True))
        if waiting:
            rows = [(id_, digest, vectors.get(text or "")) for id_, digest, text in waiting]
            await self._db.write(records.save_vectors, rows)
            self.embedded += len(texts)
            if loaded:
                self.pace.did(len(waiting), time.monotonic() - began)
        return bool(waiting)

    @property
    def _batch(self) -> int:
        return _BATCH.get(self.device, _GPU_BATCH)
