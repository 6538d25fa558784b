"""BPF works in every build, and a failure of it is reported as what it is."""

import errno
import json
import os
import sys

import pytest
from harness.product import ROOT, assert_bpf_works
from harness.sandbox import NOBODY, proc_text, threads_of, wait_for

pytestmark = pytest.mark.root

# By their numbers in enum bpf_cmd.
BPF_CALLS = {
    "bpf_load_and_run": 5,
    "bpf_raw_tracepoint_open": 17,
    "bpf_link_create": 28,
    "bpf_iter_create": 33,
}


def list_broken_findings(result):
    sections = json.loads(result.stdout)["sections"]
    return [
        f["text"] for section in sections for f in section["findings"] if f["level"] == "broken"
    ]


def test_root_has_bpf(hangwatch, test_program):
    assert_bpf_works(hangwatch, test_program("clients", "ioctls-and-signals").reach())


def test_stack_of_a_live_process_always_succeeds(hangwatch, test_program, request):
    target = test_program("many-threads", "asleep", 100).reach()
    for _ in range(request.config.getoption("rounds")):
        threads = hangwatch.json("stack", target.pid)["threads"]
        assert [thread["tid"] for thread in threads if thread["frames"]] == threads_of(target.pid)


@pytest.mark.parametrize("call", BPF_CALLS)
def test_a_failed_call_is_named_and_is_broken(hangwatch, sandbox, test_program, call):
    denying = [sys.executable, ROOT / "tests/harness/deny_calls.py", f"bpf:0={BPF_CALLS[call]}"]
    doctor = sandbox.run(*denying, hangwatch.cli, "doctor", "--json")
    (finding,) = list_broken_findings(doctor)
    assert doctor.returncode == 1 and call in finding and os.strerror(errno.EPERM) in finding

    target = test_program("processes", "relock").reach()
    report = json.loads(sandbox.run(*denying, hangwatch.cli, "dump", target.pid, "--json").stdout)
    assert report["verdict"]["kind"] == "deadlock"
    assert any(call in gap["why"] for gap in report["gaps"]), report["gaps"]


def test_no_bpf_for_an_ordinary_user_is_not_broken(hangwatch):
    assert list_broken_findings(hangwatch.run("doctor", "--json", user=NOBODY)) == []


@pytest.mark.once
@pytest.mark.parametrize("verb", ["stack", "dump"])
def test_a_failed_read_is_not_an_exit(hangwatch, sandbox, test_program, verb):
    target = test_program("many-threads", "one-stuck", 50).reach()
    failure_count = 0
    for first_failure in range(1, 18):
        inject = f"--inject=bpf:error=EIO:when={first_failure}+"
        strace = ["strace", "-fo", os.devnull, "--seccomp-bpf", "--trace=bpf", inject]
        result = sandbox.run(*strace, hangwatch.cli, verb, target.pid, "--json")
        if result.returncode == 0:
            assert {thread["state"] for thread in json.loads(result.stdout)["threads"]} == {"S"}
        else:
            assert "bpf_" in result.stderr and os.strerror(errno.EIO) in result.stderr
            failure_count += 1
    assert failure_count > 0


def test_a_daemon_whose_calls_fail_keeps_its_clients(hangwatch, sandbox, test_program):
    daemon = hangwatch.start_daemon()
    client = test_program("clients", "ioctls-and-signals", gpu=True).reach()
    hangwatch.await_clients(client.pid)
    strace = sandbox.start("strace", "--trace=bpf", "--inject=bpf:error=EIO", "-p", daemon.pid)
    wait_for(lambda: "cannot read clients" in hangwatch.log(), "a failed read")
    assert client.pid in hangwatch.clients()

    def get_gaps():
        return {gap["what"]: gap["why"] for gap in hangwatch.json("dump", client.pid)["gaps"]}

    why = wait_for(lambda: get_gaps().get("system call counts"), "a failed attachment")
    assert why == "bpf_raw_tracepoint_open of call_exit failed: " + os.strerror(errno.EIO)
    assert why in " ".join(list_broken_findings(hangwatch.run("doctor", "--json")))
    strace.terminate()
    wait_for(lambda: "TracerPid:\t0" in proc_text(daemon.pid, "status"), "strace to detach")
    assert "system call counts" not in get_gaps()
