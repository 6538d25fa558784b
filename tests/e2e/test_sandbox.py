"""What the sandboxed parser holds, whom it runs as, and what happens if it cannot start."""

import contextlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.displays import start_xvfb
from harness.product import ROOT, culprits
from harness.sandbox import NOBODY, descendants_of, proc_text, wait_for
from harness.programs import Program
from test_cli import assert_one_line
from test_faults import opening_hangs

pytestmark = pytest.mark.root

REQUESTER, OTHER_USER = NOBODY, 1
PYTHON = ["/usr/bin/python3"]

# Puts a marker that starts with argv[1] in each place that a capture reads.
LOCK_HOLDER = """import ctypes, fcntl, mmap, os, sys
prefix = sys.argv[1].removesuffix("-argument")
descriptor = open(prefix + "-descriptor", "w")
with open(prefix + "-mapping", "w+") as file:
    file.truncate(4096)
    mapping = mmap.mmap(file.fileno(), 0)
lock = open("lock")
fcntl.flock(lock, fcntl.LOCK_SH)
print("ready", flush=True)
register = ctypes.c_uint64.from_buffer_copy(b"r-" + prefix.encode()[:6])
ctypes.CDLL(None).syscall(34, register, register, register, register, register, register)"""


def start_lock_holder(sandbox, prefix, user):
    options = {"env": {"MARKER": f"{prefix}-environment"}, "user": user, "wrapper": PYTHON}
    return Program(sandbox, "-c", LOCK_HOLDER, f"{prefix}-argument", **options)


def wait_until_blocked_on_lock(pid):
    def is_blocked():
        with open("/proc/locks") as locks:
            return any("->" in line and str(pid) in line.split() for line in locks)

    wait_for(is_blocked, f"pid {pid} to wait for the lock")


@pytest.fixture
def lock_waiter(sandbox):
    """Waits for two users' processes. The sandbox opens its debug file, waiter.debug."""
    (sandbox.folder / "lock").touch(0o644)
    (sandbox.folder / "waiter.debug").touch(0o644)
    link = ["--remove-section=.gnu_debuglink", "--add-gnu-debuglink=waiter.debug"]
    sandbox.run("objcopy", *link, "/usr/bin/flock", "waiter", check=True)
    start_lock_holder(sandbox, "visible", REQUESTER)
    start_lock_holder(sandbox, "foreign", OTHER_USER)
    waiter = sandbox.start("./waiter", "lock", "true", user=REQUESTER)
    wait_until_blocked_on_lock(waiter.pid)
    return waiter


@contextlib.contextmanager
def suspend_parser(hangwatch, pid, user):
    """Yields the pid of the sandbox of a dump that `user` asks the daemon for."""

    def find_parser():
        pids = descendants_of(hangwatch.daemon.pid)
        return next((pid for pid in pids if "fanotify" in proc_text(pid, "stack")), None)

    hangwatch.start_daemon()
    with ThreadPoolExecutor() as pool:
        with opening_hangs(hangwatch.sandbox.folder / "waiter.debug"):
            call = pool.submit(hangwatch.call, "Dump", f"uint32:{pid}", user=user)
            yield wait_for(find_parser, "the sandbox to open the debug file")
        assert call.result().returncode == 0, call.result().stderr


def read_writable_memory(pid):
    parts = []
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for addresses, permissions, *_ in map(str.split, proc_text(pid, "maps").splitlines()):
            start, end = (int(address, 16) for address in addresses.split("-"))
            if permissions.startswith("rw"):
                parts.append(os.pread(memory.fileno(), end - start, start))
    return b"".join(parts)


def find_markers(memory, prefix):
    kinds = "argument", "environment", "descriptor", "mapping"
    markers = [f"{prefix}-{kind}" for kind in kinds] + [f"r-{prefix[:6]}"]
    return [marker for marker in markers if marker.encode() in memory]


@pytest.mark.once
def test_the_parser_holds_nothing_of_another_users(hangwatch, sandbox, lock_waiter):
    with open(sandbox.folder / "bystander-descriptor", "w") as file:
        sandbox.start("sleep", "600", stdout=file, user=OTHER_USER)
    with suspend_parser(hangwatch, lock_waiter.pid, REQUESTER) as parser:
        memory = read_writable_memory(parser)
        links = [os.readlink(entry.path) for entry in os.scandir(f"/proc/{parser}/fd")]
    assert len(find_markers(memory, "visible")) == 5
    assert find_markers(memory, "foreign") + find_markers(memory, "bystander") == []
    # The addresses in its stat, which the kernel shows to root alone.
    holders = [pid for pid in descendants_of(os.getpid()) if "foreign" in proc_text(pid, "cmdline")]
    (stack_address,) = (proc_text(pid, "stat").rpartition(")")[2].split()[25] for pid in holders)
    assert stack_address.encode() not in memory
    assert int(stack_address).to_bytes(8, "little") not in memory
    assert not any(link.startswith("socket:") for link in links)


def test_the_parser_of_roots_dump_is_no_users_process(hangwatch, lock_waiter):
    with suspend_parser(hangwatch, lock_waiter.pid, None) as parser:
        lines = proc_text(parser, "status").splitlines()
    status = {key: values for key, *values in map(str.split, lines)}
    assert status["Uid:"] == status["Gid:"] == ["65535"] * 3 + [str(REQUESTER)]
    assert int(status["CapPrm:"][0], 16) == 0


@pytest.mark.parametrize(
    "program, expected_kind",
    [
        ("while True: libc.pthread_spin_lock(word)", "blocked"),
        ("while True: libc.pthread_mutex_lock(word)", "blocked"),
        ("while True: hashlib.pbkdf2_hmac('sha1', b'', b'', 10**9)", "none"),
    ],
    ids=["spins", "deadlocks", "computes"],
)
def test_another_users_process_is_still_diagnosed(hangwatch, sandbox, program, expected_kind):
    script = f"""import ctypes, fcntl, hashlib
libc, word, lock = ctypes.CDLL(None), ctypes.create_string_buffer(64), open("lock")
fcntl.flock(lock, fcntl.LOCK_EX)
print("ready", flush=True)
{program}"""
    (sandbox.folder / "lock").touch(0o644)
    hangwatch.start_daemon()
    holder = Program(sandbox, "-c", script, wrapper=PYTHON, user=OTHER_USER)
    waiter = sandbox.start("flock", "lock", "true", user=REQUESTER)
    wait_until_blocked_on_lock(waiter.pid)
    report = hangwatch.json("dump", waiter.pid, "-o", "out.tar.zst", user=REQUESTER)
    assert report["verdict"]["kind"] == expected_kind
    assert culprits(report) == ({(holder.pid,) * 2} if expected_kind == "blocked" else set())


def test_a_grab_of_another_users_server_is_diagnosed(hangwatch, sandbox, test_program):
    server = start_xvfb(sandbox)
    hangwatch.start_daemon()
    test_program("x11", "round-trips", env=server.env).reach()
    holder = test_program("x11", "grab-and-block", env=server.env, user=REQUESTER).reach()
    report = hangwatch.await_report(holder.pid)
    assert os.stat(report["bundle"]).st_uid == REQUESTER
    assert (holder.pid, holder.pid) in culprits(report) and "grab" in report["verdict"]["summary"]


@pytest.mark.parametrize(
    "rules, call",
    [
        ("seccomp,prctl:0=22", "seccomp_load"),
        ("prlimit64:1=2", "setrlimit(RLIMIT_DATA)"),
        ("setresuid", "setresuid"),
        ("setfsuid", "setfsuid"),
        ("capset", "capset"),
        ("pipe2", "pipe2"),
    ],
)
def test_a_sandbox_that_cannot_start_is_an_error(hangwatch, sandbox, test_program, rules, call):
    pid = test_program("clients", "idle", user=REQUESTER).pid
    denying = [sys.executable, ROOT / "tests/harness/deny_calls.py", rules, hangwatch.cli]
    for verb in "stack", "dump":
        result = sandbox.run(*denying, verb, pid)
        assert_one_line(result, 1, f"start the sandbox: {call} failed")
    assert not hangwatch.bundles()


@pytest.mark.once
def test_a_sandbox_that_cannot_fork_is_an_error(hangwatch, sandbox, test_program):
    unused_uid = 40_000 + os.getpid() % 20_000
    pid = test_program("clients", "idle", user=unused_uid).pid
    # The target, the CLI and the worker reach the limit.
    result = sandbox.run("prlimit", "--nproc=3", hangwatch.cli, "stack", pid, user=unused_uid)
    assert_one_line(result, 1, "start the sandbox: fork failed")
