#!/usr/bin/python3
"""Times `replay` on processes that all wait on one semaphore, and on every recorded snapshot.

usage: diagnosis.py BUILD
"""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import replays, timing  # noqa: E402
from harness.sandbox import Sandbox  # noqa: E402

MAX_CROWD_MILLISECONDS, MAX_REPLAY_SECONDS = 1000, 10


def main(build: str) -> None:
    build_directory = Path(build).resolve()
    with Sandbox() as sandbox:
        for process_count in 10, 100, 1000:
            for is_last_stopped in True, False:
                path = sandbox.folder / "crowd"
                path.write_text(replays.make_semaphore_crowd(process_count, is_last_stopped))
                rule = replays.replay(build_directory, path)["verdict"]["rule"]
                milliseconds = timing.milliseconds(
                    sandbox, build_directory / "cli/hangwatch", "replay", path
                )
                print(f"{process_count:5} processes, {rule:16} {milliseconds:5.0f} ms")
                assert milliseconds < MAX_CROWD_MILLISECONDS
    start, scenarios = time.perf_counter(), replays.list_scenarios()
    for scenario in scenarios:
        replays.replay(build_directory, replays.get_path(scenario))
    seconds = time.perf_counter() - start
    print(f"{len(scenarios):5} recorded snapshots {seconds:.1f} s")
    assert seconds < MAX_REPLAY_SECONDS


if __name__ == "__main__":
    main(*sys.argv[1:])
