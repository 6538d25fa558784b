"""What the Python programs share. Usage: PROGRAM CASE SECONDS."""

import sys
import time
from collections.abc import Callable

CASE = sys.argv[1]
RUN_SECONDS = float(sys.argv[2])


def wait_for_release() -> None:
    print("ready", flush=True)
    sys.stdin.readline()


def repeat_step(run_step: Callable[[], object], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        run_step()
