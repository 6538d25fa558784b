"""A main thread is judged by the threads that could wake it, whatever the others do."""

import json
import time

import pytest
from harness import displays, pythons
from harness.product import ROOT, culprits, prose, thread_of
from harness.programs import Program
from harness.sandbox import check_each, wait_for

pytestmark = pytest.mark.root

# A scenario's rule, kind, and the names that its report must give.
PIPELINES = {
    "producer-exits": ("cycle-stopped", "unresponsive", ["consume_items", '"producer"']),
    "producer-spins": ("cycle-stopped", "spin", ["consume_items", "produce_then_spin"]),
    "producer-relocks": ("cycle-stopped", "deadlock", ["consume_items", "produce_then_relock"]),
    "producer-is-killed": ("cycle-stopped", "unresponsive", ["consume_items", "SIGKILL"]),
    "ownerless-lock-order": ("lock-holder-stuck", "deadlock", ["update_index", "update_cache"]),
    "holder-polls": ("lock-holder-stuck", "unresponsive", ["stop_device", "poll_with_lock"]),
}
HEALTHY_PIPELINES = """producer-sleeps producer-polls-source producer-awaits-input
    producer-awaits-request connection-ends idle-server holder-counts-steps""".split()
HEALTHY_WITHOUT_LISTENER = ["periodic-writer", "slow-worker", "joins-ticking-worker"]
WINDOWS = {
    "blocking-calls": ("event-loop-blocked", "deadlock", ["call_and_wait at windows.py"]),
    "mutex-order": ("event-loop-blocked", "deadlock", ["mutex_order at", "load_textures at"]),
    "thread-never-quits": ("event-loop-blocked", "unresponsive", ["thread_never_quits at"]),
    "full-pipe": ("event-loop-blocked", "deadlock", ["full_pipe at", "head"]),
    "result-never-comes": ("event-loop-blocked", "unresponsive", ["result_never_comes at"]),
    "child-awaits-input": ("event-loop-blocked", "unresponsive", ["child_awaits_input", "sort"]),
    "retries-and-logs": ("event-loop-blocked", "unresponsive", ["retries_and_logs at"]),
    "opens-fifo": ("event-loop-blocked", "unresponsive", ["opens_fifo at", "openat"]),
}
HEALTHY_WINDOWS = """modal-dialog sleeping-worker stepping-worker worker-awaits-input
    sleeping-child unsignalled-worker""".split()
FRAME_LOOPS = {
    "frame-waits": ("event-loop-blocked", "unresponsive", ["await_level"]),
    "frame-polls": ("event-loop-blocked", "unresponsive", ["poll_fade"]),
    "frame-spins": ("spin", "spin", ["spin_in_frame"]),
    "buffer-is-lost": ("worker-stuck", "deadlock", ["render_frames", "release_buffers"]),
    "worker-spins": ("worker-stuck", "spin", ["load_textures"]),
    "event-never-comes": ("event-loop-blocked", "unresponsive", ["paste_selection"]),
    "joins-receiver": ("event-loop-blocked", "unresponsive", ["stop_receiver", "receive_updates"]),
}
HEALTHY_FRAME_LOOPS = """renderer-pauses minimized paused-beside-input polls-for-loader
    offscreen-server awaits-stepper""".split()
POOLS = {
    "workers-deadlock": ("worker-stuck", "deadlock", ["for a lock in take_locks"]),
    "workers-deadlock-on-rlocks": ("wait-cycle", "deadlock", ["take_locks", "held by thread"]),
    "pool-starves": ("awaited-thread-stuck", "deadlock", ["pool_starves at", "load_scene at"]),
    "sentinel-is-lost": ("cycle-stopped", "deadlock", ["sentinel_is_lost at", "consume_jobs at"]),
    "rank-leaves-barrier": ("lock-holder-stuck", "deadlock", ["Absent from", "await_metrics"]),
    "pool-worker-is-killed": ("child-failed", "unresponsive", ["was killed by SIGKILL"]),
    "only-task-is-lost": ("child-failed", "unresponsive", ["only_task_is_lost at", "SIGKILL"]),
    "generator-dies": ("awaited-thread-stuck", "unresponsive", ["stream_tokens at"]),
    "loader-is-stopped": ("cycle-stopped", "blocked", ["fetch_batches at", "stopped by a signal"]),
    "writer-dies": ("lock-holder-stuck", "deadlock", ["to drain in writer_dies"]),
    "daemon-inherits-pipe": ("stream-stalled", "unresponsive", ["inherited the pipe", "sleep"]),
    "download-stalls": ("stream-stalled", "unresponsive", ["read_response at"]),
}
HEALTHY_POOLS = """rank-saves-checkpoint loader-sleeps loader-polls-source
    server-awaits-first-request server-has-loaded-shards prefetcher-rests holder-awaits-input
    event-stream-pauses holder-runs-event-loop holder-awaits-child cell-awaits-processes""".split()
WITH_BACKGROUND = {"WITH_BACKGROUND": "1"}


def check_hangs_beside_healthy(hangwatch, programs, expected):
    """The healthy ones reach their state first, and so have had as long as each hang."""
    hangwatch.await_clients(*(program.pid for program in programs.values()))
    # Only their history shows that the background threads ticked before the scenarios began.
    time.sleep(1.5)
    healthy = [name for name in programs if name not in expected]
    for names in healthy, expected:
        for name in names:
            programs[name].release()
        for name in names:
            programs[name].await_line("reached")

    def check_hang(name):
        program, (rule, kind, names) = programs[name], expected[name]
        report = hangwatch.await_report(program.pid)
        assert (report["verdict"]["rule"], report["verdict"]["kind"]) == (rule, kind), prose(report)
        assert culprits(report) >= program.culprits, prose(report)
        assert all(word in prose(report) for word in names), prose(report)
        if name in {**PIPELINES, **WINDOWS} and name != "retries-and-logs":
            blocked_seconds = thread_of(report, program.pid)["blocked_seconds"]
            assert 4 < blocked_seconds < time.time() - program.reached_at + 1

    def check_healthy(name):
        assert not hangwatch.bundles(programs[name].pid), hangwatch.text("show", programs[name].pid)
        verdict = hangwatch.json("dump", programs[name].pid, "--output", f"{name}.tar.zst")[
            "verdict"
        ]
        assert verdict["kind"] == "none", verdict["summary"]

    check_each(programs, lambda name: (check_hang if name in expected else check_healthy)(name))


@pytest.mark.sanitized
def test_pipelines(hangwatch, test_program):
    hangwatch.start_daemon("[thresholds]\nlong-wait = 6s\n")
    programs = {
        name: test_program("pipelines", name, gpu=True, env=WITH_BACKGROUND)
        for name in [*PIPELINES, *HEALTHY_PIPELINES]
    }
    for name in "only-ticker", *HEALTHY_WITHOUT_LISTENER:
        programs[name] = test_program("pipelines", name, gpu=True)
    expected = {"only-ticker": ("only-housekeeping", "unresponsive", ['"ticker"']), **PIPELINES}
    check_hangs_beside_healthy(hangwatch, {**dict.fromkeys(expected), **programs}, expected)


@pytest.mark.sanitized
def test_qt_windows(hangwatch, sandbox):
    hangwatch.start_daemon("[thresholds]\nlong-wait = 6s\n")
    server, script = displays.start_xorg(sandbox), ROOT / "tests/programs/windows.py"
    programs = {
        name: Program(sandbox, script, name, wrapper=[pythons.SYSTEM], env=server.env)
        for name in [*WINDOWS, *HEALTHY_WINDOWS]
    }
    check_hangs_beside_healthy(hangwatch, programs, WINDOWS)


@pytest.mark.once
def test_frame_loops(hangwatch, sandbox, test_program):
    hangwatch.start_daemon("[thresholds]\nlong-wait = 6s\n")
    env = {**displays.start_xorg(sandbox).env, **WITH_BACKGROUND}
    programs = {
        name: test_program("frame-loops", name, gpu=True, env=env)
        for name in [*FRAME_LOOPS, *HEALTHY_FRAME_LOOPS]
    }
    check_hangs_beside_healthy(hangwatch, programs, FRAME_LOOPS)


@pytest.mark.sanitized
def test_python_pools(hangwatch, sandbox):
    hangwatch.start_daemon("[thresholds]\nlong-wait = 6s\n")
    programs = {
        name: Program(sandbox, ROOT / "tests/programs/pools.py", name, wrapper=[pythons.SYSTEM])
        for name in [*POOLS, *HEALTHY_POOLS]
    }
    check_hangs_beside_healthy(hangwatch, programs, POOLS)


@pytest.mark.parametrize("scenario", ["ownerless-lock-order", "holder-polls"])
def test_a_lock_needs_no_history(hangwatch, test_program, scenario):
    pid = test_program("pipelines", scenario, env=WITH_BACKGROUND).reach().pid
    wait_for(
        lambda: hangwatch.json("dump", pid)["verdict"]["rule"] == "lock-holder-stuck",
        "the wait to be a second old",
    )


@pytest.mark.parametrize("has_bpf", [True, False], ids=["bpf", "no-bpf"])
def test_dump_of_a_server_that_counts_its_polls(hangwatch, sandbox, test_program, has_bpf):
    server = displays.start_xorg(sandbox, hangwatch.installation.programs / "libfaulty-driver.so")
    client = test_program("x11", "make-server-count-polls", env=server.env).reach()
    wrapper = [] if has_bpf else [pythons.SYSTEM, ROOT / "tests/harness/deny_calls.py", "bpf"]

    def dump(pid):
        return json.loads(sandbox.run(*wrapper, hangwatch.cli, "dump", "--json", pid).stdout)

    wait_for(lambda: "count_ring_polls" in hangwatch.text("stack", server.pid), "the fault")
    report = dump(server.pid)
    assert report["verdict"]["kind"] == "spin" and "count_ring_polls" in prose(report)
    assert dump(client.pid)["verdict"]["rule"] == "blocked-on-peer"


def test_a_ticking_counter_does_not_hide_a_gpu_wait(hangwatch, test_program):
    hangwatch.start_daemon("[thresholds]\nlong-wait = 4s\n")
    program = test_program("opencl", "unset-event-beside-counter", gpu=True)
    healthy = test_program("opencl", "event-awaits-counter", gpu=True)
    hangwatch.await_clients(program.pid, healthy.pid)
    healthy.reach()
    report = hangwatch.await_report(program.reach().pid)
    assert not hangwatch.bundles(healthy.pid)
    assert report["verdict"]["rule"] == "gpu-wait"
    assert "Not counted as progress: thread" in prose(report)


def test_a_reader_behind_a_writer_waits_for_a_lock(hangwatch, test_program):
    pid = test_program("locks", "reader-behind-writer").reach().pid
    wait_for(
        lambda: f"{pid} waits for rwlock texture_rwlock" in prose(hangwatch.json("dump", pid)),
        "the reader to wait for the rwlock",
    )
