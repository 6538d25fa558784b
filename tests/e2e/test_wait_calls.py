"""What is read from the arguments of a blocking system call."""

import json
import platform
import re
import subprocess
import time
from pathlib import Path

import pytest
from harness.sandbox import wait_for

pytestmark = pytest.mark.root

KERNEL_VERSION = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
IO_URING_TIMEOUTS = {
    "idle-loop": None,
    "null-timeout": None,
    "long-timeout": "100.5 s",
    "absolute-timeout": "10.0 h",
    "minimum-wait": "90.0 s",
}


def wait_until_blocked(pid, wchan_pattern):
    tasks = Path(f"/proc/{pid}/task")
    wait_for(
        lambda: any(re.search(wchan_pattern, path.read_text()) for path in tasks.glob("*/wchan")),
        f"a thread of {pid} to block in {wchan_pattern}",
    )


def capture_waits(hangwatch, pid):
    path = hangwatch.sandbox.folder / f"{pid}.snapshot"
    hangwatch.text("dump", pid, "--snapshot", path)
    snapshot = json.loads(subprocess.check_output(["zstd", "-dc", path]))["snapshot"]
    return [thread["wait"] for thread in snapshot["processes"][0]["threads"]]


def test_futex_waitv_on_memory_without_a_sharer(hangwatch, test_program):
    """The search for sharers can time out on a loaded machine, and that dump finds no hang."""
    pid = test_program("futex-vectors", "no-sharer").reach().pid
    wait_for(lambda: hangwatch.json("dump", pid)["verdict"]["rule"] == "no-waker", "a deadlock")


@pytest.mark.parametrize("clock", ["monotonic", "realtime"])
def test_futex_waitv_deadline_is_on_the_given_clock(hangwatch, test_program, clock):
    start_time = time.monotonic()
    pid = test_program("futex-vectors", f"{clock}-deadline").reach().pid
    wait_until_blocked(pid, "futex")
    (wait,) = capture_waits(hangwatch, pid)
    assert 3600 - (time.monotonic() - start_time) <= wait["timeout"] <= 3600


@pytest.mark.parametrize("scenario", IO_URING_TIMEOUTS)
def test_io_uring_summary(hangwatch, test_program, scenario):
    if scenario in ("absolute-timeout", "minimum-wait") and KERNEL_VERSION < (6, 12):
        pytest.skip("needs Linux 6.12")
    pid = test_program("io-rings", scenario).reach().pid
    wait_until_blocked(pid, "io_cqring|io_uring")
    timeout = IO_URING_TIMEOUTS[scenario]
    suffix = f" with a timeout of {timeout}" if timeout else ""
    summary = hangwatch.json("dump", pid)["verdict"]["summary"]
    assert summary == f"It is idle: its main thread waits for io_uring completions{suffix}."


def test_io_uring_kernel_worker_is_not_a_waiter(hangwatch, test_program):
    pid = test_program("io-rings", "kernel-worker").reach().pid
    wait_until_blocked(pid, "pipe")
    wait_until_blocked(pid, "io_cqring|io_uring")
    assert [wait["kind"] for wait in capture_waits(hangwatch, pid)] == ["io-uring", "other"]
