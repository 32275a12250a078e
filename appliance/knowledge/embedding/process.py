"""The search worker: the embedder, the reranker and the vectors."""

import base64
import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

# NumPy's and torch's threads each spin while they wait, and so slow one another. The vectors need only one.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from cachetools import LRUCache

from appliance.knowledge.embedding.vectors import Floats, Vectors
from appliance.knowledge.relevance import UNRELATED
from appliance.knowledge.worker import serve

_GPU_ROOM = 2 * 2**30
"""With less, its own context and batches would take what a language model needs as it works."""
_ONE_LANGUAGE = 100_000
"""Tokens. A larger vocabulary is for many languages, and splits words even of those that it knows."""
_CHARACTERS_A_TOKEN = 16
"""More than any tokenizer puts in one, so nothing that would have fitted the window is cut beforehand."""


class Searcher:
    def __init__(
        self, embedder: str | None, reranker: str | None, prefixes: list[str], database: str, device: str | None
    ) -> None:
        self._folders, self._database, self._wanted_device = (embedder, reranker), database, device
        self._query_prefix, self._passage_prefix = prefixes
        self._kept = LRUCache[str, Floats](5000)

    def embed(self, texts: list[str]) -> dict[str, Any]:
        vectors = self._encode(texts)
        tokens = self._embedder.tokenizer(self._clipped(texts), verbose=False)["input_ids"]
        return {
            "vectors": [base64.b64encode(vector.tobytes()).decode() for vector in vectors],
            "tokens": [len(ids) for ids in tokens],
            "device": self._device,
        }

    def nearest(
        self,
        query: str,
        collections: list[int],
        count: int,
        also: list[int],
        like: str = "",
        files: list[int] | None = None,
        texts: Sequence[str] = (),
    ) -> dict[str, Any]:
        """`like` is a sample of the text that the query is about. With `files`, only their chunks count.

        `texts` are not in the index, and are compared with the query as well.
        """
        (vector,) = self._encode([self._query_prefix + query])
        similarities, mean = self._vectors.nearest(vector, collections, count, also, files)
        words = [word for word in re.findall(r"\b[^\W\d_]{1,6}\b", like) if word.islower()]
        tokens = self._embedder.tokenizer.tokenize(" ".join(words), verbose=False)
        multilingual = self._embedder.tokenizer.vocab_size > _ONE_LANGUAGE
        return {
            "similarities": similarities,
            "mean": mean,
            "unrelated": float(np.mean([each @ vector for each in self._passages(UNRELATED)])),
            "texts": [float(each @ vector) for each in self._passages(texts)],
            "pieces": len(tokens) / len(words) if words and not multilingual else 1,
            "device": self._device,
        }

    def rerank(self, query: str, texts: list[str]) -> list[float]:
        import torch

        pairs = [(query[:2000], text) for text in texts]
        return list(self._reranker.predict(pairs, activation_fn=torch.nn.Sigmoid(), batch_size=8).tolist())

    def _passages(self, texts: Sequence[str]) -> list[Floats]:
        vectors = {text: self._kept[text] for text in texts if text in self._kept}
        if new := list(set(texts) - vectors.keys()):
            vectors |= zip(new, self._encode([self._passage_prefix + text for text in new]), strict=True)
            self._kept.update(vectors)
        return [vectors[text] for text in texts]

    def _encode(self, texts: list[str]) -> Floats:
        batch = 8 if self._device == "cpu" else 64
        vectors = self._embedder.encode(self._clipped(texts), prompt="", batch_size=batch, normalize_embeddings=True)
        return np.asarray(vectors, dtype=np.float32)

    def _clipped(self, texts: list[str]) -> list[str]:
        most = _CHARACTERS_A_TOKEN * self._embedder.max_seq_length
        return [text[:most].encode(errors="replace").decode() for text in texts]

    @cached_property
    def _device(self) -> str:
        import torch

        if self._wanted_device:
            return self._wanted_device
        return "cuda" if torch.cuda.is_available() and torch.cuda.mem_get_info()[0] >= _GPU_ROOM else "cpu"

    @cached_property
    def _embedder(self) -> Any:
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(self._folders[0], device=self._device, local_files_only=True)

    @cached_property
    def _reranker(self) -> Any:
        from sentence_transformers import CrossEncoder

        return CrossEncoder(self._folders[1], device=self._device, local_files_only=True)

    @cached_property
    def _vectors(self) -> Vectors:
        return Vectors(self._database)


if __name__ == "__main__":
    serve(Searcher)
