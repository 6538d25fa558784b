"""Runs each command of tests/healthy under `hangwatch run --kill`, and fails if one is killed.

It needs Go, Rust, a JDK, Node.js, Perl, gdb, strace, openssl, xz and sqlite3.
"""

import argparse
import fnmatch
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.product import Hangwatch, Installation  # noqa: E402
from harness.sandbox import Sandbox  # noqa: E402
from healthy.commands import build_programs, list_commands  # noqa: E402

VERDICT_LINE = re.compile(r"^.* \(pid \d+\): ([a-z-]+, (?:proven|likely))$", re.MULTILINE)


def run_command(hangwatch: Hangwatch, name: str, command: list[str], user: int | None) -> tuple:
    """Returns the exit status, and the verdicts that were reported."""
    directory = hangwatch.sandbox.folder / name
    directory.mkdir()
    directory.chmod(0o777)
    env = {"PATH": os.environ["PATH"], "HANGWATCH_STORE": f"{directory}/.store"}
    process = hangwatch.sandbox.start(
        *(hangwatch.cli, "run", "--kill", "--timeout=120", "--", *command),
        **{"env": env, "cwd": directory, "user": user, "log": name, "start_new_session": True},
    )
    status, output = process.wait(), process.log.read_text(errors="replace")
    verdicts = VERDICT_LINE.findall(output)
    if status != 0 or verdicts:
        print(f"{name}: status {status}; reported: {'; '.join(verdicts) or 'nothing'}", flush=True)
    if status != 0:
        print(output, flush=True)
    return status, verdicts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build")
    parser.add_argument("--jobs", type=int, default=3, help="commands to run at a time")
    parser.add_argument("--only", default="*", metavar="GLOB")
    parser.add_argument("--user", type=int, help="a user id to run them as")
    arguments = parser.parse_args()
    with Installation(arguments.build) as installation, Sandbox() as sandbox:
        hangwatch = Hangwatch(installation, sandbox)
        programs = sandbox.folder / "programs"
        programs.mkdir()
        build_programs(programs)
        commands = list_commands(programs)
        with ThreadPoolExecutor(arguments.jobs) as pool:
            results = list(
                pool.map(
                    lambda name: run_command(hangwatch, name, commands[name], arguments.user),
                    fnmatch.filter(commands, arguments.only),
                )
            )
    failure_count = sum(status != 0 for status, _ in results)
    report_count = sum(bool(verdicts) for _, verdicts in results)
    print(f"{len(results)} commands: {failure_count} did not exit 0, {report_count} got a report")
    return int(failure_count > 0)


sys.exit(main())
