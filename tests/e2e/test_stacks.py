"""Stacks are right: every frame, by its true name and line."""

import os
import re
import shutil
import signal

import pytest
from harness import applications, displays
from harness.product import ROOT, functions, thread_of
from harness.sandbox import state_of, threads_of, wait_for
from harness.programs import Program

STEPS = ["inner_step", "inlined_step", "outer_step"]


def asleep(test_program):
    test_program.reach()
    wait_for(lambda: state_of(test_program.pid) == "S", "the test_program to sleep")
    return test_program


def main_thread(hangwatch, test_program, verb="dump"):
    thread = thread_of(hangwatch.json(verb, test_program.pid), test_program.pid)
    assert thread["complete"], thread
    return thread


def test_inlined_frames_and_lines(hangwatch, test_program):
    thread = main_thread(hangwatch, asleep(test_program("stacks", "nested")))
    source = (ROOT / "tests/programs/stacks.c").read_text().splitlines()
    frames = [frame for frame in thread["frames"] if frame["function"] in STEPS]
    assert [frame["function"] for frame in frames] == STEPS
    assert [frame.get("inlined", False) for frame in frames] == [False, True, False]
    for frame in frames:
        assert frame["file"].endswith("stacks.c") and frame["module"] == "stacks"
        assert f"line of {frame['function']}" in source[frame["line"] - 1]
    assert (thread["state"], thread["syscall"]["name"]) == ("S", "pause")
    assert {"rip", "rsp"} <= set(thread["registers"])


@pytest.mark.parametrize("verb", ["stack", "dump"])
@pytest.mark.parametrize("program", ["stacks", "stacks-framed", "stacks-32"])
@pytest.mark.parametrize(
    "scenario, callers",
    [("alloca", ["use_alloca"]), ("signal-handler", ["handle_signal", "raise_signal"])],
)
def test_unwinds_to_main(hangwatch, test_program, verb, program, scenario, callers):
    names = functions(main_thread(hangwatch, asleep(test_program(program, scenario)), verb))
    expected = ["inner_step", "outer_step", *callers, "main"]
    assert [name for name in names if name in expected] == expected


def test_signal_frame_names_its_signal(hangwatch, test_program):
    thread = main_thread(hangwatch, asleep(test_program("stacks", "signal-handler")))
    assert [frame["signal"] for frame in thread["frames"] if "signal" in frame] == ["SIGUSR1"]


def test_deep_recursion_is_whole_and_printed_short(hangwatch, test_program):
    deep = asleep(test_program("stacks", "deep"))
    assert functions(main_thread(hangwatch, deep, "stack")).count("recurse") == 300
    assert len(hangwatch.text("stack", deep.pid).splitlines()) < 20


def test_cpp_names_are_demangled(hangwatch, test_program):
    names = functions(main_thread(hangwatch, asleep(test_program("mangled", "method")), "stack"))
    assert names[1:3] == ["render::Queue<int>::drain", "render::submit"]


def test_nameless_function_gets_no_neighbours_name(hangwatch, installation, test_program):
    caller = asleep(test_program("stacks", "library", installation.stripped / "libplugin.so"))
    frames = [f for f in main_thread(hangwatch, caller)["frames"] if f["module"] == "libplugin.so"]
    assert [frame["function"] for frame in frames] == [None, "plugin_call"]
    notes = hangwatch.sandbox.run("readelf", "-n", installation.stripped / "libplugin.so").stdout
    assert f"Build ID: {frames[0]['build_id']}" in notes and int(frames[0]["offset"], 16) > 0


@pytest.mark.parametrize("source, is_used", [("stacks", True), ("stacks-framed", False)])
def test_separate_debug_file_is_used_unless_stale(
    hangwatch, installation, sandbox, source, is_used
):
    program, debug = sandbox.folder / "program", sandbox.folder / "program.debug"
    shutil.copy(installation.stripped / "stacks", program)
    sandbox.run("objcopy", "--only-keep-debug", installation.programs / source, debug, check=True)
    sandbox.run("objcopy", f"--add-gnu-debuglink={debug}", program, check=True)
    thread = main_thread(hangwatch, asleep(Program(sandbox, program, "nested")))
    own = [frame["function"] for frame in thread["frames"] if frame["module"] == "program"]
    assert own[:3] == (STEPS if is_used else [None] * 3)


def test_running_thread_shows_where_it_loops(hangwatch, test_program):
    thread = main_thread(hangwatch, test_program("stacks", "computing").reach())
    assert functions(thread)[:2] == ["hot_loop", "compute"] and thread["state"] == "R"
    assert thread["hot_spots"][0]["function"] == "hot_loop"
    assert thread["hot_spots"][0]["samples"] > 1 and thread["cpu_seconds"] > 0


@pytest.mark.parametrize("arguments", [["stack"], ["dump"], ["dump", "--json"]], ids=" ".join)
def test_hostile_names_stay_text(hangwatch, test_program, arguments):
    hostile = asleep(test_program("stacks", "hostile-names"))
    text = hangwatch.text(*arguments, hostile.pid) + hangwatch.text("list")
    assert "[1m" in text and not re.search("[\x00-\x09\x0b-\x1f]", text)
    assert len(hangwatch.bundles()) == (arguments[0] == "dump")


def addresses_by_eu_stack(sandbox, pid):
    text = sandbox.run("eu-stack", "-q", "-n", "0", "-p", pid).stdout
    threads = (block.split(":", 1) for block in text.split("\nTID ")[1:])
    return {
        int(tid): [int(address, 16) for address in re.findall(r"0x\w+", frames)]
        for tid, frames in threads
    }


@pytest.mark.root
@pytest.mark.parametrize(
    "name, library",
    [
        ("Xorg", None),
        ("glxgears", "_dri.so"),
        ("vkcube", "libvulkan_lvp"),
        ("clpeak", "libpocl"),
        ("cholesky", "libstarpu"),
    ],
)
def test_frames_agree_with_eu_stack(hangwatch, sandbox, name, library):
    process = server = displays.start_xorg(sandbox)
    if library:
        process = applications.start_once(sandbox, name, server)
        applications.await_library(process, library)
    wait_for(lambda: len(threads_of(process.pid)) > 1, "its threads")
    os.kill(process.pid, signal.SIGSTOP)
    states = lambda: {state_of(process.pid, tid) for tid in threads_of(process.pid)}  # noqa: E731
    wait_for(lambda: states() == {"T"}, "it to stop")
    ours = hangwatch.json("stack", process.pid)["threads"]
    theirs = addresses_by_eu_stack(sandbox, process.pid)
    assert {thread["tid"] for thread in ours} == set(theirs)
    for thread in ours:
        addresses = [int(frame["address"], 16) for frame in thread["frames"]]
        # eu-stack gives up, or strays, in code that has no unwinding tables.
        has_tables = thread["frames"][0]["module"] and "clone" not in str(functions(thread)[0])
        if has_tables and all(frame["module"] for frame in thread["frames"]):
            assert addresses == theirs[thread["tid"]] and thread["complete"], thread
        assert addresses[0] == theirs[thread["tid"]][0]
