"""The daemon keeps watching while something that it talks to or reads does not respond."""

import contextlib
import ctypes
import fcntl
import json
import os
import select
import signal
import socket
import threading
from pathlib import Path

import pytest
from harness.displays import start_xvfb
from harness.product import BUS_NAME
from harness.sandbox import NOBODY, proc_text, state_of, wait_for

pytestmark = [pytest.mark.root, pytest.mark.sanitized]

SYS_PIDFD_GETFD = 438


class BlockedCalls:
    """Controls tests/programs/blocking_calls.c."""

    def __init__(self, installation, sandbox):
        self.directory = sandbox.folder / "blocked-calls"
        self.directory.mkdir()
        self.env = {
            "BLOCKED_CALLS": str(self.directory),
            "LD_PRELOAD": str(installation.programs / "libblocking-calls.so"),
            "ASAN_OPTIONS": sandbox.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
        }

    def block_call(self, name):
        """Returns a file that grows with each blocked call. Removing it unblocks them."""
        path = self.directory / name.replace("/", ":")
        path.touch()
        return path


@pytest.fixture
def blocked_calls(installation, sandbox):
    return BlockedCalls(installation, sandbox)


def assert_new_hang_is_saved(hangwatch, test_program, **options):
    hung = test_program("locks", "mutex-order", gpu=True, **options).reach()
    wait_for(lambda: hangwatch.bundles(hung.pid), "the bundle of a new hang")


def list_descriptors(pid, prefix):
    links = Path(f"/proc/{pid}/fd").iterdir()
    return [int(link.name) for link in links if os.readlink(link).startswith(prefix)]


def has_unread_message(pid):
    pidfd = os.pidfd_open(pid)
    sockets = [
        ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, pidfd, fd, 0)
        for fd in list_descriptors(pid, "socket:")
    ]
    try:
        return bool(select.select(sockets, [], [], 0)[0])
    finally:
        for fd in pidfd, *sockets:
            os.close(fd)


def stop_process(process):
    process.send_signal(signal.SIGSTOP)
    wait_for(lambda: state_of(process.pid) == "T", f"pid {process.pid} to stop")


def test_a_call_outlasts_a_stopped_bus(hangwatch, sandbox, test_program):
    daemon = hangwatch.start_daemon()
    assert hangwatch.call("ListClients").returncode == 0
    stop_process(daemon)
    wait_for(lambda: not has_unread_message(daemon.pid), "an empty socket")
    command = ["dbus-send", "--system", "--print-reply", "--reply-timeout=60000"]
    path = "/" + BUS_NAME.replace(".", "/")
    call = sandbox.start(*command, f"--dest={BUS_NAME}", path, f"{BUS_NAME}.ListClients")
    wait_for(lambda: has_unread_message(daemon.pid), "the call to be delivered")
    stop_process(hangwatch.bus)
    daemon.send_signal(signal.SIGCONT)
    assert_new_hang_is_saved(hangwatch, test_program)
    hangwatch.bus.send_signal(signal.SIGCONT)
    assert call.wait(45) == 0, call.log.read_text()


def test_status_does_not_wait_for_nss(hangwatch, test_program, blocked_calls):
    lookup = blocked_calls.block_call("getpwuid_r")
    hangwatch.start_daemon(env=blocked_calls.env)
    pid = test_program("clients", "idle", gpu=True, user=NOBODY).pid
    hangwatch.await_clients(pid)
    assert hangwatch.clients()[pid]["user"] == str(NOBODY)
    lookup.unlink()
    wait_for(lambda: hangwatch.clients()[pid]["user"] == "nobody", "the user's name")


def test_a_blocked_read_of_fdinfo(hangwatch, sandbox, test_program, blocked_calls):
    server = start_xvfb(sandbox)
    reads = [
        blocked_calls.block_call(f"/proc/{server.pid}/fdinfo/{fd}")
        for fd in list_descriptors(server.pid, "anon_inode:[eventpoll]")
    ]
    hangwatch.start_daemon(env=blocked_calls.env)
    wait_for(lambda: any(read.read_text() for read in reads), "a read of fdinfo")
    assert_new_hang_is_saved(hangwatch, test_program)


def test_discovery_continues_past_blocked_inspections(
    hangwatch, sandbox, test_program, blocked_calls
):
    sleepers = [sandbox.start("sleep", "600") for _ in range(24)]
    reads = [blocked_calls.block_call(f"/proc/{sleeper.pid}/maps") for sleeper in sleepers]
    client = test_program("clients", "idle", gpu=True)
    status = json.loads(
        sandbox.run(
            hangwatch.daemon_program,
            "--describe=0",
            f"--under={os.getpid()}",
            env=blocked_calls.env,
        ).stdout
    )
    assert [entry["pid"] for entry in status["clients"]] == [client.pid]
    for read in reads:
        read.write_text("")
    hangwatch.start_daemon(env=blocked_calls.env)
    wait_for(lambda: all(read.read_text() for read in reads), "24 blocked inspections")
    assert_new_hang_is_saved(hangwatch, test_program)


EXEC_WITH_PID = """import ctypes, os, signal, sys
SYS_CLONE3 = 435
pid = ctypes.c_int(int(sys.argv[1]))
arguments = (ctypes.c_uint64 * 10)(0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, ctypes.addressof(pid), 1)
child = ctypes.PyDLL(None).syscall(SYS_CLONE3, arguments, ctypes.c_size_t(80))
assert child >= 0
os.execv(sys.argv[2], sys.argv[2:]) if child == 0 else os.waitpid(child, 0)"""


def test_a_reused_pid_is_discovered(hangwatch, sandbox, test_program):
    # The daemon ignores its own descendants, such as this one.
    script = "(sleep 600 & echo $! >p; mv p ignored-pid; wait) & "
    script += 'until [ -e ignored-pid ]; do sleep 0.01; done; exec "$@"'
    daemon = hangwatch.start_daemon(wrapper=["sh", "-c", script, "sh"])
    hangwatch.await_clients(test_program("clients", "idle", gpu=True).pid)
    pid = int((sandbox.folder / "ignored-pid").read_text())
    stop_process(daemon)
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not proc_text(pid, "stat"), f"pid {pid} to be free")
    test_program(
        "clients", "idle", gpu=True, wrapper=["/usr/bin/python3", "-c", EXEC_WITH_PID, pid]
    )
    # As when pids wrap around, too many have been allocated to try each.
    for _ in range(300):
        thread = threading.Thread()
        thread.start()
        thread.join()
    daemon.send_signal(signal.SIGCONT)
    hangwatch.await_clients(pid)


def test_an_ancestor_that_does_not_reply(hangwatch, sandbox, test_program):
    ancestor, requests = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    runner, reports = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with ancestor, requests, runner, reports:
        test_program("awkward", "undumpable", user=NOBODY).reach()
        hangwatch.start_daemon(
            bus=False,
            wrapper=["sh", "-c", f'exec "$@" --runner={reports.fileno()}', "sh"],
            env={"HANGWATCH_ANCESTOR_FD": str(requests.fileno())},
            pass_fds=[requests.fileno(), reports.fileno()],
            user=NOBODY,
        )
        wait_for(lambda: select.select([ancestor], [], [], 0)[0], "a request to the ancestor")
        assert_new_hang_is_saved(hangwatch, test_program, user=NOBODY)


def test_a_journal_that_does_not_read(hangwatch, sandbox, test_program):
    path = sandbox.folder / "private-run/systemd/journal/socket"
    path.parent.mkdir(parents=True)
    wrapper = ["unshare", "--mount", "sh", "-c", 'mount --bind private-run /run && exec "$@"', "sh"]
    with contextlib.ExitStack() as sockets:
        journal = sockets.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        journal.bind(str(path))
        # One sender's buffer may fill before the journal's queue does.
        with contextlib.suppress(BlockingIOError):
            while True:
                with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                    sender.sendto(b"filler", socket.MSG_DONTWAIT, str(path))
        hangwatch.start_daemon(bus=False, wrapper=wrapper, env={"JOURNAL_STREAM": "0:0"})
        assert_new_hang_is_saved(hangwatch, test_program)
        wait_for(lambda: "is hung" in hangwatch.log(), "the message that follows the entry")
        journal.settimeout(45)
        while b"HANGWATCH_KIND=deadlock" not in journal.recv(65536):
            pass


def test_a_log_that_is_not_read(hangwatch, sandbox, test_program):
    read_end, write_end = os.pipe()
    filler = b"\n" * fcntl.fcntl(write_end, fcntl.F_GETPIPE_SZ)
    os.write(write_end, filler)
    (sandbox.folder / "empty.conf").touch()
    options = ["--config=empty.conf", f"--under={os.getpid()}"]
    daemon = sandbox.start(hangwatch.daemon_program, *options, stderr=write_end)
    os.close(write_end)
    with open(read_end, "rb") as log:
        assert_new_hang_is_saved(hangwatch, test_program)
        assert any(b"is hung" in line for line in log)
        daemon.terminate()
        assert daemon.wait(45) == 0
