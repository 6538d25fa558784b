"""With the agent, a report names the work; and programs behave as they do without it."""

import json
import re

import pytest
from harness import applications, displays
from harness.sandbox import proc_text, threads_of, wait_for


@pytest.mark.parametrize(
    "test_program, kind, call, named",
    [
        (
            "opencl unset-event",
            "deadlock",
            "clFinish",
            ["kernel nothing", "wait_behind_user_event"],
        ),
        ("opencl released-event", "deadlock", "clFinish", ["release_unset_event", "user event 1"]),
        ("opencl across-queues", "deadlock", "clFinish", ["kernel nothing on queue 1"]),
        ("opencl polling-kernel", "gpu-wait", "clFinish", ["kernel poll_flag on queue 1"]),
        ("opencl outrun-history", "gpu-wait", "clFinish", ["kernel poll_flag"]),
        ("opencl within-burst", "gpu-wait", "clFinish", ["kernel count_down"]),
        ("opencl in-turn", "gpu-wait", "clWaitForEvents", ["kernel count_down on queue 1"]),
        ("opencl after-burst", "deadlock", "clFinish", ["kernel nothing on queue 2"]),
        ("vulkan unsubmitted-fence", "deadlock", "vkWaitForFences", ["fence 1", "wait_for_fence"]),
        ("vulkan unsubmitted-timeline", "deadlock", "vkWaitSemaphores", ["timeline semaphore 1"]),
        ("vulkan chain-behind-event", "gpu-wait", "vkQueueWaitIdle", ["submission 38 on"]),
        ("vulkan signal-behind-wait", "deadlock", "vkQueueWaitIdle", ["submission 1 on"]),
        (
            "vulkan buried",
            "deadlock",
            "vkQueueWaitIdle",
            ["submission 1 on", "timeline semaphore 1"],
        ),
        ("vulkan skipped-value", "deadlock", "vkWaitForFences", ["submission 101", "101"]),
    ],
)
def test_stuck_work_is_named(hangwatch, test_program, kind, call, named):
    report = hangwatch.hung_report(*test_program.split())
    verdict, api = report["verdict"], report["api"]
    assert verdict["kind"] == kind and (verdict["certainty"] == "proven") == (kind == "deadlock")
    assert [entry["call"] for entry in api["calls"]] == [call] and call in verdict["summary"]
    for words in named:
        assert words in verdict["summary"] and words in json.dumps(api)


@pytest.mark.once
def test_listed_work_has_the_value_it_waits_for(hangwatch):
    text = hangwatch.text("show", hangwatch.hung_report("vulkan", "skipped-value")["bundle"])
    listing = " ".join(text[text.index("Outstanding:") :].split())
    assert "; waits for value 101 of timeline semaphore 1" in listing


@pytest.mark.once
@pytest.mark.parametrize(
    "depth, words",
    [
        (20000, "kernel count_down on queue 1 has run"),
        (30000, "nothing on queue 1, or work before it"),
    ],
)
def test_a_hang_deep_in_a_queue(hangwatch, depth, words):
    report = hangwatch.hung_report("opencl", "deep-queue", depth)
    assert words in report["verdict"]["summary"]
    assert (report["api"]["unrecorded"] > 0) == (depth == 30000)


def test_event_has_its_source_line_and_a_fork_leaves_no_trace(hangwatch):
    api = hangwatch.hung_report("opencl", "fork-then-hang")["api"]
    site = api["user_events"][0]["site"]
    assert site["function"] == "fork_then_hang" and site["file"].endswith("opencl.c")
    assert api["errors"] == [] and len(api["contexts"]) == len(api["builds"]) == 1


@pytest.mark.once
def test_a_burst_shares_records_and_every_launch_is_counted(hangwatch, test_program):
    stuck = test_program("opencl", "within-burst", env=hangwatch.agent_env()).reach()

    def settled():
        api = hangwatch.json("dump", stuck.pid)["api"]
        return api["completed"] > 2500 - 32 and api

    api = wait_for(settled, "the launches before the stuck one")
    launches = [command.get("launches", 1) for command in api["commands"]]
    assert api["completed"] <= 2500 < api["completed"] + launches[0]
    # Only the oldest 200 records are listed, and on a crowded machine no run may count as quick.
    assert api["completed"] + sum(launches) == 3007 or len(launches) == 200


@pytest.mark.once
def test_no_records_are_shared_after_an_argument_is_set(hangwatch, test_program):
    stuck = test_program("opencl", "new-argument", env=hangwatch.agent_env()).reach()
    commands = hangwatch.json("dump", stuck.pid)["api"]["commands"]
    assert len(commands) == 200 and not any("launches" in command for command in commands)


@pytest.mark.once
def test_of_kernels_in_turn_the_very_launch_is_known(hangwatch, test_program):
    stuck = test_program("opencl", "in-turn", env=hangwatch.agent_env()).reach()

    def settled():
        api = hangwatch.json("dump", stuck.pid)["api"]
        return api["calls"] and len(api["commands"]) <= 99 and api

    api = wait_for(settled, "the launches before the stuck one")
    assert [command["number"] for command in api["commands"]] == list(range(1102, 1201))
    assert api["queues"][0]["outstanding"] == 99
    assert api["commands"][0]["kernel"] == "count_down" and api["calls"][0]["waits"]


def test_a_driver_that_polls_with_the_shortest_naps_is_waited_for(
    hangwatch, installation, test_program
):
    driver = {"OCL_ICD_VENDORS": str(installation.programs / "libpolling-icd.so")}
    env = {**hangwatch.agent_env(), **driver, "POLLING_ICD_NAPS": "1"}
    hangwatch.start_daemon("[thresholds]\nlong-wait = 2\n")
    verdict = hangwatch.await_report(test_program("opencl", "finish", env=env).reach().pid)[
        "verdict"
    ]
    assert verdict["kind"] == "gpu-wait" and "clFinish" in verdict["summary"]


def test_event_that_is_set_late_is_no_hang(hangwatch, installation):
    result = hangwatch.run("run", "--kill", installation.programs / "opencl", "late-event")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.root
def test_the_daemon_uses_the_ledger(hangwatch, test_program):
    hangwatch.start_daemon()
    stuck = test_program("opencl", "unset-event", env=hangwatch.agent_env()).reach()
    report = hangwatch.await_report(stuck.pid)
    assert "never set" in report["verdict"]["summary"]
    assert [platform["api"] for platform in report["gpu"]["platforms"]] == ["OpenCL"]


@pytest.mark.once
def test_no_thread_no_handler_and_flat_memory(hangwatch, test_program):
    def launch(env):
        started = test_program("opencl", "empty-kernels", "20,1000", env=env)
        started.release().await_line("done")
        return started

    def ledger_size():
        mapping = proc_text(watched.pid, "smaps").split("hangwatch-ledger")[1]
        return int(re.search(r"Rss: *(\d+)", mapping)[1])

    plain, watched = launch({}), launch(hangwatch.agent_env())
    assert "hangwatch" not in re.sub(r"\S*(programs|pocl)\S*", "", proc_text(plain.pid, "maps"))
    assert len(threads_of(plain.pid)) == len(threads_of(watched.pid))
    handlers = [re.findall("SigCgt.*", proc_text(one.pid, "status")) for one in (plain, watched)]
    assert handlers[0] == handlers[1]
    watched.release()
    wait_for(lambda: len(watched.lines("done")) == 2, "a second round")
    api = hangwatch.json("dump", watched.pid)["api"]
    outstanding = sum(command.get("launches", 1) for command in api["commands"])
    assert api["completed"] + outstanding == 40000 and ledger_size() < 600


def without_figures(text):
    return re.sub(r"\s*[-\d.]+(e[-+]\d+)?", "N", text)


@pytest.mark.once
@pytest.mark.parametrize("beside_another", [False, True], ids=["alone", "beside-a-layer"])
@pytest.mark.parametrize(
    "command, sign",
    [
        ("clinfo", "Portable Computing Language"),
        ("clpeak --kernel-latency", "Kernel launch latency"),
        ("vulkaninfo", "llvmpipe"),
        ("vkcube --c 30", "llvmpipe"),
        ("{starpu}/vector_scal", "AFTER"),
        ("{starpu}/incrementer", "array"),
        ("{programs}/mangled --gpu throwing", "caught error"),
    ],
)
def test_programs_behave_the_same(hangwatch, installation, sandbox, command, sign, beside_another):
    words = command.format(
        starpu=applications.starpu_example(""), programs=installation.programs
    ).split()
    env = {"STARPU_OPENCL_ON_CPUS": "1", "STARPU_NCPU": "0", "POCL_MEMORY_LIMIT": "1"}
    env.update(displays.start_xvfb(sandbox).env if command.startswith("vk") else {})
    if beside_another:
        env["OPENCL_LAYERS"] = str(installation.programs / "libcounting-layer.so")
        env["VK_INSTANCE_LAYERS"] = "VK_LAYER_KHRONOS_validation"
    sandbox.run(*words, env=env)  # A first run compiles and calibrates, and says so.
    plain, watched = sandbox.run(*words, env=env), hangwatch.run("run", "--", *words, env=env)
    assert (plain.returncode, watched.returncode) == (0, 0), plain.stderr + watched.stderr
    before, after = (without_figures(one.stdout + one.stderr) for one in (plain, watched))
    before, after = (text.replace("the other layer saw clFinish\n", "") for text in (before, after))
    if command == "vulkaninfo":
        assert "VK_LAYER_HANGWATCH_agent" in after
        before, after = (text[text.index("Device Groups") :] for text in (before, after))
    assert sign in before and len(before.splitlines()) == len(after.splitlines())
    for pair in zip(before.splitlines(), after.splitlines()):
        assert pair[0] == pair[1]
    assert "the other layer saw" in watched.stderr or not (beside_another and "clpeak" in command)
