"""Healthy programs are never dumped, however hung they look."""

import os
import signal
import time
from pathlib import Path

import pytest
from harness import applications, displays
from harness.sandbox import check_each, state_of, wait_for

pytestmark = pytest.mark.root

SCENARIOS = {
    "healthy": "awaiting-input awaiting-timer awaiting-signal awaiting-shared-memory"
    " working-holder sleeping-holder sleeping-child working-peer spinning-helper"
    " busy-polling-server vector-loop memory-loop starved slow-storage page-faults",
    "lookalikes": "spinning-frame-limiter timer-posted-semaphore lockstep-simulator"
    " lock-cycle-with-back-off fifo-job-queue",
    "futex-vectors": "monotonic-deadline realtime-deadline live-waker live-sharer named-memory",
    "io-rings": "idle-loop long-timeout short-timeout timeout-request kernel-worker mutex-holder",
}
HEALTHY = [(program, name) for program, names in SCENARIOS.items() for name in names.split()]
FREEZERS = [
    ("/sys/fs/cgroup/freezer", "freezer.state", "FROZEN", "THAWED"),
    ("/sys/fs/cgroup", "cgroup.freeze", "1", "0"),
]


def freeze(sandbox, process):
    root, control, frozen, thawed = next(f for f in FREEZERS if Path(f[0], "cgroup.procs").exists())
    group = Path(root, sandbox.folder.name)
    group.mkdir()

    def remove():
        (group / control).write_text(thawed)
        process.kill()
        process.wait()
        group.rmdir()

    sandbox.cleanups.callback(remove)
    (group / "cgroup.procs").write_text(str(process.pid))
    (group / control).write_text(frozen)


def start_paused(sandbox, test_program):
    stopped, debugged, frozen = (
        test_program("healthy", "vector-loop", gpu=True).reach() for _ in "123"
    )
    os.kill(stopped.pid, signal.SIGTSTP)
    os.kill(stopped.pid, signal.SIGSTOP)
    sandbox.start(
        "gdb", "-nx", "--readnever", "-batch", "-p", debugged.pid, "-ex", "shell sleep 1d"
    )
    wait_for(lambda: state_of(debugged.pid) == "t", "gdb to attach")
    freeze(sandbox, frozen.process)
    return [stopped, debugged, frozen]


@pytest.mark.sanitized
def test_each_is_cleared_when_asked(hangwatch, sandbox, test_program):
    def check(words):
        healthy = test_program(*words, gpu=True).reach()
        verdict = hangwatch.json("dump", healthy.pid)["verdict"]
        healthy.process.kill()
        assert verdict["kind"] == "none", verdict["summary"]

    check_each(HEALTHY, check)
    for paused in start_paused(sandbox, test_program):
        assert hangwatch.json("dump", paused.pid)["verdict"]["kind"] == "stopped"


@pytest.mark.once
def test_xorg_idle_and_under_load(hangwatch, sandbox, request):
    hangwatch.start_daemon()
    idle, loaded = displays.start_xorg(sandbox), displays.start_xorg(sandbox)
    load = applications.start_once(sandbox, "x11perf", loaded)
    hangwatch.await_clients(idle.pid, loaded.pid)
    wait_for(lambda: hangwatch.clients()[loaded.pid]["signals_per_second"], "its timer to fire")
    time.sleep(min(request.config.getoption("soak") / 2, 60))
    assert load.poll() is None
    hangwatch.assert_silent()


@pytest.mark.once
@pytest.mark.alone
def test_a_crowded_machine(hangwatch, sandbox, test_program, request):
    hangwatch.start_daemon()
    server, compositor = displays.start_xorg(sandbox), displays.start_weston(sandbox)
    crowd = start_paused(sandbox, test_program)
    crowd += [test_program(program, scenario, gpu=True) for program, scenario in HEALTHY]
    crowd += [test_program("opencl", scenario) for scenario in ("long-kernel", "compiling")]
    crowd.append(test_program("wayland", "hidden-window", gpu=True, env=compositor.env))
    packaged = [applications.start_chromium(sandbox, server)]
    packaged += [
        applications.start_repeatedly(sandbox, name, server) for name in applications.COMMANDS
    ]
    for one in crowd[3:]:
        one.release()
    due = time.monotonic() + request.config.getoption("soak")
    names = set()
    while time.monotonic() < due or not {"chromium", "glxgears", "vkcube"} <= names:
        assert time.monotonic() < due + 120, f"only {names} were seen"
        hangwatch.assert_silent()
        names |= {client["name"] for client in hangwatch.clients().values()}
        time.sleep(3)
    hangwatch.await_clients(server.pid, compositor.pid, *(one.pid for one in crowd))
    for process in packaged + [one.process for one in crowd]:
        assert process.poll() is None, process.log.read_text()
    hangwatch.assert_silent()
    # The silence counts only if a hang in this crowd is still noticed.
    hangwatch.await_report(test_program("locks", "mutex-order", gpu=True).reach().pid)
