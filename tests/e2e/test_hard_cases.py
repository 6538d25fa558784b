"""Dumps work where a debugger fails, and leave the process as it was."""

import os
import shutil
import signal

import pytest
from harness.product import culprits, functions, prose, thread_of
from harness.sandbox import NOBODY, children_of, proc_text, state_of, threads_of, wait_for
from harness.programs import Program

pytestmark = pytest.mark.root

either_user = pytest.mark.parametrize("user", [None, NOBODY], ids=["root", "unprivileged"])


def await_state(pid, state, tid=None):
    wait_for(lambda: state_of(pid, tid) == state, f"state {state}")


def dump_whole(hangwatch, pid, user, *expected):
    report = hangwatch.json("dump", pid, user=user)
    live = [thread for thread in report["threads"] if thread["state"] != "Z"]
    assert all(thread["complete"] for thread in live), report
    assert set(expected) <= {name for thread in live for name in functions(thread)}, report
    return report


@either_user
def test_state_d(hangwatch, test_program, user):
    parent = test_program("stacks", "vfork", user=user).reach()
    await_state(parent.pid, "D")
    report = dump_whole(hangwatch, parent.pid, user, "wait_for_vfork", "main")
    assert report["verdict"]["kind"] == "kernel-wait"
    kernel = [frame["function"] for frame in report["threads"][0]["kernel_frames"]]
    gap = {"what": "kernel stacks", "why": "needs root"}
    assert gap in report["gaps"] if user else "kernel_clone" in kernel


@either_user
@pytest.mark.parametrize("scenario, function", [("nested", "inner_step"), ("computing", "compute")])
def test_already_traced(hangwatch, sandbox, test_program, user, scenario, function):
    traced = test_program("stacks", scenario, user=user).reach()
    tracer = sandbox.start("strace", "-p", traced.pid)
    wait_for(lambda: "attached" in tracer.log.read_text(), "strace")
    await_state(traced.pid, "S" if scenario == "nested" else "R")
    report = hangwatch.json("dump", traced.pid, user=user)
    # With ptrace taken, a user whom the kernel refuses perf cannot read a running thread.
    if user and scenario == "computing" and int(proc_text("sys", "kernel/perf_event_paranoid")) > 2:
        assert "stacks of running threads" in [gap["what"] for gap in report["gaps"]]
    else:
        dump_whole(hangwatch, traced.pid, user, function, "main")
    assert report["process"]["tracer"] == {"pid": tracer.pid, "name": "strace"}
    assert tracer.poll() is None


@either_user
def test_main_thread_exited(hangwatch, test_program, user):
    headless = test_program("stacks", "main-exited", user=user).reach()
    await_state(headless.pid, "Z")
    dump_whole(hangwatch, headless.pid, user, "inner_step", "run_steps")


@either_user
@pytest.mark.parametrize("replacement", [None, "locks"], ids=["deleted", "replaced"])
def test_files_gone(hangwatch, installation, sandbox, user, replacement):
    files = [
        shutil.copy(installation.programs / n, sandbox.folder) for n in ("stacks", "libplugin.so")
    ]
    running = Program(sandbox, files[0], "library", files[1], user=user).reach()
    for path in files:
        os.unlink(path)
        if replacement:
            shutil.copy(installation.programs / replacement, path)
    dump_whole(hangwatch, running.pid, user, "inner_step", "plugin_call", "main")


def test_inside_a_container(hangwatch, installation, sandbox):
    """The program's file and the lock owners' ids exist only in its own namespaces."""
    hidden = sandbox.folder / "hidden"
    hidden.mkdir()
    script = f'mount -t tmpfs none {hidden} && cp "$0" {hidden}/app && exec {hidden}/app "$@"'
    wrapper = ["unshare", "--mount", "--pid", "--net", "--fork", "--mount-proc", "sh", "-c", script]
    outer = Program(
        sandbox, installation.programs / "locks", "mutex-order", wrapper=wrapper
    ).reach()
    (pid,) = children_of(outer.pid)
    stuck = [tid for tid in threads_of(pid) if tid != pid]
    for tid in stuck:
        await_state(pid, "S", tid)
    report = dump_whole(hangwatch, pid, None, "lock_in_order")
    assert culprits(report) == {(pid, tid) for tid in stuck} and "scene_lock" in prose(report)


@either_user
def test_32_bit(hangwatch, test_program, user):
    narrow = test_program("stacks-32", "nested", user=user).reach()
    await_state(narrow.pid, "S")
    report = dump_whole(hangwatch, narrow.pid, user, "inner_step", "inlined_step", "main")
    assert report["threads"][0]["syscall"]["name"] == "pause"


@either_user
@pytest.mark.parametrize("scenario, function", [("nested", "inner_step"), ("computing", "compute")])
def test_stopped(hangwatch, test_program, user, scenario, function):
    paused = test_program("stacks", scenario, user=user).reach()
    os.kill(paused.pid, signal.SIGSTOP)
    await_state(paused.pid, "T")
    report = dump_whole(hangwatch, paused.pid, user, function, "main")
    assert report["verdict"]["kind"] == "stopped" and state_of(paused.pid) == "T"


@either_user
@pytest.mark.parametrize("verb", ["dump", "stack"])
def test_sleeping_threads_are_not_even_woken(hangwatch, test_program, user, verb):
    pollers = test_program("stacks", "epoll-threads", user=user).reach()
    tids = threads_of(pollers.pid)
    calls = lambda: [proc_text(tid, "syscall").split()[0] for tid in tids]  # noqa: E731
    wait_for(lambda: calls() == ["34"] + ["232"] * 200, "pause and 200 of epoll_wait")
    before = [proc_text(tid, "schedstat") for tid in tids]
    report = hangwatch.json(verb, pollers.pid, user=user)
    assert sum("wait_for_events" in functions(thread) for thread in report["threads"]) == 200
    assert [proc_text(tid, "schedstat") for tid in tids] == before
    assert not pollers.lines("interrupted")
    assert '200 threads "poller"' in hangwatch.text(verb, pollers.pid, user=user)


@pytest.mark.parametrize(
    "program, scenario, kind",
    [
        ("spins", "flag", "spin"),
        pytest.param("spins", "yield", "spin", marks=pytest.mark.alone),
        ("locks", "handler-locks", "deadlock"),
        ("healthy", "vector-loop", "none"),
        ("healthy", "slow-storage", "none"),
    ],
)
def test_unprivileged_verdict(hangwatch, test_program, program, scenario, kind):
    own = test_program(program, scenario, user=NOBODY).reach()
    report = hangwatch.json("dump", own.pid, user=NOBODY)
    assert report["verdict"]["kind"] == kind and "main" in functions(thread_of(report, own.pid))
    assert "TracerPid:\t0\n" in proc_text(own.pid, "status")


@pytest.mark.once
@pytest.mark.alone
def test_spinner_that_is_sampled_late_by_a_slow_dump(hangwatch, sandbox, test_program):
    pinned = ["taskset", "-c", min(os.sched_getaffinity(0))]
    spinner = test_program("spins", "flag", wrapper=pinned).reach()
    for _ in range(12):
        sandbox.start(*pinned, "sh", "-c", "while :; do :; done")
    delay = "clock_nanosleep:delay_exit=100ms:when=2..8"
    slowed = ["strace", "-fo", os.devnull, "--seccomp-bpf", "--trace=clock_nanosleep"]
    for _ in range(5):
        result = sandbox.run(*slowed, f"--inject={delay}", hangwatch.cli, "dump", spinner.pid)
        assert "): spin, " in result.stdout, result.stdout + result.stderr
