"""Adds recorded snapshots to tests/replay, or accepts the present verdicts on those that it has."""

import argparse
import json
import lzma
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import replays  # noqa: E402

# What names the machine or the test run, and bears on no verdict.
PATH_REPLACEMENTS = {
    r"/opt/\w+": "/opt/software",
    r"/(root|home/\w+)(?=/)": "/home/user",
    r"/tmp/hangwatch-installed-\w+": "/opt/tests",
    r"/[\w/.+ -]*/build/(plain|sanitized)": "/src/build",
    r"/[\w/.+ -]*(?=/tests/(programs|gpu|e2e|harness)/)": "/src",
    r"/[\w/.+-]*(?=/build/)": "/src",
    r"/tmp/[\w.-]+": "/tmp/test",
}


def anonymize(document: dict[str, Any]) -> str:
    snapshot = document["snapshot"]
    snapshot["system"]["host"] = "host"
    snapshot["platforms"] = []
    for process in snapshot["processes"]:
        for key in "environment", "parents", "job", "user":
            process.pop(key, None)
        process["status"] = "".join(re.findall(r"^[UG]id:.*\n", process.get("status", ""), re.M))
    text = json.dumps(document, separators=(",", ":"))
    for pattern, replacement in PATH_REPLACEMENTS.items():
        text = re.sub(pattern, replacement, text)
    return text


def add_snapshot(build_directory: Path, source: Path, scenario: str) -> None:
    """Fails unless it replays to the verdict of the dump that was made with it."""
    dump = source.with_suffix(".dump.tar.zst")
    live = json.loads(subprocess.check_output(["tar", "-xOf", dump, "report.json"]))["verdict"]
    replayed = replays.replay(build_directory, source)["verdict"]
    if differences := {
        key: (live[key], replayed[key]) for key in live if live[key] != replayed[key]
    }:
        sys.exit(f"{source} does not replay to its dump's verdict: {differences}")
    document = json.loads(subprocess.check_output(["zstd", "-dc", source]))
    path = replays.get_path(scenario)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lzma.compress(anonymize(document).encode()))
    if replays.replay(build_directory, path)["verdict"]["rule"] != replayed["rule"]:
        sys.exit(f"anonymizing {source} changed its verdict")


def write_expected(build_directory: Path) -> None:
    lines = []
    for scenario in replays.list_scenarios():
        path = replays.get_path(scenario)
        data = replays.extract_verdict_data(
            build_directory, path, replays.replay(build_directory, path)
        )
        lines.append(f"{json.dumps(scenario)}: {json.dumps(data)}")
    replays.EXPECTED_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build_directory", type=Path)
    parser.add_argument(
        "recordings",
        type=Path,
        nargs="?",
        help="a directory from pytest's --record or tests/gpu/run",
    )
    arguments = parser.parse_args()
    for source in sorted(arguments.recordings.rglob("*.snapshot")) if arguments.recordings else []:
        scenario = str(source.relative_to(arguments.recordings).with_suffix(""))
        add_snapshot(arguments.build_directory, source, scenario)
    write_expected(arguments.build_directory)


main()
