#!/usr/bin/python3
"""Times every verb on large and real inputs: as root, through the daemon, and unprivileged.

usage: wide.py BUILD [CASE...]
"""

import importlib.util
import shutil
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import applications, displays  # noqa: E402
from harness.product import Hangwatch, Installation  # noqa: E402
from harness.sandbox import NOBODY, Sandbox, descendants_of, proc_text, wait_for  # noqa: E402
from harness.timing import cpu_share, milliseconds  # noqa: E402
from harness.programs import Program  # noqa: E402

TRAINER = """import threading, time, torch
torch.rand(500, 500) @ torch.rand(500, 500)
for _ in range(8): threading.Thread(target=time.sleep, args=[9999]).start()
print("ready", flush=True)
time.sleep(9999)
"""
HEAVY_UNIT = """#include <bits/stdc++.h>
[[gnu::used]] static bool match(std::map<std::string, std::regex> &all, const std::string &text)
{ return std::regex_search(text, all[text] = std::regex(text)); }
"""
MAIN_UNIT = """#include <bits/stdc++.h>
int main() { std::puts("ready"); std::fflush(stdout); std::promise<int> p; p.get_future().get(); }
"""


def start_ready(sandbox, *command, user):
    process = sandbox.start(*command, user=user)
    wait_for(lambda: "ready" in process.log.read_text(), command[0])
    return process.pid


def sleepers(hangwatch, user, count=10):
    program = hangwatch.installation.programs / "many-threads"
    return Program(hangwatch.sandbox, program, "asleep", count, gpu=True, user=user).reach().pid


def threads(hangwatch, user):
    return sleepers(hangwatch, user, 10000)


def chromium(hangwatch, user):
    server = displays.start_xvfb(hangwatch.sandbox)
    browser = applications.start_chromium(hangwatch.sandbox, server, user)

    def gpu_processes():
        assert browser.poll() is None, browser.log.read_text()
        family = descendants_of(browser.pid)
        return [pid for pid in family if "gpu-process" in proc_text(pid, "cmdline")]

    time.sleep(5)
    return wait_for(gpu_processes, "the GPU process")[0]


def pytorch(hangwatch, user):
    if importlib.util.find_spec("torch"):
        return start_ready(hangwatch.sandbox, sys.executable, "-c", TRAINER, user=user)


def debug_info(hangwatch, user):
    """One unit, linked 400 times, gives about 500 MB of DWARF."""
    sandbox = hangwatch.sandbox
    for name, text in ("heavy", HEAVY_UNIT), ("main", MAIN_UNIT):
        sandbox.run("g++", "-g", "-O1", "-c", "-xc++", "-", "-o", name, input=text, check=True)
    sandbox.run("g++", *["heavy"] * 400, "main", "-o", "large", check=True, timeout=300)
    return start_ready(sandbox, "./large", user=user)


def processes(hangwatch, user):
    script = "for i in $(seq 2000); do sleep 999 & done; echo ready; wait"
    start_ready(hangwatch.sandbox, "sh", "-c", script, user=user)
    return sleepers(hangwatch, user)


def storm(hangwatch, user):
    hangwatch.sandbox.start("sh", "-c", "while /bin/true; do :; done", user=user)
    return sleepers(hangwatch, user)


def bundles(hangwatch, user):
    pid = sleepers(hangwatch, user)
    bundle = Path(hangwatch.json("dump", sleepers(hangwatch, user), user=user)["bundle"])
    # Fewer than 1,000, so that the dumps which are timed stay within the quota.
    for number in range(900):
        copy = shutil.copy(bundle, bundle.with_name(f"copy-{number + 1}-20270101T000000Z.tar.zst"))
        shutil.chown(copy, user or 0)
    return pid


CASES = [threads, chromium, pytorch, debug_info, processes, storm, bundles]
MODES = {"root": (None, False), "daemon": (NOBODY, True), "user": (NOBODY, False)}
VERBS = ["stack PID", "dump PID", "dump PID --json", "show", "status", "list"]


def measure(installation, case, mode):
    user, has_daemon = MODES[mode]
    with Sandbox() as sandbox:
        hangwatch = Hangwatch(installation, sandbox)
        sandbox.store.mkdir()
        sandbox.store.chmod(0o777)
        pid = case(hangwatch, user)
        if not pid:
            return
        notes = ""
        if has_daemon:
            daemon = hangwatch.start_daemon()
            time.sleep(3)
            notes = f"   the daemon: {cpu_share(daemon.pid, 10):.2%} of a core"
        commands = [[hangwatch.cli, *verb.replace("PID", str(pid)).split()] for verb in VERBS]
        times = [milliseconds(sandbox, *command, user=user, runs=5) for command in commands]
        print(f"{case.__name__:11}{mode:7}", *(f"{ms:11.0f}" for ms in times), notes, flush=True)


def main(build, *names):
    print(f"{'milliseconds':18}", *(f"{verb.replace(' PID', ''):>11}" for verb in VERBS))
    with Installation(build) as installation:
        for case in CASES:
            for mode in MODES if case.__name__ in names or not names else ():
                measure(installation, case, mode)


if __name__ == "__main__":
    main(*sys.argv[1:])
