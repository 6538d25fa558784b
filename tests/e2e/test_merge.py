"""`merge` on synthetic bundles: the jobs that are too large or too unusual to run."""

import json

import pytest
from harness.ranks import (
    frame,
    get_outcome,
    get_stacks,
    report,
    thread,
    write_bundle,
    write_reports,
)
from test_cli import assert_one_line

MAIN = frame("main", line=9)
BARRIER = [MAIN, frame("step", line=20), frame("PMPI_Barrier", "libmpi.so.40")]
WAITING = [thread(*BARRIER)]
LOADING = [thread(MAIN, frame("load", line=30), frame("read", "libc.so.6"), syscall="read")]
SHELL = [thread(frame("wait4", "libc.so.6"), syscall="wait4")]
WORKING = {"working": True}


@pytest.fixture
def merge(hangwatch, sandbox):
    def run(reports, *options):
        return hangwatch.json("merge", write_reports(sandbox.folder / "job", reports), *options)

    return run


def waiting(*ranks, **options):
    return [report(rank, WAITING, **options) for rank in ranks]


def test_text(hangwatch, sandbox):
    reports = [*waiting(0, 1, 3, 4, 5, size=9), report(8, LOADING, size=9)]
    write_reports(sandbox.folder / "job/a", reports[:3])
    write_reports(sandbox.folder / "job/b", reports[3:])
    text = hangwatch.text("merge", "job")
    assert " ".join(text.split()).startswith(
        "6 ranks: blocked, likely 5 of 9 ranks are in MPI_Barrier, called from step (train.c:20); "
        "rank 8 is in load (train.c:30), holding up the rest; there is no bundle of ranks 2,6-7. "
        "Rank 8 is pid 1008 on node1."
    )
    assert text.endswith(
        "[ranks 0-1,3-5,8]\n  main (train.c:9)\n"
        "  [rank 8]  <- odd\n    load (train.c)\n"
        "  [ranks 0-1,3-5]\n    step (train.c:20)\n    MPI_Barrier (libmpi.so.40)\n"
    )


@pytest.mark.parametrize(
    "rule, threads, verdict, ending",
    [
        ("ranks-advancing", [thread(*BARRIER, messages="moving")], None, "; the job advances."),
        ("ranks-in-step", WAITING, WORKING, "; none lags behind."),
        ("ranks-all-waiting", WAITING, None, ", and none advances."),
        ("calls-mismatched", [thread(MAIN, BARRIER[-1])], None, ", and the calls do not match."),
        ("outlier-working", LOADING, WORKING, "rank 3 is in load (train.c:30), still working."),
    ],
)
def test_summary_ends_with_the_conclusion(merge, rule, threads, verdict, ending):
    actual = merge([*waiting(0, 1, 2), report(3, threads, verdict=verdict)])["verdict"]
    assert actual["rule"] == rule and actual["summary"].endswith(ending)


def test_kind_from_a_later_release_is_a_hang_and_keeps_its_name(merge):
    merged = merge([report(0, LOADING), report(1, LOADING, verdict={"kind": "future-kind"})])
    assert get_outcome(merged) == ("ranks-hung", "future-kind", [1])
    assert [rank["kind"] for rank in merged["ranks"]] == ["none", "future-kind"]


def test_location_in_a_polling_loop_is_ignored(merge):
    spots = [frame("opal_progress", "libopen-pal.so.40", samples=90)]
    test, sleep = frame("MPI_Test", "libmpi.so.40"), frame("usleep", "libc.so.6")
    stacks = [
        [frame("poll", line=5), test, frame("opal_progress", "libopen-pal.so.40")],
        [frame("poll", line=6), sleep],
        [frame("poll", line=7)],
    ]
    threads = [[thread(MAIN, *stack, hot_spots=spots)] for stack in stacks]
    reports = [report(rank, threads[rank], verdict=WORKING) for rank in range(3)]
    merged = merge([*reports, report(3, LOADING)])
    assert get_stacks(merged) == {"0-2": ["main", "poll"], "3": ["main", "load"]}
    assert get_outcome(merged) == ("ranks-held-up", "blocked", [3])


def test_same_call_from_another_line_differs(merge):
    elsewhere = [thread(MAIN, frame("step", line=25), BARRIER[-1])]
    merged = merge([*waiting(0, 1, 3), report(2, elsewhere)])
    assert get_outcome(merged) == ("calls-mismatched", "deadlock", [2])


def test_a_minority_may_be_the_one_that_waits(merge):
    merged = merge([*waiting(0), *(report(r, LOADING) for r in (1, 2, 3))])
    assert get_outcome(merged) == ("ranks-held-up", "blocked", [1, 2, 3])


def test_python_frames_decide_and_plumbing_does_not(merge):
    def python(function, file, line):
        return {"function": function, "file": file, "line": line, "module": None, "python": True}

    def stack(plumbing, *frames):
        interpreter = frame(plumbing, "python3.11", plumbing=True)
        return [thread(interpreter, python("<module>", "/app/train.py", 40), interpreter, *frames)]

    step = python("step", "/app/train.py", 12)
    call = python("all_reduce", "/lib/torch/distributed/distributed_c10d.py", 1500)
    reports = [report(rank, stack(f"_PyEval_{rank}", step, call)) for rank in (0, 1, 3)]
    sleep = python("save", "/app/train.py", 30), frame("clock_nanosleep", "libc.so.6")
    merged = merge([*reports, report(2, stack("_PyEval", *sleep))])
    expected = {"0-1,3": ["<module>", "step", "all_reduce"], "2": ["<module>", "save"]}
    assert get_stacks(merged) == expected
    assert get_outcome(merged) == ("ranks-held-up", "blocked", [2])
    summary = merged["verdict"]["summary"]
    assert summary.startswith("3 of 4 ranks are in all_reduce, called from step (train.py:12); ")
    assert "rank 2 is in save (train.py:30)" in summary


def test_thread_that_communicates_stands_for_the_rank(merge):
    threads = [thread(MAIN, frame("pthread_join", "libc.so.6")), thread(*BARRIER, tid=2)]
    merged = merge([*waiting(0, 1), report(2, threads), report(3, LOADING)])
    assert get_outcome(merged) == ("ranks-held-up", "blocked", [3])


def test_missing_rank_is_the_suspect_when_all_others_wait(merge):
    merged = merge(waiting(0, 1, 3))
    assert get_outcome(merged) == ("ranks-missing", "blocked", []) and merged["missing"] == "2"


def test_newest_bundle_of_a_rank_counts(merge):
    again = report(2, LOADING, second=5, verdict=WORKING)
    restarted = report(1, WAITING, pid=77, second=300)
    merged = merge([again, restarted, *waiting(0, 2, 3), report(1, LOADING * 3)])
    assert [rank["pid"] for rank in merged["ranks"]] == [1000, 77, 1002, 1003]
    assert get_outcome(merged) == ("outlier-working", "none", [])
    assert "5 min apart" in merged["gaps"][0]["why"]


def test_launchers_and_children_are_not_ranks(merge):
    torchrun = {"launcher": "torchrun", "parents": [50]}
    merged = merge(
        [
            report(0, LOADING, size=1, pid=50, second=2, launcher="slurm"),
            report(0, SHELL, size=1, pid=51, second=3, launcher="slurm", slurm_step="1"),
            *waiting(0, 1, 3, **torchrun),
            report(2, LOADING, **torchrun),
            report(2, LOADING * 5, pid=60, second=1, launcher="torchrun", parents=[1002, 50]),
            report(1, LOADING * 5, pid=61, second=40, launcher="torchrun", forked=True),
        ]
    )
    assert [rank["pid"] for rank in merged["ranks"]] == [1000, 1001, 1002, 1003]
    assert merged["gaps"] == []


def test_spawned_ranks_are_numbered_by_pid(merge):
    pool = [thread(frame("epoll_wait", "libc.so.6"), tid=2)]
    children = {14: WAITING + pool, 11: WAITING + pool, 12: LOADING + pool, 10: LOADING}
    reports = [report(0, threads, pid=pid, parents=[9]) for pid, threads in children.items()]
    for one in reports:
        one["process"]["job"] = {}
    merged = merge(reports)
    assert [rank["pid"] for rank in merged["ranks"]] == [11, 12, 14]
    assert get_outcome(merged) == ("ranks-held-up", "blocked", [1])
    assert merged["gaps"][0]["what"] == "rank numbers"


def test_jobs_are_not_mixed(merge):
    reports = [*waiting(0, 1, slurm_job="7"), *waiting(2, 3, slurm_job="8", second=9)]
    merged = merge(reports)
    assert (merged["slurm_job"], merged["missing"]) == ("8", "0-1")
    assert merged["gaps"][0]["what"] == "other jobs"
    assert merge(reports, "--job", "7")["missing"] == "2-3"


def test_bad_bundles_are_gaps_and_their_text_is_escaped(hangwatch, sandbox, merge):
    unprintable = [thread(frame("a\x1b[2J\nb"))]
    directory = write_reports(sandbox.folder / "job", [])
    (directory / "junk.tar.zst").write_text("junk")
    whole = json.dumps(report(3, WAITING))
    write_bundle(directory / "cut.tar.zst", {"report.json": whole[:-80]})
    merged = merge([*waiting(0), report(1, unprintable, slurm_node="\x1b"), report(2, [7, None])])
    assert merged["missing"] == "3" and len(merged["gaps"]) == 2
    text = hangwatch.text("merge", directory)
    assert "\x1b" not in text and "a\\x1b[2J\\x0ab" in text and "junk.tar.zst" in text


def test_nothing_to_merge(hangwatch, sandbox, test_program):
    assert_one_line(hangwatch.run("merge", "absent"), 1, "absent", "No such file")
    assert_one_line(hangwatch.run("merge", "."), 1, "no bundles")
    hangwatch.text("dump", test_program("clients", "idle").pid)
    assert_one_line(hangwatch.run("merge", sandbox.store), 1, "no bundle is of a rank")


def test_a_thousand_ranks(merge):
    outliers = {17, 900}
    merged = merge(
        [report(r, LOADING if r in outliers else WAITING, size=1000) for r in range(1000)]
    )
    branches = merged["tree"][0]["branches"]
    assert [branch["ranks"] for branch in branches] == ["17,900", "0-16,18-899,901-999"]
    assert [culprit["host"] for culprit in merged["verdict"]["culprits"]] == ["node2", "node112"]
