"""Wayland compositors with real desktops' structures, and what their clients' reports say."""

import signal
import time

import pytest
from harness import displays, pythons
from harness.product import ROOT, culprits, prose
from harness.sandbox import check_each, children_of, wait_for

pytestmark = [pytest.mark.root, pytest.mark.sanitized]

# Longer than a display server may stay out of its loop.
HEALTHY_SECONDS = 2.5
FAULT_KINDS = {"make-compositor-spin": "spin", "make-compositor-sleep": "deadlock"}


@pytest.fixture
def driver(installation):
    return installation.programs / "libfaulty-driver.so"


@pytest.fixture
def start_compositor(sandbox, test_program, driver):
    def start(scenario, is_wrapped=False):
        path = sandbox.folder / "run" / f"wayland-{len(sandbox.started)}"
        wrapper = [pythons.SYSTEM, ROOT / "tests/programs/socket_wrapper.py", path]
        compositor = test_program(
            "compositor",
            scenario,
            path.name,
            wrapper=wrapper if is_wrapped else [],
            env={"LD_PRELOAD": str(driver)},
        ).reach()
        compositor.env = {"WAYLAND_DISPLAY": path.name}
        return compositor

    return start


def dump_process(hangwatch, pid):
    """Leaves the store to the daemon's own bundles."""
    path = hangwatch.sandbox.folder / "dump.tar.zst"
    path.unlink(missing_ok=True)
    return hangwatch.json("dump", pid, "--output", path)


def get_verdict(hangwatch, pid):
    return dump_process(hangwatch, pid)["verdict"]


def list_waiters(hangwatch, pid):
    return {waiter["pid"] for waiter in get_verdict(hangwatch, pid)["waiters"]}


def get_role(hangwatch, pid):
    return hangwatch.clients().get(pid, {}).get("role")


def await_compositor(hangwatch, pid):
    wait_for(lambda: get_role(hangwatch, pid) == "Wayland compositor", f"the role of pid {pid}")


def assert_stays_healthy(hangwatch, pids):
    time.sleep(HEALTHY_SECONDS)
    for pid in pids:
        verdict = get_verdict(hangwatch, pid)
        assert verdict["kind"] == "none", verdict["summary"]
    hangwatch.assert_silent()


@pytest.mark.parametrize("start", [displays.start_sway, displays.start_mutter])
def test_real_compositor(hangwatch, sandbox, test_program, driver, start):
    hangwatch.start_daemon()
    servers = {fault: start(sandbox, driver) for fault in FAULT_KINDS}
    for server in servers.values():
        test_program("wayland", "hidden-window", env=server.env).reach()
        await_compositor(hangwatch, server.pid)
    # The other server stays at rest.
    animation = sandbox.start("weston-simple-egl", env=servers["make-compositor-sleep"].env)
    assert_stays_healthy(hangwatch, [server.pid for server in servers.values()])
    assert animation.poll() is None, animation.log.read_text()

    for fault, server in servers.items():
        test_program("wayland", fault, env=server.env).reach()
    for fault, server in servers.items():
        report = hangwatch.await_report(server.pid)
        assert report["verdict"]["kind"] == FAULT_KINDS[fault], prose(report)
        assert culprits(report) == {(server.pid, server.pid)}
    assert len(hangwatch.bundles()) == len(servers)
    hangwatch.stop_daemon()
    for fault, server in servers.items():
        assert get_verdict(hangwatch, server.pid)["kind"] == FAULT_KINDS[fault]


def test_wrapper_keeps_the_lock(hangwatch, test_program, start_compositor):
    hangwatch.start_daemon()
    wrapper = start_compositor("input-thread", is_wrapped=True)
    [server_pid] = children_of(wrapper.pid)
    await_compositor(hangwatch, server_pid)
    idle = test_program("wayland", "request-for-each-line", env=wrapper.env).reach()
    test_program("wayland", "make-compositor-sleep", env=wrapper.env).reach()
    assert hangwatch.await_report(server_pid)["verdict"]["rule"] == "server-not-serving"
    assert not get_role(hangwatch, wrapper.pid)

    # Both clients' sockets name the wrapper as their peer.
    idle.release().await_line("sent")
    connecting = test_program("wayland", "round-trips", env=wrapper.env).release()
    for client in idle, connecting:
        wait_for(
            lambda: culprits(dump_process(hangwatch, client.pid)) == {(server_pid, server_pid)},
            "the client to be blocked on the compositor",
        )


@pytest.mark.parametrize("scenario", ["input-thread", "renders-on-vblank"])
def test_dump_looks_past_side_threads(hangwatch, test_program, start_compositor, scenario):
    compositor = start_compositor(scenario)
    test_program("wayland", "make-compositor-sleep", env=compositor.env).reach()
    wait_for(lambda: "wait_for_fence" in hangwatch.text("stack", compositor.pid), "the fault")
    assert get_verdict(hangwatch, compositor.pid)["rule"] == "server-not-serving"


def test_healthy_structures_are_silent(hangwatch, test_program, start_compositor):
    hangwatch.start_daemon("[thresholds]\nstall = 1s\n")
    embedded, *others = map(
        start_compositor, ["serves-on-side-thread", "renders-on-damage", "renders-on-vblank"]
    )
    for compositor in embedded, *others:
        await_compositor(hangwatch, compositor.pid)
    animations = [test_program("wayland", "frames", env=one.env) for one in (embedded, *others)]
    for animation in animations:
        animation.release()
    for animation in animations:
        animation.await_line("reached")
    # The main thread leaves its event loop, and a render thread goes to rest.
    embedded.release().await_line("left")
    animations[1].process.kill()
    assert_stays_healthy(hangwatch, [one.pid for one in (embedded, *others)])


def test_slow_software_frame_has_the_long_timeout(hangwatch, test_program, start_compositor):
    compositor = start_compositor("renders-in-software")
    hangwatch.start_daemon("[thresholds]\nlong-wait = 5s\n")
    await_compositor(hangwatch, compositor.pid)
    client = test_program("wayland", "frames", env=compositor.env)
    released_at = time.time()
    client.release()
    report = hangwatch.await_report(compositor.pid)
    assert report["verdict"]["kind"] == "gpu-wait", prose(report)
    assert hangwatch.bundles()[0].stat().st_mtime - released_at > 4


@pytest.mark.parametrize(
    "scenario, fault, kind, rule",
    [
        ("renders-on-vblank", "make-renderer-spin", "spin", "worker-stuck"),
        ("renders-on-damage", "make-renderer-await-gpu", "gpu-wait", "renderer-gpu-wait"),
    ],
)
def test_stuck_render_thread(
    hangwatch, test_program, start_compositor, scenario, fault, kind, rule
):
    # Only a verdict that needs no `long-wait` is saved in time.
    hangwatch.start_daemon("[thresholds]\nlong-wait = 1h\n")
    compositor = start_compositor(scenario)
    await_compositor(hangwatch, compositor.pid)
    client = test_program("wayland", fault, env=compositor.env).reach()
    report = hangwatch.await_report(compositor.pid)
    assert (report["verdict"]["kind"], report["verdict"]["rule"]) == (kind, rule), prose(report)
    assert culprits(report) == compositor.culprits
    assert get_verdict(hangwatch, compositor.pid)["rule"] == rule
    assert get_verdict(hangwatch, client.pid)["kind"] == "none"


def start_clients(test_program, server):
    """Returns those that a server which stops serving will hold up, then one that it will not."""
    scenarios = ["round-trips", "round-trips", "hidden-window", *["request-for-each-line"] * 2]
    *waiters, idle = (
        test_program("wayland", scenario, gpu=True, env=server.env).reach()
        for scenario in scenarios
    )
    return waiters, idle


def assert_dumps_agree(hangwatch, server, waiters, idle, trouble):
    waiters[-1].release().await_line("sent")

    def check_waiter(client):
        verdict = get_verdict(hangwatch, client.pid)
        assert verdict["kind"] == "blocked", verdict["summary"]
        assert f"(pid {server.pid}), which is {trouble}" in verdict["summary"]

    expected_pids = {client.pid for client in waiters}
    wait_for(lambda: list_waiters(hangwatch, server.pid) == expected_pids, "the server's waiters")
    check_each(waiters, check_waiter, lambda client: " ".join(client.process.args[1:]))
    assert get_verdict(hangwatch, idle.pid)["kind"] == "none"


def test_stopped_server_is_one_incident(hangwatch, sandbox, test_program):
    hangwatch.start_daemon("[thresholds]\nstall = 1s\n")
    server = displays.start_weston(sandbox)
    waiters, idle = start_clients(test_program, server)
    server.send_signal(signal.SIGSTOP)
    report = hangwatch.await_report(server.pid)
    assert report["verdict"]["kind"] == "blocked" and "stopped by a signal" in prose(report)
    assert culprits(report) == {(server.pid, server.pid)}
    for client in waiters[:2]:
        wait_for(lambda: hangwatch.clients()[client.pid]["state"] == "blocked", "a client's state")
    assert len(hangwatch.bundles()) == 1
    assert_dumps_agree(hangwatch, server, waiters, idle, "stopped")
    server.send_signal(signal.SIGCONT)
    wait_for(
        lambda: [entry["outcome"] for entry in hangwatch.json("list")] == ["recovered"],
        "the recovery",
    )


def test_dumps_agree_on_a_busy_server(hangwatch, sandbox, test_program, driver):
    server = displays.start_weston(sandbox, driver)
    waiters, idle = start_clients(test_program, server)
    trigger = test_program("wayland", "make-compositor-count-polls", env=server.env).reach()
    wait_for(lambda: "count_ring_polls" in hangwatch.text("stack", server.pid), "the fault")
    trigger.process.kill()
    report = dump_process(hangwatch, server.pid)
    assert report["verdict"]["kind"] == "spin" and "may yet" not in prose(report)
    assert_dumps_agree(hangwatch, server, waiters, idle, "spinning")


def test_dumps_agree_on_a_grab(hangwatch, sandbox, test_program):
    server = displays.start_xvfb(sandbox)
    waiter = test_program("x11", "round-trips", env=server.env).reach()
    idle = test_program("x11", "await-event", env=server.env).reach()
    test_program("x11", "grab-and-block", env=server.env).reach()
    wait_for(lambda: list_waiters(hangwatch, server.pid) == {waiter.pid}, "the server's waiters")
    assert get_verdict(hangwatch, waiter.pid)["rule"] == "blocked-by-grab"
    assert get_verdict(hangwatch, idle.pid)["kind"] == "none"
