"""`stokesd sim` in a process of its own."""

import subprocess
import sys
from contextlib import contextmanager

STOKESD = [sys.executable, "-m", "stokesd.daemon"]


@contextmanager
def sim_process(rig, config, *options):
    """Gives the process once its devices are ready, and ends it with SIGTERM."""
    command = [*STOKESD, "sim", rig, "--write-config", str(config), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("are ready" in line for line in process.stdout), "the simulator ended"
            yield process
        finally:
            process.terminate()
