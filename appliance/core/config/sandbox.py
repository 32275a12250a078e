"""`[sandbox]`. The descriptions are the config reference."""

from typing import Literal

from pydantic import Field

from appliance.core.value import Value


class SandboxConfig(Value):
    seconds: float = Field(120, gt=0, description="Time for one command.")
    max_seconds: float = Field(1800, gt=0, description="The most time that the model may ask for, for one command.")
    tmp_mb: int = Field(2048, ge=1, description="Files in one run's `/tmp`.")
    output_mb: int = Field(16, ge=1, description="Output of one command.")
    memory_mb: int = Field(2048, ge=16, description="Memory of one command and all its processes.")
    processes: int = Field(256, ge=8, description="Processes and threads of one command.")
    staged_mb: int = Field(4096, ge=1, description="Changes that one run may stage.")
    staging: Literal["auto", "overlay", "copy"] = Field("auto", description="`auto` copies only where overlays fail.")
    copy_mb: int = Field(1024, ge=1, description="The largest workspace that may be staged by copy.")
    undo_days: float = Field(30, ge=0, description="How long an applied run can be undone.")
    undo_mb: int = Field(8192, ge=0, description="Undo data of all runs; the oldest goes first.")
