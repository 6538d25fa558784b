#!/usr/bin/python3
"""Records the timelines that tests/unit/hang-tracker.c replays. Needs root.

usage: record.py BUILD [NAME...]

A timeline is the input of one process's HangTracker, as daemon/incident/timeline.h describes it,
without the samples that repeat the previous one. Four more events give the ground truth: "start"
(with the pid), "stuck", "recovered" and "end". Times are shifted so that it starts at 1000.
"""

import json
import shutil
import signal
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import applications, displays  # noqa: E402
from harness.hangs import HANGS, Hang, Staged  # noqa: E402
from harness.product import Hangwatch, Installation  # noqa: E402
from harness.programs import Program  # noqa: E402
from harness.sandbox import Sandbox, wait_for  # noqa: E402

START_TIME = 1000
TIME_KEYS = ("time", "since", "roamed_at", "served_at")
LEAD_IN_SECONDS = 2
LEAD_OUT_SECONDS = 3
HEALTHY_SECONDS = 20
BUNDLE_TIMEOUT_SECONDS = 90
RECURRENCE_COUNT = 3


def make_mark(event, at=None):
    return {"time": at or time.monotonic(), "event": event}


def release_program(program):
    """Returns the mark of the moment at which it got stuck."""
    time.sleep(LEAD_IN_SECONDS)
    return make_mark("stuck", program.reach().reached_at - time.time() + time.monotonic())


def wait_for_bundles(hangwatch, count):
    wait_for(lambda: len(hangwatch.bundles()) == count, f"bundle {count}", BUNDLE_TIMEOUT_SECONDS)


def start_program(hangwatch, program, *arguments, **options):
    path = hangwatch.installation.programs / program
    return Program(hangwatch.sandbox, path, *arguments, **options)


# Each record_ function returns its marks, and the pid to keep, or None for the one that saved.


def record_hang(hangwatch, hang):
    if isinstance(hang, str):
        hang = next(known for known in HANGS if known.name == hang)
    mark = release_program(Staged(hangwatch, hang).test_program)
    wait_for_bundles(hangwatch, 1)
    return [mark], None


def record_long_gpu_wait(hangwatch):
    library = hangwatch.sandbox.folder / "libcuda.so.1"
    shutil.copy(hangwatch.installation.stripped / "liblookalike-cuda.so", library)
    mark = release_program(start_program(hangwatch, "cuda", "synchronise", library))
    wait_for_bundles(hangwatch, 1)
    return [mark], None


def record_recurring_hang(hangwatch):
    server = displays.start_xorg(hangwatch.sandbox)
    client = start_program(hangwatch, "x11", "round-trip-for-each-line", gpu=True, env=server.env)
    client.reach()
    marks = []
    for count in range(1, RECURRENCE_COUNT + 1):
        time.sleep(LEAD_IN_SECONDS)
        server.send_signal(signal.SIGSTOP)
        marks.append(make_mark("stuck"))
        client.release()
        wait_for_bundles(hangwatch, count)
        marks.append(make_mark("recovered"))
        server.send_signal(signal.SIGCONT)
        wait_for(lambda: hangwatch.log().count("has recovered") == count, "the recovery")
    return marks, client.pid


def record_healthy_program(hangwatch, program, scenario):
    pid = start_program(hangwatch, program, scenario, gpu=True).reach().pid
    time.sleep(HEALTHY_SECONDS)
    return [], pid


def record_loaded_xorg(hangwatch):
    server = displays.start_xorg(hangwatch.sandbox)
    applications.start_once(hangwatch.sandbox, "x11perf", server)
    time.sleep(HEALTHY_SECONDS / 2)
    return [], server.pid


SCENARIOS = {
    "proven-deadlock": (record_hang, "locks-mutex-order"),
    "likely-deadlock": (record_hang, "locks-lost-task"),
    "spin": (record_hang, "spins-flag"),
    "spinning-xorg": (record_hang, "xorg-x11-make-server-spin"),
    "grab": (record_hang, "xorg-x11-grab-and-block"),
    "blocked-on-peer": (record_hang, "processes-flock"),
    "spin-on-clock": (record_hang, Hang("spins clock", "spin")),
    "long-gpu-wait": (record_long_gpu_wait,),
    "recurring": (record_recurring_hang,),
    "healthy-awaiting-input": (record_healthy_program, "healthy", "awaiting-input"),
    "healthy-sleeping-holder": (record_healthy_program, "healthy", "sleeping-holder"),
    "healthy-spinning-helper": (record_healthy_program, "healthy", "spinning-helper"),
    "healthy-vector-loop": (record_healthy_program, "healthy", "vector-loop"),
    "healthy-frame-limiter": (record_healthy_program, "lookalikes", "spinning-frame-limiter"),
    "healthy-lock-cycle": (record_healthy_program, "lookalikes", "lock-cycle-with-back-off"),
    "healthy-loaded-xorg": (record_loaded_xorg,),
}


def drop_repeated_samples(events):
    previous = None
    for event in events:
        if event["event"] == "sample":
            facts = {**event, "time": None}
            if facts == previous:
                continue
            previous = facts
        yield event


def format_timeline(events, marks, pid):
    pid = pid or next(event["pid"] for event in events if event.get("has_bundle"))
    events = [event for event in events if event.pop("pid") == pid]
    # A process can get stuck before the daemon has discovered it.
    start = {**make_mark("start", min(events[0]["time"], marks[0]["time"])), "pid": pid}
    lines = []
    for event in sorted([start, *drop_repeated_samples(events), *marks], key=lambda e: e["time"]):
        times = {key: event[key] - start["time"] + START_TIME for key in TIME_KEYS if key in event}
        shifted = {**event, **{key: round(value, 3) for key, value in times.items()}}
        lines.append(json.dumps(shifted, separators=(",", ":")) + "\n")
    return "".join(lines)


def record_timeline(installation, name):
    record, *arguments = SCENARIOS[name]
    with Sandbox() as sandbox:
        hangwatch = Hangwatch(installation, sandbox)
        recording = sandbox.folder / "timeline.jsonl"
        hangwatch.start_daemon(env={"HANGWATCH_TIMELINE": str(recording)})
        marks, pid = record(hangwatch, *arguments)
        time.sleep(LEAD_OUT_SECONDS)
        marks.append(make_mark("end"))
        hangwatch.stop_daemon()
        events = [json.loads(line) for line in recording.read_text().splitlines()]
    events = [event for event in events if event["time"] < marks[-1]["time"]]
    Path(__file__).with_name(f"{name}.jsonl").write_text(format_timeline(events, marks, pid))


def main(build, *names):
    with Installation(build) as installation:
        for name in names or SCENARIOS:
            record_timeline(installation, name)
            print(f"recorded {name}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
