#!/usr/bin/python3
"""Has one rank of Debian's PyTorch skip a collective on gloo, and merges the job. Needs root.

usage: pytorch.py BUILD [sleep|barrier|compute|spawn]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import cluster  # noqa: E402
from harness.product import Hangwatch, Installation  # noqa: E402
from harness.ranks import await_ranks, blamed  # noqa: E402
from harness.sandbox import Sandbox  # noqa: E402

TRAINER = """import os, sys, time, torch, torch.distributed as dist

def compute():
    weights = torch.rand(200, 200)
    while True:
        weights = torch.tanh(weights @ torch.rand(200, 200))

dist.init_process_group("gloo")
loader = iter(torch.utils.data.DataLoader(range(100), num_workers=1))
dist.barrier()
os.write(1, f"reached {dist.get_rank()} {os.getpid()}\\n".encode())
if dist.get_rank() != 2:
    dist.all_reduce(torch.ones(4))
elif sys.argv[1] == "compute":
    compute()
elif sys.argv[1] == "barrier":
    dist.barrier()
else:
    time.sleep(3600)
"""
SPAWNER = """import os, torch.multiprocessing

def work(rank):
    os.environ.update(RANK=str(rank), WORLD_SIZE="4", MASTER_ADDR="127.0.0.1", MASTER_PORT="29500")
    import train

if __name__ == "__main__":
    torch.multiprocessing.spawn(work, nprocs=4)
"""
ANSWERS = {
    "spawn": ("blocked", [2]),
    "sleep": ("blocked", [2]),
    "barrier": ("deadlock", [2]),
    "compute": ("none", []),
}


def check(hangwatch, sandbox, part):
    (sandbox.folder / "train.py").write_text(TRAINER)
    # PyTorch 1.13 cannot parse its own default for these two under Python 3.11.
    options = ["--nproc_per_node=4", "--redirects=2", "--tee=2"]
    (sandbox.folder / "spawn.py").write_text(SPAWNER)
    command = (
        [sys.executable, "spawn.py"] if part == "spawn" else ["torchrun", *options, "train.py"]
    )
    job = sandbox.start(*command, part, env={"GLOO_SOCKET_IFNAME": "lo"})
    pids = await_ranks(job.log)
    hangwatch.text("dump", "--tree", job.pid, "--output", "job")
    print(hangwatch.text("merge", "job"))
    merged = hangwatch.json("merge", "job")
    assert {rank["rank"]: rank["pid"] for rank in merged["ranks"]} == pids
    assert merged["verdict"]["summary"].startswith("3 of 4 ranks are in ")
    assert (merged["verdict"]["kind"], blamed(merged)) == ANSWERS[part]


def main(build, *parts):
    cluster.install("iproute2", "python3-torch")
    cluster.isolate()
    with Installation(build) as installation:
        for part in parts or ANSWERS:
            with Sandbox() as sandbox:
                check(Hangwatch(installation, sandbox), sandbox, part)
    print("passed")


if __name__ == "__main__":
    main(*sys.argv[1:])
