"""Whatever goes wrong around a capture costs a gap at most."""

import contextlib
import ctypes
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.product import functions
from harness.ranks import write_bundle
from harness.sandbox import NOBODY, descendants_of, proc_text, state_of, threads_of, wait_for
from harness.programs import Program
from test_cli import assert_one_line

pytestmark = pytest.mark.root


@pytest.fixture
def rounds(request):
    return range(request.config.getoption("rounds"))


def assert_store_is_whole(hangwatch):
    for path in hangwatch.sandbox.store.glob("*"):
        if not path.name.startswith(".incident-"):
            assert hangwatch.run("show", path).returncode == 0, path


def is_free(pid):
    statuses = [proc_text(pid, f"task/{tid}/status") for tid in threads_of(pid)]
    return statuses and all(
        "TracerPid:\t0\n" in s and "stop" not in s.split("\n")[2] for s in statuses
    )


@pytest.mark.sanitized
@pytest.mark.alone
def test_killed_at_any_moment(hangwatch, sandbox, test_program, rounds):
    sandbox.store.mkdir()
    sandbox.store.chmod(0o777)
    # The leak check has a helper process of its own, and waits for ever if that is killed.
    sandbox.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    # The spinner is stopped by ptrace for its vector registers.
    kinds = [("spins", "flag", None), ("spins", "flag", NOBODY), ("stacks", "epoll-threads", None)]
    targets = [
        (test_program(name, scenario, user=user).reach(), user) for name, scenario, user in kinds
    ]

    def attack(lane):
        (target, user), chance = targets[lane], random.Random(lane)
        start = time.monotonic()
        hangwatch.text("dump", target.pid, user=user)
        whole_time, cut_short = time.monotonic() - start, 0
        for _ in rounds[lane :: len(targets)]:
            dump = sandbox.start(hangwatch.cli, "dump", target.pid, user=user)
            time.sleep(chance.uniform(0, whole_time))
            with contextlib.suppress(ProcessLookupError):
                os.kill(chance.choice([dump.pid, *descendants_of(dump.pid)]), signal.SIGKILL)
            assert dump.wait(45) in (0, 1, -signal.SIGKILL), dump.log.read_text()
            cut_short += dump.returncode != 0
            wait_for(lambda: is_free(target.pid), "the target to run untraced")
        return cut_short

    with ThreadPoolExecutor(len(targets)) as pool:
        assert sum(pool.map(attack, range(len(targets)))) > 0
    assert not targets[2][0].lines("interrupted")
    assert_store_is_whole(hangwatch)


@pytest.mark.sanitized
@pytest.mark.alone
def test_targets_that_exit_exec_or_churn(hangwatch, test_program, rounds):
    def dump(number):
        chance = random.Random(number)
        scenario = chance.choice(["exit-soon", "exit-soon", "exec-soon", "churn"])
        target = test_program("awkward", scenario, chance.randrange(150_000)).release()
        result = hangwatch.run(chance.choice(["dump", "dump", "stack"]), target.pid)
        assert result.returncode == 0 or "has exited" in result.stderr, result.stderr
        assert "failed or took too long" not in result.stdout
        wait_for(lambda: is_free(target.pid) or state_of(target.pid) == "Z", "the target to go on")
        target.process.kill()
        target.process.stdin.close()
        target.process.wait()
        return result.returncode

    with ThreadPoolExecutor(3) as pool:
        assert 0 in list(pool.map(dump, rounds))
    assert_store_is_whole(hangwatch)


@pytest.mark.parametrize("scenario", ["corrupt-stack", "endless-stack"])
def test_broken_stack(hangwatch, test_program, scenario):
    target = test_program("awkward", scenario).reach()
    wait_for(lambda: state_of(target.pid) == "S", "it to sleep")
    (main,) = hangwatch.json("dump", target.pid)["threads"]
    assert functions(main)[:2] == ["pause", scenario.replace("endless", "loop").replace("-", "_")]
    assert len(main["frames"]) < 100


@contextlib.contextmanager
def opening_hangs(path):
    """As on a file system whose server has gone: nobody ever permits the open."""
    FAN_CLASS_CONTENT, FAN_CLOEXEC, FAN_MARK_ADD, FAN_OPEN_PERM = 4, 1, 1, 0x10000
    libc = ctypes.CDLL(None)
    group = libc.fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC, os.O_RDONLY)
    mask = ctypes.c_uint64(FAN_OPEN_PERM)
    assert libc.fanotify_mark(group, FAN_MARK_ADD, mask, -1, os.fsencode(path)) == 0
    try:
        yield
    finally:
        os.close(group)


def test_a_file_system_that_hangs(hangwatch, installation, sandbox, test_program):
    library = shutil.copy(installation.programs / "libplugin.so", sandbox.folder)
    target = test_program("stacks", "library", library).reach()
    with opening_hangs(library):
        dumped = hangwatch.json("dump", target.pid)
    assert {"plugin_call", "main"} <= set(functions(dumped["threads"][0]))
    assert [gap["why"] for gap in dumped["gaps"]] == ["a file system did not answer in time"]


def get_reports(hangwatch, pid, wrapper=(), user=None):
    """That of a dump without the daemon, and that of the daemon's automatic bundle."""
    command = [*wrapper, hangwatch.cli, "dump", "--json", "-o", "dump.tar.zst", pid]
    result = hangwatch.sandbox.run(*command, user=user)
    assert result.returncode == 0, result.stderr
    hangwatch.start_daemon(bus=False, wrapper=wrapper, user=user)
    return json.loads(result.stdout), hangwatch.await_report(pid)


DEADLOCK_PRELUDE = """import ctypes, os, sys, threading
libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(64)
libc.pthread_mutex_lock(mutex)
def deadlock():
    libc.pthread_mutex_lock(mutex)
    libc.pthread_mutex_lock(mutex)
"""


def start_python_client(sandbox, script, *arguments, **options):
    load_runtime = "ctypes.CDLL('libOpenCL.so.1')\n"
    options.update(wrapper=["/usr/bin/python3"], env={"OCL_ICD_VENDORS": "none"})
    return Program(sandbox, "-c", DEADLOCK_PRELUDE + load_runtime + script, *arguments, **options)


def test_a_deadlock_beside_an_unreadable_child(hangwatch, sandbox):
    script = """if not (child := os.fork()):
    libc.prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
    print("ready", os.getpid(), flush=True)
    libc.pause()
libc.pthread_mutex_unlock(mutex)
threading.Thread(target=deadlock).start()
os.waitpid(child, 0)"""
    hung = start_python_client(sandbox, script, user=NOBODY)
    wait_until_in_futex(hung.pid, thread_count=2)
    (child,) = hung.await_line("ready")
    for report in get_reports(hangwatch, hung.pid, user=NOBODY):
        assert report["verdict"]["kind"] == "deadlock"
        gaps = [gap["why"] for gap in report["gaps"] if child in gap["what"]]
        assert len(gaps) == 1 and "non-dumpable" in gaps[0]


def wait_until_in_futex(pid, thread_count):
    def is_blocked():
        tids = threads_of(pid)
        calls = [proc_text(pid, f"task/{tid}/syscall").split() for tid in tids]
        # futex(address, FUTEX_WAIT_PRIVATE, 2) is a wait for a contended mutex.
        is_in_lock = any(call[:1] + call[2:4] == ["202", "0x80", "0x2"] for call in calls)
        return len(tids) == thread_count and is_in_lock

    wait_for(is_blocked, "a thread to wait for the mutex")


def test_more_mapped_files_than_descriptors(hangwatch, installation, sandbox):
    # The library is mapped first, so it follows all the other files in the memory map.
    script = """import mmap
plugin, mappings = ctypes.CDLL(sys.argv[1]), []
for index in range(200):
    with open(f"code-{index}", "w+") as file:
        file.truncate(1 << 20)
        mappings.append(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ | mmap.PROT_EXEC))
print("ready", flush=True)
plugin.plugin_call(ctypes.CFUNCTYPE(None)(deadlock))"""
    hung = start_python_client(sandbox, script, installation.programs / "libplugin.so")
    wait_until_in_futex(hung.pid, thread_count=1)
    for report in get_reports(hangwatch, hung.pid, wrapper=["prlimit", "--nofile=96"]):
        assert report["verdict"]["kind"] == "deadlock"
        frames = {frame["function"]: frame for frame in report["threads"][0]["frames"]}
        assert frames["plugin_private"]["line"] > 0


def test_more_running_threads_than_descriptors(hangwatch, sandbox):
    script = """spin_lock, thread = ctypes.c_int(), ctypes.c_ulong()
for _ in range(40):
    libc.pthread_create(ctypes.byref(thread), None, libc.pthread_spin_lock, ctypes.byref(spin_lock))
    libc.pthread_setschedparam(thread, os.SCHED_IDLE, ctypes.byref(ctypes.c_int()))
print("ready", flush=True)
deadlock()"""
    hung = start_python_client(sandbox, script)
    wait_until_in_futex(hung.pid, thread_count=41)
    command = ["prlimit", "--nofile=32", hangwatch.cli, "dump", "--json", "-o", "out", hung.pid]
    result = sandbox.run("setpriv", "--bounding-set=-bpf,-sys_admin", *command)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["verdict"]["kind"] == "deadlock"


@pytest.fixture
def small_store(sandbox):
    sandbox.store.mkdir()
    sandbox.run("mount", "-t", "tmpfs", "-o", "size=40m", "none", sandbox.store, check=True)
    sandbox.cleanups.callback(sandbox.run, "umount", "--lazy", sandbox.store)
    return sandbox.store


def test_a_full_disk(hangwatch, sandbox, test_program, small_store):
    sandbox.run("dd", "if=/dev/zero", f"of={small_store}/filler", "bs=1M")
    hangwatch.start_daemon()
    hung = test_program("locks", "mutex-order", gpu=True).reach()
    wait_for(lambda: "No space left" in hangwatch.log(), "the daemon to say so")
    result = hangwatch.run("dump", hung.pid)
    assert result.returncode == 1 and "deadlock" in result.stdout and "No space" in result.stderr
    assert os.listdir(small_store) == ["filler"]
    (small_store / "filler").unlink()
    assert hangwatch.await_report(hung.pid)["verdict"]["kind"] == "deadlock"


def test_a_restarted_bus(hangwatch, test_program):
    hangwatch.start_daemon()
    hangwatch.bus.kill()
    hangwatch.bus.wait()
    hung = test_program("locks", "mutex-order", gpu=True).reach()
    hangwatch.await_report(hung.pid)
    hangwatch.start_bus()
    wait_for(hangwatch.is_on_bus, "the daemon to come back")
    assert hangwatch.clients()[hung.pid]["state"] == "deadlock"


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_a_restarted_daemon_knows_its_incidents(hangwatch, test_program, ending):
    hangwatch.start_daemon()
    old = [
        test_program(*words, gpu=True).reach()
        for words in (("locks", "mutex-order"), ("locks", "lost-task"))
    ]
    wait_for(lambda: hangwatch.log().count("is hung") == 2, "both bundles")
    hangwatch.daemon.send_signal(ending)
    hangwatch.daemon.wait()
    hangwatch.start_daemon()
    hangwatch.await_report(test_program("locks", "lost-post", gpu=True).reach().pid)
    states = lambda: {hangwatch.clients()[one.pid]["state"] for one in old}  # noqa: E731
    wait_for(lambda: states() == {"deadlock"}, "the old hangs to be known")
    assert len(hangwatch.bundles()) == 3


def test_the_watchdog_is_fed(hangwatch, sandbox):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(sandbox.folder / "notify"))
        manager.settimeout(30)
        hangwatch.start_daemon(
            env={"NOTIFY_SOCKET": manager.getsockname(), "WATCHDOG_USEC": "400000"}
        )
        messages = [manager.recv(100) for _ in range(4)]
    assert sorted(messages) == [b"READY=1"] + [b"WATCHDOG=1"] * 3


@pytest.mark.once
@pytest.mark.alone
def test_a_hundred_hangs_at_once(hangwatch, installation, sandbox):
    hangwatch.start_daemon()
    script = (
        'for i in $(seq 50); do "$0" --gpu mutex-order <&3 & "$0" --gpu lost-task <&3 & done; wait'
    )
    crowd = sandbox.start(
        "bash",
        "-c",
        f"exec 3<&0; {script}",
        installation.programs / "locks",
        stdin=subprocess.PIPE,
        user=NOBODY,
    )
    wait_for(lambda: len(hangwatch.clients()) == 100, "the crowd")
    crowd.stdin.close()

    def all_are_saved():
        assert hangwatch.json("status")["daemon"]
        return len(hangwatch.bundles()) >= 100

    wait_for(all_are_saved, "a hundred bundles")
    assert sorted(entry["pid"] for entry in hangwatch.json("list")) == sorted(
        descendants_of(crowd.pid)
    )


def test_foreign_newer_and_oversized_bundles(hangwatch, sandbox):
    newer = '{"format": 2}'
    write_bundle(sandbox.folder / "newer.tar.zst", {"report.json": newer})
    write_bundle(sandbox.folder / "foreign.tar.zst", {"notes.txt": "hello"})
    write_bundle(sandbox.folder / "deep.tar.zst", {"report.json": '{"threads": ' + "[" * 10**6})
    script = "truncate -s 5G report.json; tar -c report.json | head -c 1M | zstd -qo huge.tar.zst"
    sandbox.run("sh", "-c", script, check=True)
    for name, words in [
        ("newer", "install a newer hangwatch"),
        ("foreign", "not a hangwatch bundle"),
        ("deep", "damaged"),
        ("huge", "over 512 MiB"),
    ]:
        assert_one_line(hangwatch.run("show", f"{name}.tar.zst"), 1, words)
