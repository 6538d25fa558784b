#!/usr/bin/python3
"""Runs the Slurm recipe of docs/jobs.md on a real slurmctld with two slurmd nodes. Needs root.

usage: slurm.py BUILD
"""

import os
import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import cluster  # noqa: E402
from harness.product import ROOT, Hangwatch, Installation  # noqa: E402
from harness.ranks import await_ranks, mpi_env  # noqa: E402
from harness.sandbox import Sandbox, wait_for  # noqa: E402

CONFIG = """ClusterName=check
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge/socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
TmpFS={folder}/spool-%n
SlurmdLogFile={folder}/slurmd-%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=node1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=2
NodeName=node2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=2
PartitionName=all Nodes=node[1-2] Default=YES State=UP
"""


def start_munge(sandbox):
    folder = sandbox.folder / "munge"
    folder.mkdir()
    (folder / "key").write_bytes(os.urandom(128))
    (folder / "key").chmod(0o600)
    files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed", "log")]
    sandbox.start("munged", "--foreground", f"--socket={folder}/socket", *files)
    wait_for((folder / "socket").exists, "munged")


def start_slurm(sandbox):
    config = sandbox.folder / "slurm.conf"
    config.write_text(CONFIG.format(folder=sandbox.folder))
    sandbox.env["SLURM_CONF"] = str(config)
    sandbox.start("slurmctld", "-D")
    for node in "node1", "node2":
        (sandbox.folder / f"spool-{node}").mkdir()
        sandbox.start("slurmd", "-D", "-N", node)
    wait_for(lambda: sandbox.run("sinfo", "-hN", "-o%t").stdout == "idle\nidle\n", "idle nodes")


def submit(sandbox, program):
    # Shared memory cannot join two nodes.
    network = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "127.0.0.1/8"}
    command = ["sbatch", "--parsable", "-N2", "-n4", "-o", "job.log"]
    command += ["--wrap", f"srun --mpi=pmix {program} skip"]
    return sandbox.run(*command, env={**mpi_env(sandbox), **network}, check=True).stdout.strip()


def check(hangwatch, sandbox):
    start_munge(sandbox)
    start_slurm(sandbox)
    job = submit(sandbox, hangwatch.installation.programs / "ranks")
    pids = await_ranks(sandbox.folder / "job.log")
    recipe = re.search(r"```sh\n(nodes=.*?)```", (ROOT / "docs/jobs.md").read_text(), re.S)[1]
    env = {"job": job, "PATH": f"{hangwatch.cli.parent}:{sandbox.env['PATH']}"}
    result = sandbox.run("sh", "-exc", recipe, env=env)
    print(result.stderr + result.stdout)
    assert result.returncode == 0 and "3 of 4 ranks are in MPI_Allreduce" in result.stdout
    merged = hangwatch.json("merge", f"hang-{job}")
    assert {rank["rank"]: rank["pid"] for rank in merged["ranks"]} == pids
    assert [rank["host"] for rank in merged["ranks"]] == ["node1", "node1", "node2", "node2"]
    assert [(c["rank"], c["host"]) for c in merged["verdict"]["culprits"]] == [(2, "node2")]
    assert len(list(sandbox.folder.glob(f"hang-{job}/ranks-*"))) == 4


def main(build):
    cluster.install("iproute2")
    cluster.isolate("slurmctld", "slurmd", "slurm-client", "munge")
    with Installation(build) as installation, Sandbox() as sandbox:
        # munged refuses a folder that others can write in.
        sandbox.folder.chmod(0o755)
        try:
            check(Hangwatch(installation, sandbox), sandbox)
        except AssertionError:
            for log in sandbox.folder.glob("*.log"):
                print(f"{log.name}:\n{log.read_text()[-1000:]}", file=sys.stderr)
            raise
    print("passed")


if __name__ == "__main__":
    main(*sys.argv[1:])
