"""Crashes and a full disk, injected at the system calls that change files."""

import errno
import os
from contextlib import contextmanager

import pytest

from appliance.changes.blobs import Blobs

_NEED_SPACE = [(os, "mkdir"), (os, "symlink"), (os, "fsync"), (os, "rename"), (os, "replace"), (Blobs, "copy")]
_OTHERS = [(os, "unlink"), (os, "rmdir"), (os, "chmod")]


class Crash(BaseException):
    """Nothing catches this, and no later call takes effect, so the files are left as `kill -9` would leave them."""


class Fault:
    def __init__(self, kind, at):
        self.kind, self.at, self.calls, self.struck = kind, at, 0, False

    def wrap(self, name, real):
        def faulty(*arguments, **options):
            self.calls += 1
            if self.calls == self.at or (self.struck and self._lasts(name)):
                self.struck = True
                raise Crash if self.kind == "crash" else OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            # Only the order of the calls matters here, and real flushes would take most of the time.
            return None if name == "fsync" else real(*arguments, **options)

        return faulty

    def _lasts(self, name):
        return self.kind == "crash" or name in ("mkdir", "symlink", "copy", "replace")


def refuse_link(source, target, link=os.link, **options):
    """`os.link`, where the stages and the workspace are on two file systems."""
    if ("/stages/" in str(source)) != ("/stages/" in str(target)):
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
    link(source, target, **options)


@contextmanager
def injected(kind, at):
    """Strike at the `at`th call. A disk that has filled up stays full."""
    fault = Fault(kind, at)
    with pytest.MonkeyPatch.context() as patch:
        for owner, name in _NEED_SPACE + (_OTHERS if kind == "crash" else []):
            patch.setattr(owner, name, fault.wrap(name, getattr(owner, name)))
        yield fault
