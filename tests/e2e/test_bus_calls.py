"""A synchronous D-Bus call is followed through the bus to its service."""

import json
import os
import signal
import time
from typing import NamedTuple

import pytest
from harness import displays, pythons
from harness.product import ROOT, culprits, prose
from harness.programs import Program
from harness.sandbox import NOBODY, check_each, state_of, wait_for

pytestmark = [pytest.mark.root, pytest.mark.sanitized]

BUS_CONFIG = """<busconfig>
  <listen>unix:path={path}</listen>
  <policy context="default">
    <allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
  </policy>
</busconfig>
"""


class Case(NamedTuple):
    caller: str
    timeout: str
    service: str
    behaviour: str  # Of bus_peers.c; or "is-stopped", from before the call.


# The words that each report must have.
STUCK_SERVICES = {
    Case("libdbus", "none", "sd-bus", "is-stopped"): "stopped by a signal",
    Case("gdbus", "none", "libdbus", "stops"): "stopped by a signal",
    Case("gdbus", "none", "sd-bus", "relocks"): "holds itself",
    Case("sd-bus", "none", "libdbus", "spins"): "handle_request",
    Case("sd-bus", "none", "gdbus", "waits"): "whose handler is stuck",
    Case("qtdbus", "25", "gdbus", "is-stopped"): "stopped by a signal",
    Case("qtdbus", "25", "gdbus", "waits"): "whose handler is stuck",
}
IDLE_SERVICE = Case("qtdbus", "none", "libdbus", "idle")
HEALTHY = [
    Case("libdbus", "none", "gdbus", "sleeps"),
    Case("gdbus", "none", "sd-bus", "works"),
    Case("sd-bus", "none", "gdbus", "idle"),
    Case("qtdbus", "none", "gdbus", "delegates"),
    Case("qtdbus", "500", "sd-bus", "idle"),
    Case("qtdbus-with-events", "none", "gdbus", "is-stopped"),
]


def stop_process(pid):
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: state_of(pid) == "T", f"{pid} to stop")


class Call:
    """A caller that is ready, and its service, on their own bus beside a stopped bystander."""

    def __init__(self, sandbox, test_program, case, display_env=None, **caller_options):
        path = sandbox.folder / f"session-{len(sandbox.started)}"
        path.with_suffix(".conf").write_text(BUS_CONFIG.format(path=path))
        self.bus = sandbox.start(
            "dbus-daemon", "--nofork", "--print-address", f"--config-file={path}.conf"
        )
        wait_for(lambda: "unix:" in self.bus.log.read_text(), "the bus")
        env = {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={path}", **(display_env or {})}
        test_program("bus-peers", "subscribe-then-stop", env=env).reach()
        self.service = test_program("bus-peers", f"serve-{case.service}", case.behaviour, env=env)
        self.service.reach()
        if case.behaviour == "is-stopped":
            stop_process(self.service.pid)
        arguments = f"call-{case.caller}", case.timeout
        if case.caller.startswith("qtdbus"):
            script = ROOT / "tests/programs/bus_window.py"
            self.caller = Program(sandbox, script, *arguments, wrapper=[pythons.SYSTEM], env=env)
        else:
            self.caller = test_program("bus-peers", *arguments, env=env, **caller_options)

    def list_bundles(self, hangwatch):
        return hangwatch.bundles(self.caller.pid) + hangwatch.bundles(self.service.pid)

    def is_service_blamed(self, report):
        return culprits(report) == {(self.service.pid, self.service.pid)}


@pytest.mark.sanitized
def test_unasked(hangwatch, sandbox, test_program):
    hangwatch.start_daemon("[thresholds]\nlong-wait = 10s\n")
    server = displays.start_xorg(sandbox)
    # The healthy ones come first, and so have had as long as each hang.
    calls = {
        case: Call(sandbox, test_program, case, server.env, gpu=True)
        for case in [*HEALTHY, IDLE_SERVICE, *STUCK_SERVICES]
    }
    hangwatch.await_clients(*(call.caller.pid for call in calls.values()))
    for call in calls.values():
        call.caller.reach()

    def dump_caller(call):
        return hangwatch.json("dump", call.caller.pid, "--output", f"{call.caller.pid}.tar.zst")

    def check_hang(case, rule, words):
        call = calls[case]
        bundles = wait_for(lambda: call.list_bundles(hangwatch), "a bundle")
        assert not call.caller.lines("returned")
        assert bundles[0].stat().st_mtime - call.caller.reached_at > 2.5
        report = hangwatch.json("show", bundles[0])
        assert (report["verdict"]["kind"], report["verdict"]["rule"]) == ("blocked", rule)
        assert call.is_service_blamed(report) and words in prose(report), prose(report)
        assert f"for a D-Bus reply from bus-peers (pid {call.service.pid})" in prose(report)
        assert f"call_{case.caller.replace('-', '_')}" in prose(report), prose(report)
        wait_for(lambda: dump_caller(call)["verdict"]["rule"] == rule, "a dump to agree")

    def check_healthy(case):
        assert not calls[case].list_bundles(hangwatch)
        report = dump_caller(calls[case])
        assert report["verdict"]["kind"] == "none", prose(report)
        is_blocking = case.caller != "qtdbus-with-events"
        assert ("waits for a D-Bus reply" in report["verdict"]["summary"]) == is_blocking

    check_each(
        STUCK_SERVICES,
        lambda case: check_hang(case, "blocked-on-bus-service", STUCK_SERVICES[case]),
    )
    check_hang(IDLE_SERVICE, "no-bus-reply", "which is idle")
    check_each(HEALTHY, check_healthy)


def test_the_search_leaves_the_call_queued(hangwatch, sandbox, test_program):
    call = Call(sandbox, test_program, Case("gdbus", "500", "libdbus", "is-stopped"))
    pid = call.caller.reach().pid
    wait_for(lambda: call.is_service_blamed(hangwatch.json("dump", pid)), "the service's name")
    os.kill(call.service.pid, signal.SIGCONT)
    assert call.service.await_line("returned") == []


def test_a_stopped_bus_is_blamed(hangwatch, sandbox, test_program):
    case = Case("qtdbus", "500", "gdbus", "idle")
    call = Call(sandbox, test_program, case, displays.start_xorg(sandbox).env)
    stop_process(call.bus.pid)
    pid, expected = call.caller.reach().pid, {(call.bus.pid, call.bus.pid)}
    wait_for(lambda: culprits(hangwatch.json("dump", pid)) == expected, "the bus's name")


def test_a_stopped_service_needs_no_bpf(hangwatch, sandbox, test_program):
    call = Call(sandbox, test_program, Case("libdbus", "500", "gdbus", "stops"))
    command = [pythons.SYSTEM, ROOT / "tests/harness/deny_calls.py", "bpf", hangwatch.cli, "dump"]
    pid = call.caller.reach().pid
    wait_for(
        lambda: call.is_service_blamed(json.loads(sandbox.run(*command, "--json", pid).stdout)),
        "the service's name",
    )


def test_another_users_service_is_named_without_its_stack(hangwatch, sandbox, test_program):
    hangwatch.start_daemon()
    case = Case("sd-bus", "none", "gdbus", "is-stopped")
    call = Call(sandbox, test_program, case, user=NOBODY, gpu=True)
    hangwatch.await_clients(call.caller.pid)
    pid = call.caller.reach().pid

    def dump_as_user():
        report = hangwatch.json("dump", pid, "--output", f"{time.time()}.tar.zst", user=NOBODY)
        return call.is_service_blamed(report) and report

    report = wait_for(dump_as_user, "the service's name")
    assert "serve_gdbus" not in json.dumps(report)
    assert "some stacks" in [gap["what"] for gap in report["gaps"]]
