"""Dumping whole jobs, and merging the bundles of real ones."""

import os
import shutil
import signal

import pytest
from harness.ranks import get_outcome, get_stacks, start_mpi
from harness.recording import record_snapshot
from harness.sandbox import NOBODY, descendants_of, state_of, wait_for
from test_cli import assert_one_line

# Above any real job's id, and not that of another run of the tests.
JOB = str(4_000_000_000 + os.getpid())


def in_step(rank, step=0, job=JOB, node="a"):
    names = "SLURM_JOB_ID SLURM_STEP_ID SLURM_PROCID SLURM_STEP_NUM_TASKS SLURMD_NODENAME"
    return dict(zip(names.split(), map(str, (job, step, rank, 4, node))))


def dump_and_merge(hangwatch, job, expected_functions=None):
    """A rank announces itself just before its call, so this dumps until each group of ranks in
    `expected_functions` has that innermost function."""
    directory, results = hangwatch.sandbox.folder / "job", []

    def attempt():
        shutil.rmtree(directory, ignore_errors=True)
        hangwatch.text("dump", "--tree", job.pid, "--output", directory)
        results.append(hangwatch.json("merge", directory))
        stacks = get_stacks(results[-1])
        return all(
            stacks.get(ranks, [])[-1:] == [name]
            for ranks, name in (expected_functions or {}).items()
        )

    try:
        wait_for(attempt, expected_functions)
    except AssertionError as error:
        raise AssertionError(f"{error}\n{hangwatch.text('merge', directory)}") from None
    for rank in results[-1]["ranks"]:
        record_snapshot(hangwatch, rank["pid"])
    return results[-1]


def test_report_has_the_job_and_no_other_variable(hangwatch, sandbox, test_program):
    env = {**in_step(2), "SLURM_JWT": "hunter2", "API_TOKEN": "hunter2"}
    report = hangwatch.json("dump", test_program("clients", "idle", env=env).pid)
    expected = {"host": os.uname().nodename, "slurm_job": JOB, "slurm_step": "0", "rank": 2}
    assert report["process"]["job"].items() >= {**expected, "world_size": 4}.items()
    assert f"Job: rank 2 of 4 (slurm), Slurm job {JOB}.0" in hangwatch.text("show")
    assert "hunter2" not in sandbox.run("tar", "-xOf", report["bundle"], check=True).stdout


def test_dump_job(hangwatch, sandbox, test_program):
    places = [
        in_step(0),
        in_step(1, node="b"),
        in_step(0, step=1),
        in_step(0, job=int(JOB) + 10**7),
    ]
    pids = [test_program("clients", "idle", env=env).pid for env in places]

    def dumped(job, **options):
        return [e["pid"] for e in hangwatch.json("dump", "--job", job, "-o", "a/b", **options)]

    assert dumped(JOB) == sorted(pids[:3])
    assert len(list(sandbox.folder.glob("a/b/*.tar.zst"))) == 3 and not hangwatch.bundles()
    assert dumped(f"{JOB}.1") == [pids[2]]
    assert dumped(JOB, env=in_step(0, step=2, node="b")) == [pids[1]]
    assert_one_line(hangwatch.run("dump", "--job", f"{JOB}.9"), 1, "no process of Slurm job")
    (sandbox.folder / "file").touch()
    assert_one_line(hangwatch.run("dump", "--job", JOB, "-o", "file"), 1, "a folder")


@pytest.mark.parametrize("with_daemon", [False, True])
def test_dump_tree(hangwatch, sandbox, with_daemon):
    if with_daemon:
        hangwatch.start_daemon()
    shell = sandbox.start("sh", "-c", "sleep 600 & (sleep 600; true) & wait", env=in_step(1))
    wait_for(lambda: len(descendants_of(shell.pid)) == 3, "the tree")
    entries = hangwatch.json("dump", "--tree", shell.pid)
    assert [entry["pid"] for entry in entries] == [shell.pid, *descendants_of(shell.pid)]
    assert sorted(entry["bundle"] for entry in entries) == list(map(str, hangwatch.bundles()))
    assert [e["job"].get("forked", False) for e in entries if e["name"] == "sh"] == [False, True]


@pytest.mark.root
def test_dump_tree_goes_on_past_a_refusal(hangwatch, sandbox):
    script = f"setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups sh -c 'echo up; sleep 600'"
    shell = sandbox.start("sh", "-c", f"{script}; true")
    wait_for(lambda: len(descendants_of(shell.pid)) == 2, "the tree")
    result = hangwatch.run("dump", "--tree", shell.pid, "-o", "out", user=NOBODY)
    assert result.returncode == 1 and f"pid {shell.pid}: no permission" in result.stderr
    assert result.stderr.endswith("of 3 processes were not dumped\n")


@pytest.mark.parametrize(
    "arguments",
    ["dump --job 12_3", "dump --job 1 2", "dump --job 1 --tree", "dump --tree", "merge"],
)
def test_misuse(hangwatch, arguments):
    assert_one_line(hangwatch.run(*arguments.split()), 2, "--help")


@pytest.mark.once
@pytest.mark.parametrize(
    "part, majority, outlier, rule, kind",
    [
        ("skip", "MPI_Allreduce", "await_batch", "ranks-held-up", "blocked"),
        ("polled", "poll_for_peers", "await_batch", "ranks-held-up", "blocked"),
        ("receive", "MPI_Allreduce", "MPI_Recv", "calls-mismatched", "deadlock"),
        ("finalize", "MPI_Allreduce", "ompi_mpi_finalize", "calls-mismatched", "deadlock"),
        ("compute", "MPI_Allreduce", "compute", "outlier-working", "none"),
    ],
)
def test_open_mpi(hangwatch, installation, sandbox, part, majority, outlier, rule, kind):
    job = start_mpi(sandbox, installation.programs / "ranks", part)
    merged = dump_and_merge(hangwatch, job, {"0-1,3": majority, "2": outlier})
    assert (merged["verdict"]["rule"], merged["verdict"]["kind"]) == (rule, kind)
    culprits = [(c["rank"], c["pid"], c["host"]) for c in merged["verdict"]["culprits"]]
    assert culprits == ([] if kind == "none" else [(2, job.ranks[2], os.uname().nodename)])
    assert [branch["ranks"] for branch in merged["tree"][0]["branches"]] == ["2", "0-1,3"]


def test_stripped_ranks_behind_shells(hangwatch, installation, sandbox):
    job = start_mpi(sandbox, "sh", "-c", '"$0" skip | cat', installation.stripped / "ranks")
    merged = dump_and_merge(hangwatch, job, {"0-1,3": "MPI_Allreduce"})
    assert {rank["rank"]: rank["pid"] for rank in merged["ranks"]} == job.ranks
    assert get_outcome(merged) == ("ranks-held-up", "blocked", [2])


@pytest.mark.once
def test_job_in_step_is_healthy_until_a_rank_is_stopped(hangwatch, installation, sandbox):
    job = start_mpi(sandbox, installation.programs / "ranks", "keep-step")
    assert dump_and_merge(hangwatch, job, {"0-3": "MPI_Allreduce"})["verdict"]["kind"] == "none"
    os.kill(job.ranks[1], signal.SIGSTOP)
    wait_for(lambda: state_of(job.ranks[1]) == "T", "the rank to stop")
    merged = dump_and_merge(hangwatch, job, {"0,2-3": "MPI_Allreduce"})
    assert get_outcome(merged) == ("ranks-held-up", "blocked", [1])


@pytest.mark.once
@pytest.mark.parametrize("yields", "01", ids=["spinning", "yielding"])
def test_moving_messages_tell_a_healthy_job_from_a_stuck_one(hangwatch, installation, yields):
    env = {"OMPI_MCA_mpi_yield_when_idle": yields}
    program = installation.programs / "ranks"
    healthy = start_mpi(hangwatch.sandbox, program, "relay", env=env)
    for _ in range(3):
        verdict = dump_and_merge(hangwatch, healthy)["verdict"]
        assert verdict["kind"] == "none", verdict
    for pid in healthy.ranks.values():
        os.kill(pid, signal.SIGKILL)
    stuck = start_mpi(hangwatch.sandbox, program, "all-receive", env=env)
    merged = dump_and_merge(hangwatch, stuck, {"0-3": "MPI_Recv"})
    assert get_outcome(merged) == ("ranks-all-waiting", "deadlock", [0, 1, 2, 3])


@pytest.mark.once
def test_ranks_that_wait_for_a_working_peer_are_left_alone(hangwatch, installation, sandbox):
    hangwatch.start_daemon("[thresholds]\nstall = 1s\n")
    job = start_mpi(sandbox, installation.programs / "ranks", "compute")
    hangwatch.text("watch", job.ranks[0])
    wait_for(lambda: f"pid {job.ranks[0]}: none" in hangwatch.log(), "a look")
    summary = hangwatch.json("dump", job.ranks[0], "-o", "rank.tar.zst")["verdict"]["summary"]
    assert "waits for other ranks" in summary
    hangwatch.assert_silent()
