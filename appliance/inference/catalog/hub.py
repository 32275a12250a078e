"""Listing and downloading files of a Hugging Face repository.

huggingface_hub starts an interrupted download again from its first byte and checks no checksum, so the transfer is
ours. The library still says where the hub is and which token the user has.
"""

import hashlib
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx2

from appliance.core.errors import ApplianceError
from appliance.core.io.files import settle
from appliance.inference.catalog.large_files import CHUNK
from appliance.inference.catalog.progress import Progress

REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
MAX_PAGES = 20
PAUSES = (1, 3, 10)
"""Seconds before each new attempt. An attempt that brought bytes starts the count again."""


class HubError(ApplianceError):
    """The hub could not be reached, refused, or sent something else than it listed."""


@dataclass(frozen=True)
class HubFile:
    repository: str
    path: str
    size: int
    checksum: str
    """SHA-256 for a large file, and git's blob id for a small one."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def matches(self, local: Path, progress: Progress) -> bool:
        if local.stat().st_size != self.size:
            return False
        digest = hashlib.sha256() if len(self.checksum) == 64 else hashlib.sha1(b"blob %d\0" % self.size)
        with local.open("rb") as file, progress.step(f"Verifying {self.name}", self.size) as advance:
            while chunk := file.read(CHUNK):
                digest.update(chunk)
                advance(file.tell())
        return digest.hexdigest() == self.checksum


@dataclass(frozen=True)
class Hub:
    endpoint: str
    token: str | None = None
    offline: bool = False
    pauses: tuple[float, ...] = PAUSES

    @classmethod
    def from_environment(cls) -> Self:
        from huggingface_hub import constants, get_token

        return cls(constants.ENDPOINT, get_token(), constants.HF_HUB_OFFLINE)

    def files(self, repository: str) -> list[HubFile]:
        """Asked once and briefly: the caller may have another model to fall back on."""
        url: str | None = f"{self.endpoint}/api/models/{repository}/tree/main?recursive=true"
        found: list[HubFile] = []
        try:
            with self._client(seconds=20) as client:
                for _ in range(MAX_PAGES):
                    if url is None or not url.startswith(f"{self.endpoint}/"):
                        break
                    response = client.get(url)
                    _check(response, repository)
                    found += [_file(repository, item) for item in response.json() if item["type"] == "file"]
                    url = response.links.get("next", {}).get("url")
        except httpx2.HTTPError as error:
            raise HubError(f"cannot list {repository} at {self.endpoint}: {_cause(error)}") from None
        except (ValueError, KeyError, TypeError):
            raise HubError(f"{self.endpoint} did not answer with a list of the files of {repository}") from None
        return found

    def download(self, file: HubFile, folder: Path, progress: Progress) -> Path:
        """Leave the file in the folder, verified. Whatever an earlier attempt fetched is kept."""
        target = folder / file.name
        if target.is_file() and file.matches(target, progress):
            return target
        partial = partial_path(file, folder)
        for other in folder.glob("*.partial"):
            if other != partial and other.name.rsplit(".", 2)[0] == file.name:
                other.unlink()
        partial.touch()
        if partial.stat().st_size > file.size:
            os.truncate(partial, 0)
        self._fetch(file, partial, progress)
        if not file.matches(partial, progress):
            partial.unlink()
            raise HubError(f"{file.name} does not match the hub's checksum, and was deleted; try again")
        settle(partial, target)
        return target

    def _fetch(self, file: HubFile, partial: Path, progress: Progress) -> None:
        most = partial.stat().st_size
        pauses = iter(self.pauses)
        with self._client(seconds=120) as client, progress.step(f"Downloading {file.name}", file.size, most) as advance:
            while most < file.size:
                cause = "the connection closed early"
                try:
                    self._append(client, file, partial, advance)
                except httpx2.HTTPError as error:
                    cause = _cause(error)
                if (have := partial.stat().st_size) > most:
                    most, pauses = have, iter(self.pauses)
                elif (pause := next(pauses, None)) is not None:
                    time.sleep(pause)
                else:
                    raise HubError(f"the download of {file.name} stopped ({cause}); the same command resumes it")

    def _append(self, client: httpx2.Client, file: HubFile, partial: Path, advance: Callable[[int], None]) -> None:
        have = partial.stat().st_size
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
        url = f"{self.endpoint}/{file.repository}/resolve/main/{quote(file.path)}"
        with client.stream("GET", url, headers=headers) as response:
            _check(response, f"{file.repository}/{file.path}")
            # A server that ignores the range sends the whole file.
            with partial.open("ab" if response.status_code == 206 else "wb") as output:
                for chunk in response.iter_bytes():
                    output.write(chunk)
                    if output.tell() > file.size:
                        return
                    advance(output.tell())

    def _client(self, seconds: float) -> httpx2.Client:
        if self.offline:
            raise HubError("HF_HUB_OFFLINE is set, so nothing is downloaded")
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        return httpx2.Client(headers=headers, follow_redirects=True, timeout=httpx2.Timeout(seconds, connect=10))


def partial_path(file: HubFile, folder: Path) -> Path:
    """Named by checksum, so that a file that was replaced on the hub never continues the old one's bytes."""
    return folder / f"{file.name}.{file.checksum[:16]}.partial"


def missing_bytes(file: HubFile, folder: Path) -> int:
    have = [path.stat().st_size for path in (folder / file.name, partial_path(file, folder)) if path.is_file()]
    return max(0, file.size - max(have, default=0))


def _file(repository: str, item: dict[str, Any]) -> HubFile:
    # The hub masks a gated file's checksum with asterisks until its terms are accepted.
    checksum = (item.get("lfs") or item)["oid"]
    if not re.fullmatch(r"[0-9a-f*]{40,64}", checksum):
        raise ValueError(checksum)
    return HubFile(repository, str(item["path"]), int(item["size"]), checksum)


def _check(response: httpx2.Response, wanted: str) -> None:
    status = response.status_code
    if status in (401, 403):
        raise HubError(f"the hub refused {wanted} (HTTP {status}: blocked, misspelt, or gated and needing HF_TOKEN)")
    if status == 404:
        raise HubError(f"the hub has no {wanted}")
    response.raise_for_status()


def _cause(error: httpx2.HTTPError) -> str:
    if isinstance(error, httpx2.HTTPStatusError):
        return f"HTTP {error.response.status_code}"
    return str(error) or type(error).__name__
