"""A hang is reported on suspicion, but killed only when its whole command is held up."""

import os
import shutil
import signal
import sys
import time

import pytest
from harness import displays
from harness.product import prose
from harness.sandbox import NOBODY, children_of, state_of, wait_for

pytestmark = pytest.mark.sanitized

SHORT_THRESHOLDS = "[thresholds]\nstall = 1s\nlong-wait = 2s\n"
WAIT_FOR_EVER = f"{sys.executable} -c 'import threading; threading.Event().wait()'"


@pytest.fixture
def start_run(hangwatch, installation, sandbox):
    def start(script, config=SHORT_THRESHOLDS, **options):
        (sandbox.folder / "run.conf").write_text(config)
        command = [hangwatch.cli, "run", "--kill", "--config=run.conf", "sh", "-c", script]
        path = f"{installation.programs}:{sandbox.env['PATH']}"
        return sandbox.start(*command, env={"PATH": path, **options.pop("env", {})}, **options)

    return start


def wait_for_report(runner):
    wait_for(
        lambda: "Bundle: " in runner.log.read_text() or runner.poll() is not None, "the report"
    )
    assert "Bundle: " in runner.log.read_text(), runner.log.read_text()


def assert_survives(process, seconds=4):
    """For twice the `long-wait` threshold."""
    deadline = time.monotonic() + seconds
    wait_for(lambda: process.poll() is not None or time.monotonic() > deadline, "the deadline")
    assert process.poll() is None, process.log.read_text()


@pytest.mark.parametrize("user", [None, pytest.param(NOBODY, marks=pytest.mark.root)])
@pytest.mark.parametrize("script", ["exec processes relock", "processes relock | cat; true"])
def test_proof_kills_at_once(hangwatch, start_run, user, script):
    runner = start_run(script, config="[thresholds]\nlong-wait = 1h\n", user=user)
    wait_for_report(runner)
    assert runner.wait(45) == 124
    assert "): deadlock, proven" in runner.log.read_text()
    assert "it can never continue" in runner.log.read_text()
    assert len(hangwatch.bundles()) == 1 and children_of(os.getpid()) == []


@pytest.mark.parametrize(
    "script, kind",
    [
        ("sleep 600 & processes relock; true", "deadlock"),
        ("sleep 600 & spins flag; true", "spin"),
        ("exec locks lost-task", "deadlock"),
        (
            f'{sys.executable} -c \'import subprocess as s; s.run(["spins", "flag"], timeout=99)\'',
            "spin",
        ),
    ],
    ids=["beside-sleep", "spin", "likely", "polling-parent"],
)
def test_without_proof_it_takes_a_long_wait(hangwatch, start_run, script, kind):
    runner = start_run(script)
    assert runner.wait(45) == 124 and "has made progress for" in runner.log.read_text()
    (bundle,) = hangwatch.bundles()
    assert time.time() - bundle.stat().st_ctime >= 2
    assert [entry["kind"] for entry in hangwatch.json("list")] == [kind]


@pytest.mark.once
def test_a_command_that_goes_on_beside_a_hang_is_not_killed(start_run):
    scripts = [
        f"{WAIT_FOR_EVER} & while :; do echo step; sleep 1; done",
        "processes relock & sleep 600",
        "processes relock & healthy vector-loop",
        "exec locks mutex-order",
    ]
    runners = [start_run(script) for script in scripts]
    for runner in runners:
        wait_for_report(runner)
    assert_survives(runners[0])
    assert [runner.poll() for runner in runners] == [None] * len(scripts)


@pytest.mark.once
@pytest.mark.parametrize("scenario", ["thread", "clock", "alarm"])
def test_a_deadline_is_awaited_past_long_wait(start_run, scenario):
    runner = start_run(
        f"exec deadlines {scenario}", config="[thresholds]\nstall = 1s\nlong-wait = 1s\n"
    )
    assert runner.wait(45) == 0, runner.log.read_text()


@pytest.mark.once
def test_a_debuggers_stop_is_never_killed(sandbox, start_run):
    runner = start_run("sh -c 'echo $$ >pid; exec sleep 600'; true")
    wait_for(lambda: (sandbox.folder / "pid").exists(), "the child")
    pid = int(wait_for((sandbox.folder / "pid").read_text, "its pid"))
    debugger = sandbox.start("gdb", "-nx", "-batch", "-p", pid, "-ex", "shell sleep 600")
    wait_for(lambda: state_of(pid) == "t", "gdb to attach")
    wait_for_report(runner)
    assert_survives(runner)
    assert debugger.poll() is None


@pytest.mark.once
def test_a_gpu_that_may_be_slow_is_never_killed(installation, sandbox, start_run):
    shutil.copy(installation.stripped / "liblookalike-cuda.so", sandbox.folder / "libcuda.so.1")
    runner = start_run("exec cuda synchronise ./libcuda.so.1")
    wait_for_report(runner)
    assert "gpu-wait" in runner.log.read_text()
    assert_survives(runner)


@pytest.mark.once
@pytest.mark.parametrize(
    "scenarios", ["alarm timer", "clock thread mutex", "shared-flag child", "file"]
)
def test_what_is_under_way_is_awaited_in_silence(hangwatch, start_run, scenarios):
    runners = [start_run(f"exec deadlines {name} {name}", config="") for name in scenarios.split()]
    assert [runner.wait(45) for runner in runners] == [0] * len(runners)
    hangwatch.assert_silent()


READ_RAW_TERMINAL = """import os, pty, termios
keyboard, terminal = pty.openpty()
settings = termios.tcgetattr(terminal)
settings[3] &= ~termios.ICANON
settings[6][termios.VMIN], settings[6][termios.VTIME] = 0, 40
termios.tcsetattr(terminal, termios.TCSANOW, settings)
os.read(terminal, 1)
"""


@pytest.mark.once
def test_waits_that_a_child_or_a_terminal_ends_are_no_hang(hangwatch, sandbox, start_run):
    rules = "all: a b\na b:\n\t$(MAKE) left right\nleft right:\n\tsleep 2.5\n"
    (sandbox.folder / "Makefile").write_text(rules)
    (sandbox.folder / "terminal.py").write_text(READ_RAW_TERMINAL)
    runners = [start_run("make -j2"), start_run(f"{sys.executable} terminal.py")]
    assert [runner.wait(45) for runner in runners] == [0, 0]
    hangwatch.assert_silent()


@pytest.mark.root
def test_a_clock_loop_is_reported_after_a_long_wait(hangwatch, test_program):
    hangwatch.start_daemon("[thresholds]\nstall = 1s\nlong-wait = 6s\n")
    spinner = test_program("spins", "clock", gpu=True).reach()
    report = hangwatch.await_report(spinner.pid)
    assert report["verdict"]["kind"] == "spin" and "spin_on_clock" in prose(report)
    assert "clock" in " ".join(report["verdict"]["evidence"])
    assert os.stat(report["bundle"]).st_ctime - spinner.reached_at > 5


@pytest.mark.root
def test_the_config_kills_by_the_same_rules(hangwatch, test_program):
    hangwatch.start_daemon(SHORT_THRESHOLDS + "[program locks]\nkill = yes\n")
    working, held = (
        test_program("locks", name, gpu=True).reach() for name in ("mutex-order", "lost-task")
    )
    hangwatch.await_report(working.pid)
    saved_at = os.stat(hangwatch.await_report(held.pid)["bundle"]).st_ctime
    assert held.process.wait(45) == -signal.SIGKILL and time.time() - saved_at >= 2
    assert_survives(working.process, 1)


@pytest.mark.root
def test_a_hang_that_cannot_be_saved_is_reported_and_ended(sandbox, start_run):
    sandbox.store.mkdir()
    sandbox.run("mount", "-t", "tmpfs", "-o", "size=4k", "store", sandbox.store, check=True)
    sandbox.cleanups.callback(sandbox.run, "umount", "--lazy", sandbox.store)
    (sandbox.store / "filler").write_bytes(bytes(4096))
    runner = start_run("exec processes relock")
    assert runner.wait(45) == 124
    assert "deadlock, proven" in runner.log.read_text() and "No space" in runner.log.read_text()


@pytest.mark.root
def test_an_incident_ends_when_its_process_returns_to_an_earlier_state(
    hangwatch, sandbox, test_program
):
    hangwatch.start_daemon("[thresholds]\nstall = 1s\n")
    server = displays.start_xorg(sandbox)
    client = test_program("x11", "round-trip-for-each-line", gpu=True, env=server.env).reach()
    for count in 1, 2:
        wait_for(lambda: f"pid {client.pid}: none after" in hangwatch.log(), "a healthy look")
        server.send_signal(signal.SIGSTOP)
        client.release()
        wait_for(lambda: len(hangwatch.bundles(server.pid)) == count, f"bundle {count}")
        server.send_signal(signal.SIGCONT)
        wait_for(
            lambda: [entry["outcome"] for entry in hangwatch.json("list")] == ["recovered"] * count,
            "the recovery",
        )
