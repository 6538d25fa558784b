"""The recorded snapshots in tests/replay, and the data of the verdicts on them."""

import json
import subprocess

from .product import ROOT

REPLAY_DIRECTORY = ROOT / "tests/replay"
EXPECTED_PATH = REPLAY_DIRECTORY / "expected.json"
SUFFIX = ".snapshot.xz"
SUMMARY_DEFAULTS = {"timeout_class": "display-server", "grace_seconds": 0, "standstill": "none"}


def list_scenarios():
    paths = REPLAY_DIRECTORY.rglob("*" + SUFFIX)
    return sorted(str(path.relative_to(REPLAY_DIRECTORY)).removesuffix(SUFFIX) for path in paths)


def get_path(scenario):
    return REPLAY_DIRECTORY / (scenario + SUFFIX)


def load_expected():
    return json.loads(EXPECTED_PATH.read_text())


def replay(build_directory, path):
    command = [build_directory / "cli/hangwatch", "replay", "--json", path]
    return json.loads(subprocess.check_output(command))


def extract_verdict_data(build_directory, path, report):
    """What the verdict says, without its sentences, and when it would be saved or killed."""
    verdict = report["verdict"]
    data = {key: verdict[key] for key in ("rule", "kind", "certainty")}
    data["culprits"] = [culprit["tid"] for culprit in verdict["culprits"]]
    data["waits"] = [
        [wait["tid"], [end.get("tid", end["pid"]) for end in wait["on"]]]
        for wait in verdict["waits"]
    ]
    if verdict["kind"] not in ("none", "stopped"):
        program = build_directory / "tests/replay/summarize"
        summary = json.loads(subprocess.check_output([program], input=path.read_bytes()))
        data |= {key: summary.get(key, default) for key, default in SUMMARY_DEFAULTS.items()}
        data["filed_under"] = summary["filed_under"]
    return data


def make_semaphore_crowd(process_count, is_last_stopped=True):
    """The JSON of a snapshot in which every process waits on one shared semaphore."""
    pids = list(range(1000, 1000 + process_count))

    def make_process(pid):
        state = {"tid": pid, "name": "worker", "registers": {"abi": "x86-64"}}
        state["state"] = "T" if is_last_stopped and pid == pids[-1] else "S"
        peers = [peer for peer in pids if peer != pid]
        wait = {
            "kind": "condition",
            "timeout": "inf",
            "peers": peers,
            "object": {"is_shared": True},
        }
        thread = {"tid": pid, "inner_tid": pid, "first": state, "last": state, "wait": wait}
        traits = {"apis": [], "devices": []}
        return {
            "pid": pid,
            "stat": {"name": "worker"},
            "traits": traits,
            "seconds": 0.015,
            "threads": [thread],
        }

    snapshot = {key: [] for key in ("platforms", "files", "events", "stuck_reads", "gaps")}
    snapshot["processes"] = list(map(make_process, pids))
    snapshot["system"] = {"kernel": "6.1", "machine": "x86_64", "host": "host"}
    return json.dumps({"snapshot_format": 1, "snapshot": snapshot})
