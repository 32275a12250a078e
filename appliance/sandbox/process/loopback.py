"""A network that holds only a loopback, shared by a run's commands while it has background jobs."""

import os
import subprocess
from contextlib import ExitStack

from appliance.sandbox.process.launcher import SetupError, find_bubblewrap, system_tool


class Loopback:
    """Open descriptors keep its namespaces alive, so no process has to. Each sandbox is then built inside them."""

    def __init__(self) -> None:
        if (bubblewrap := find_bubblewrap()) is None:
            raise SetupError("bubblewrap is not installed")
        # Where AppArmor restricts user namespaces, bubblewrap is the one program that may make them.
        maker = [bubblewrap, "--unshare-user", "--unshare-net", "--die-with-parent", "--ro-bind", "/", "/"]
        pipe, script = subprocess.PIPE, "echo $$; read -r _"
        with (
            subprocess.Popen([*maker, "/bin/sh", "-c", script], stdin=pipe, stdout=pipe, stderr=pipe, env={}) as made,
            ExitStack() as opened,
        ):
            assert made.stdout and made.stderr
            if not (process := made.stdout.readline().strip()).isdigit():
                raise SetupError(made.stderr.read().decode(errors="replace").strip() or "no network could be made")
            words = [system_tool("nsenter"), "--preserve-credentials"]
            for kind in ("user", "net"):
                descriptor = os.open(f"/proc/{int(process)}/ns/{kind}", os.O_RDONLY)
                opened.callback(os.close, descriptor)
                if os.path.samestat(os.fstat(descriptor), os.stat(f"/proc/self/ns/{kind}")):
                    raise SetupError("the run's network would have been the box's own")
                words.append(f"--{kind}=/proc/{os.getpid()}/fd/{descriptor}")
            self.entry = tuple(words)
            """What to put before a command, to run it in this network."""
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()
