"""The cause is found through wait lists, barriers, callbacks and polls."""

import pytest
from harness.product import prose
from harness.sandbox import wait_for

pytestmark = pytest.mark.once

UNSET = "kernel nothing on queue {} waits for user event {},"
SPINS = "kernel poll_flag on queue {} has run"


@pytest.mark.parametrize(
    "scenario, kind, certainty, words",
    [
        ("long-wait-list", "gpu-wait", "likely", [SPINS.format(2)]),
        ("many-events", "gpu-wait", "likely", [SPINS.format(2)]),
        ("one-of-many", "deadlock", "proven", [UNSET.format(1, 7)]),
        ("barrier new", "deadlock", "proven", [UNSET.format(2, 1)]),
        ("barrier old", "deadlock", "proven", [UNSET.format(2, 1)]),
        ("old-marker", "deadlock", "proven", [UNSET.format(1, 1)]),
        ("after-cancelling", "deadlock", "proven", [UNSET.format(3, 2)]),
        ("immediate-callback", "deadlock", "proven", ["in clFinish", UNSET.format(2, 1)]),
        ("callbacks-lock", "deadlock", "likely", ["callback store_result", "results_lock"]),
        ("setters-lock", "deadlock", "proven", ["set_event_under_lock", "results_lock"]),
        ("awaited-callback spinning", "gpu-wait", "likely", [SPINS.format(1)]),
        ("awaited-callback gated", "deadlock", "likely", [UNSET.format(1, 1)]),
        pytest.param(
            "poll spinning",
            "gpu-wait",
            "likely",
            ["polls clGetEventInfo", SPINS.format(1)],
            marks=pytest.mark.root,
        ),
    ],
)
def test_the_cause_is_named(hangwatch, scenario, kind, certainty, words):
    report = hangwatch.hung_report("opencl-events", *scenario.split())
    assert (report["verdict"]["kind"], report["verdict"]["certainty"]) == (kind, certainty)
    for phrase in words:
        assert phrase in prose(report)


@pytest.mark.root
def test_a_polled_fence_is_a_long_wait(hangwatch, test_program):
    hangwatch.start_daemon("[thresholds]\nlong-wait = 2\n")
    stuck = test_program("vulkan", "polled-fence", env=hangwatch.agent_env()).reach()
    report = hangwatch.await_report(stuck.pid)
    assert 'polls vkGetFenceStatus for fence 1 "frame in flight"' in report["verdict"]["summary"]
    assert report["api"]["calls"][0]["polls"]


def test_a_callback_is_recognised_without_the_agent(hangwatch, test_program):
    stuck = test_program("opencl-events", "callbacks-lock").reach()

    def verdict():
        found = hangwatch.json("dump", stuck.pid)["verdict"]
        return found["kind"] == "deadlock" and found

    assert "callback store_result" in wait_for(verdict, "the deadlock")["summary"]


def test_slow_callbacks_and_late_events_are_no_hang(hangwatch, installation):
    program = installation.programs / "opencl-events"
    scenarios = "slow-callback sets", "slow-callback sleeps", "polled-late-event"
    script = " ".join(f"({program} {one} && echo passed) &" for one in scenarios) + " wait"
    result = hangwatch.run("run", "--kill", "sh", "-c", script)
    assert (result.returncode, result.stderr, result.stdout.count("passed")) == (0, "", 3)
