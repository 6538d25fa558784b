"""Whom the daemon watches, what it tells, and how it follows an incident."""

import os
import re
import signal
import time

import pytest
from harness import applications, displays
from harness.hangs import HANGS, Staged
from harness.product import BUS_NAME, culprits, functions, prose, thread_of
from harness.sandbox import wait_for

pytestmark = [pytest.mark.root, pytest.mark.sanitized]

WITHOUT_BPF = ["setpriv", "--bounding-set=-bpf,-sys_admin"]


def hang_named(name):
    return next(hang for hang in HANGS if hang.name == name)


def outcomes(hangwatch):
    return [entry["outcome"] for entry in hangwatch.json("list")]


def test_spinning_xorg_in_full(hangwatch, sandbox):
    hangwatch.start_daemon()
    monitor = sandbox.start("dbus-monitor", "--system", f"interface={BUS_NAME},member=Incident")
    staged = Staged(hangwatch, hang_named("xorg-x11-make-server-spin"))
    hangwatch.await_clients(staged.pid)
    staged.test_program.release()
    report = hangwatch.await_report(staged.pid)
    main = thread_of(report, staged.pid)
    assert "wait_for_ring" in functions(main) and "Xorg" in {f["module"] for f in main["frames"]}
    assert [entry["name"] for entry in main["signals"] if entry["per_second"] > 0] == ["SIGALRM"]
    assert max(sample["signals_per_second"] for sample in report["history"]) > 0
    assert "X.Org X Server" in hangwatch.member(report, "gpu/Xorg.log")
    wait_for(lambda: report["bundle"] in monitor.log.read_text(), "the Incident signal")
    client = hangwatch.clients()[staged.pid]
    assert (client["state"], client["bundle"]) == ("spin", report["bundle"])
    looks = hangwatch.log().count("spin after")
    wait_for(lambda: hangwatch.log().count("spin after") > looks, "a later look")
    assert outcomes(hangwatch) == ["ongoing"]
    staged.server.kill()
    wait_for(lambda: outcomes(hangwatch) == ["exited"], "the outcome")


@pytest.mark.once
def test_a_slow_start_is_no_part_of_the_hang(hangwatch, installation, sandbox, test_program):
    hangwatch.start_daemon()
    sandbox.env["SLOW_START"] = "1"
    server = displays.start_xorg(sandbox, installation.programs / "libfaulty-driver.so")
    started = time.monotonic()
    test_program("x11", "make-server-spin", env=server.env).reach()
    summary = hangwatch.await_report(server.pid)["verdict"]["summary"]
    seconds = float(re.search(r"no client for (?:at least )?([\d.]+) s", summary)[1])
    assert "wait_for_ring" in summary and seconds < time.monotonic() - started + 3


def test_status_lists_packaged_programs(hangwatch, sandbox, test_program):
    server = displays.start_xorg(sandbox)
    hangwatch.start_daemon()
    apis = {"glxgears": "OpenGL", "vkcube": "Vulkan", "clpeak": "OpenCL", "cholesky": "OpenCL"}
    for name, api in apis.items():
        program = applications.start_once(sandbox, name, server)
        wait_for(lambda: api in hangwatch.clients().get(program.pid, {}).get("apis", []), name)
        assert str(program.pid) in hangwatch.text("status")
        program.kill()
    assert hangwatch.clients()[server.pid]["role"] == "X server"
    assert hangwatch.json("status", server.pid)["clients"][0]["threads"][0]["tid"] == server.pid
    assert "holds no GPU device" in hangwatch.text("status", test_program("clients", "idle").pid)
    assert "--under" in hangwatch.text("status", os.getpid())


def test_late_runtime_fork_and_exec(hangwatch, test_program):
    hangwatch.start_daemon()
    late, parent = test_program("clients", "late-runtime"), test_program(
        "clients", "fork-then-exec", gpu=True
    )
    child = int(parent.release().await_line("child")[0])
    hangwatch.await_clients(parent.pid, child)
    assert late.pid not in hangwatch.clients()
    late.release()
    parent.release()
    wait_for(lambda: set(hangwatch.clients()) == {late.pid, parent.pid}, "the clients to change")


def test_probes_count_ioctls_errors_and_signals(hangwatch, test_program):
    hangwatch.start_daemon()
    busy = test_program("clients", "ioctls-and-signals", gpu=True).reach()
    hangwatch.await_clients(busy.pid)
    wait_for(lambda: hangwatch.clients()[busy.pid]["ioctls_per_second"], "an ioctl rate")
    report = hangwatch.json("dump", busy.pid)
    ioctls, (signals,) = (thread_of(report, busy.pid)[key] for key in ("ioctls", "signals"))
    assert signals["name"] == "SIGUSR1" and signals["count"] > 2 and report["history"]
    assert ioctls["errors"] == pytest.approx(signals["count"], abs=1)
    assert ioctls["count"] == pytest.approx(2 * signals["count"], abs=2)


@pytest.mark.parametrize("name", ["locks-mutex-order", "spins-flag", "xorg-x11-make-server-spin"])
@pytest.mark.parametrize("bpf", [True, False], ids=["bpf", "proc"])
def test_hang_older_than_the_daemon(hangwatch, name, bpf):
    staged = Staged(hangwatch, hang_named(name))
    staged.test_program.reach()
    hangwatch.start_daemon(wrapper=() if bpf else WITHOUT_BPF)
    assert hangwatch.await_report(staged.pid)["verdict"]["kind"] == staged.hang.kind
    assert hangwatch.json("status")["probes"]["bpf"] == bpf
    assert ("watching through /proc" in hangwatch.text("status")) != bpf


def test_without_a_bus(hangwatch, test_program):
    hangwatch.start_daemon(bus=False)
    hangwatch.await_report(test_program("processes", "relock", gpu=True).reach().pid)
    hangwatch.start_bus()
    wait_for(hangwatch.is_on_bus, "the daemon to find the bus")


def test_watch_adds_any_process(hangwatch, test_program):
    hangwatch.start_daemon()
    plain, client = test_program("processes", "relock").reach(), test_program(
        "locks", "lost-task", gpu=True
    )
    hangwatch.await_report(client.reach().pid)
    assert not hangwatch.bundles(plain.pid)
    hangwatch.text("watch", plain.pid)
    assert hangwatch.await_report(plain.pid)["verdict"]["kind"] == "deadlock"


def test_client_of_a_stopped_server_is_blocked_then_recovers(hangwatch, sandbox, test_program):
    hangwatch.start_daemon()
    server = displays.start_xorg(sandbox)
    test_program("x11", "round-trips", gpu=True, env=server.env).reach()
    server.send_signal(signal.SIGSTOP)
    report = hangwatch.await_report(server.pid)
    assert report["verdict"]["kind"] == "blocked" and "stopped" in prose(report)
    assert culprits(report) == {(server.pid, server.pid)}
    server.send_signal(signal.SIGCONT)
    wait_for(lambda: outcomes(hangwatch) == ["recovered"], "the recovery")


def test_clients_of_a_hung_server_share_its_bundle(hangwatch, sandbox, test_program):
    hangwatch.start_daemon()
    staged = Staged(hangwatch, hang_named("xorg-x11-make-server-spin"))
    client = test_program("x11", "round-trips", gpu=True, env=staged.server.env).reach()
    staged.test_program.release()
    hangwatch.await_report(staged.pid)
    wait_for(lambda: hangwatch.clients()[client.pid]["state"] == "blocked", "the client's state")
    assert len(hangwatch.bundles()) == 1
    report = hangwatch.json("dump", client.pid)
    assert report["verdict"]["kind"] == "blocked" and f"Xorg (pid {staged.pid})" in prose(report)
    assert "wait_for_ring" in functions(report["others"][0]["threads"][0])


def test_program_sections_override_thresholds(hangwatch, test_program):
    hangwatch.start_daemon(
        '[program other, proc*]\nignore = yes\n[program "locks"]\ndeadlock = 1h\n'
    )
    for program, scenario in ("processes", "relock"), ("locks", "mutex-order"):
        test_program(program, scenario, gpu=True).reach()
    slower = test_program("locks", "lost-task", gpu=True).reach()
    assert hangwatch.await_report(slower.pid) and len(hangwatch.bundles()) == 1


@pytest.mark.parametrize(
    "text, named",
    [
        ("[thresholds]\nstal = 3s\n", "stal: unknown key"),
        ("[thresholds]\nstall = soon\n", "'soon' is not a duration"),
        ("[stor]\n", "unknown section [stor]"),
        ("[program a|b]\nignore = yes\n", "[program a|b]: 'a|b' is not a name"),
    ],
)
def test_bad_config_is_named_with_its_file(hangwatch, sandbox, text, named):
    (sandbox.folder / "bad.conf").write_text(text)
    result = sandbox.run(hangwatch.daemon_program, "--config=bad.conf", f"--under={os.getpid()}")
    assert result.returncode == 1 and "bad.conf" in result.stderr and named in result.stderr
