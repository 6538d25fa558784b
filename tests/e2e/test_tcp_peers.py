"""A wait on a loopback TCP connection is followed to the process at its far end."""

import pytest
from harness.product import culprits, prose
from harness.sandbox import check_each, children_of, wait_for

pytestmark = [pytest.mark.root, pytest.mark.sanitized]

# A scenario and the server's address, to its rule and the words that its report must have.
HANGS = {
    ("own-listener", "127.0.0.1"): ("no-waker", "only this process holds"),
    ("server-never-accepts", "127.0.0.1"): ("blocked-on-peer", "stopped by a signal"),
    ("server-never-accepts", "dual-stack"): ("blocked-on-peer", "stopped by a signal"),
    ("server-stops", "::1"): ("blocked-on-peer", "stopped by a signal"),
    ("server-relocks", "127.0.0.1"): ("blocked-on-peer", "table_lock"),
    ("both-write", "127.0.0.1"): ("wait-cycle", "write_without_reading"),
}
HEALTHY = "server-sleeps long-poll both-idle subscriber-of-stopped-server receive-timeout".split()


def test_unasked(hangwatch, test_program):
    hangwatch.start_daemon("[thresholds]\nlong-wait = 4s\n")
    healthy = {name: test_program("tcp-peers", name, "127.0.0.1", gpu=True) for name in HEALTHY}
    hung = {case: test_program("tcp-peers", *case, gpu=True) for case in HANGS}
    programs = [*healthy.values(), *hung.values()]
    hangwatch.await_clients(*(program.pid for program in programs))
    for program in programs:
        program.reach()

    def check_hang(case):
        program, (rule, words) = hung[case], HANGS[case]
        # A server that is hung in its own right has the bundle.
        pids = [program.pid, *children_of(program.pid)]
        wait_for(lambda: any(map(hangwatch.bundles, pids)), "a bundle")
        report = hangwatch.json("dump", program.pid, "--output", f"{program.pid}.tar.zst")
        assert report["verdict"]["rule"] == rule and words in prose(report), prose(report)
        assert culprits(report) == program.culprits, prose(report)

    def check_healthy(name):
        pid = healthy[name].pid
        assert not any(map(hangwatch.bundles, [pid, *children_of(pid)]))
        report = hangwatch.json("dump", pid, "--output", f"{pid}.tar.zst")
        assert report["verdict"]["kind"] == "none", prose(report)

    check_each(hung, check_hang)
    check_each(healthy, check_healthy)


def test_another_network_namespace(hangwatch, test_program):
    wrapper = ["unshare", "--net", "sh", "-c", 'busybox ip link set lo up && exec "$@"', "sh"]
    program = test_program("tcp-peers", "server-stops", "127.0.0.1", wrapper=wrapper).reach()
    wait_for(
        lambda: program.culprits
        and culprits(hangwatch.json("dump", program.pid)) == program.culprits,
        "the server to be blamed",
    )
