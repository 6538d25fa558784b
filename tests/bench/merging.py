#!/usr/bin/python3
"""Times `merge` on copies of a real bundle of 100 threads, each given a rank of its own.

usage: merging.py BUILD
"""

import json
import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness.product import Hangwatch, Installation  # noqa: E402
from harness.ranks import blamed, frame, write_bundle  # noqa: E402
from harness.sandbox import Sandbox  # noqa: E402
from harness.programs import Program  # noqa: E402

RANKS, ODD_RANK = 10_000, 17
MOST_SECONDS, MOST_MEGABYTES = 20, 500


def generate(hangwatch, sandbox):
    """Into four folders, so that a part of the job can be merged too."""
    program = hangwatch.installation.programs / "many-threads"
    report = hangwatch.json("dump", Program(sandbox, program, "asleep", 100).reach().pid)
    text = hangwatch.member(report, "report.txt")
    report["process"].update(pid="@", job={"launcher": "pmi", "rank": "@", "world_size": RANKS})
    odd = json.dumps(report, separators=",:")
    report["threads"][0]["frames"].insert(0, frame("MPI_Barrier", "libmpi.so.40"))
    usual = json.dumps(report, separators=",:")
    print(f"{len(report['threads'])} threads and {len(usual) // 1000} kB of JSON in each bundle")
    folders = [sandbox.folder / f"part-{index}" for index in range(4)]
    for rank in range(RANKS):
        folder = folders[rank * len(folders) // RANKS]
        folder.mkdir(exist_ok=True)
        own = (odd if rank == ODD_RANK else usual).replace('"@"', str(rank), 2)
        write_bundle(folder / f"{rank}.tar.zst", {"report.txt": text, "report.json": own})
    return folders


def measure(hangwatch, sandbox, folders):
    start = time.perf_counter()
    merge = sandbox.start(hangwatch.cli, "merge", "--json", *folders)
    usage = os.wait4(merge.pid, 0)[2]
    seconds, megabytes = time.perf_counter() - start, usage.ru_maxrss / 1000
    merged = json.loads(merge.log.read_text())
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{len(merged['ranks']):6} bundles {seconds:5.1f} s {cpu:5.1f} CPU s {megabytes:4.0f} MB")
    assert blamed(merged) == [ODD_RANK] and seconds < MOST_SECONDS and megabytes < MOST_MEGABYTES


def main(build):
    with Installation(build) as installation, Sandbox() as sandbox:
        hangwatch = Hangwatch(installation, sandbox)
        folders = generate(hangwatch, sandbox)
        for count in 1, 2, 4:
            measure(hangwatch, sandbox, folders[:count])


if __name__ == "__main__":
    main(*sys.argv[1:])
