"""`hangwatch run` stands in for its command, and speaks only when that hangs or fails."""

import json
import os
import pty
import signal
import sys

import pytest
from harness.sandbox import children_of, descendants_of, proc_text, state_of, wait_for


def test_passes_everything_through(hangwatch):
    script = 'read line; echo "$line $1 $(ls /proc/$$/fd | xargs)"; echo err >&2'
    plain = hangwatch.sandbox.run("sh", "-c", "ls /proc/$$/fd | xargs").stdout
    result = hangwatch.run("run", "sh", "-c", script, "sh", "--json", input="in\n")
    assert (result.returncode, result.stderr) == (0, "err\n")
    assert result.stdout.startswith("in --json 0 1 2") and len(result.stdout.split()) <= 4 + len(
        plain.split()
    )
    masks = ["grep", "^Sig[BI]", "/proc/self/status"]
    assert hangwatch.text("run", *masks) == hangwatch.sandbox.run(*masks).stdout


@pytest.mark.parametrize(
    "command, status, words",
    [
        (["sh", "-c", "exit 3"], 3, "exited with status 3"),
        (["sh", "-c", "kill -ABRT $$"], -signal.SIGABRT, "killed by SIGABRT"),
        (["no-such-program"], 127, "cannot run no-such-program"),
        (["/etc/passwd"], 126, "Permission denied"),
        ([], 2, "needs a command"),
    ],
)
def test_exits_as_the_command_did(hangwatch, command, status, words):
    result = hangwatch.run("run", "--", *command)
    assert result.returncode == status and words in result.stderr


def test_forwards_signals(hangwatch, sandbox):
    script = "trap 'exit 7' TERM; echo ready; while :; do sleep 0.05; done"
    runner = sandbox.start(hangwatch.cli, "run", "sh", "-c", script)
    wait_for(lambda: "ready" in runner.log.read_text(), "the command")
    runner.terminate()
    assert runner.wait(45) == 7


COUNT_SIGNALS = """import os, signal, sys
if sys.argv[1] == "own-group":
    os.setpgid(0, 0)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGUSR2])
print("ready", flush=True)
while signal.sigwait([signal.SIGUSR1, signal.SIGUSR2]) == signal.SIGUSR1:
    print("hit", flush=True)
"""


@pytest.mark.parametrize("group", ["same-group", "own-group"])
def test_a_signal_to_the_group_arrives_once(hangwatch, sandbox, group):
    command = [hangwatch.cli, "run", sys.executable, "-c", COUNT_SIGNALS, group]
    runner = sandbox.start(*command, start_new_session=True)
    wait_for(lambda: "ready" in runner.log.read_text(), "the command")
    # While run is stopped the command takes its own copy, so that a second cannot merge with it.
    runner.send_signal(signal.SIGSTOP)
    wait_for(lambda: state_of(runner.pid) == "T", "run to stop")
    os.killpg(runner.pid, signal.SIGUSR1)
    wait_for(lambda: group == "own-group" or "hit" in runner.log.read_text(), "the signal")
    runner.send_signal(signal.SIGCONT)
    runner.send_signal(signal.SIGUSR2)
    assert runner.wait(45) == 0 and runner.log.read_text().split() == ["ready", "hit"]


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["run", "group"])
def test_term_says_where_the_command_was(hangwatch, installation, sandbox, send):
    command = [hangwatch.cli, "run", installation.programs / "stacks", "nested"]
    env = {"HANGWATCH_DEBUG": "1", "G_MESSAGES_DEBUG": "all"}
    runner = sandbox.start(*command, start_new_session=True, env=env)
    wait_for(lambda: "reached" in runner.log.read_text(), "the command")
    pid = next(pid for pid in children_of(runner.pid) if proc_text(pid, "comm") == "stacks\n")
    wait_for(lambda: f"pid {pid}: none after" in runner.log.read_text(), "a look at it")
    send(runner.pid, signal.SIGTERM)
    assert runner.wait(45) == -signal.SIGTERM
    assert "inner_step" in runner.log.read_text().partition("got SIGTERM")[2]


def test_timeout_dumps_every_process_and_prints_one_report(hangwatch, installation):
    script = f"trap '' TERM; sleep 600 & {installation.programs}/healthy vector-loop; true"
    result = hangwatch.run("run", "--timeout", "1.5", "sh", "-c", script)
    assert result.returncode == 124 and "timed out after 1.5 s" in result.stderr
    assert result.stderr.startswith("healthy (pid ") and result.stderr.count("Bundle: ") == 1
    entries = hangwatch.json("list")
    assert sorted(entry["name"] for entry in entries) == ["healthy", "sh", "sleep"]
    assert all(entry["bundle"] in result.stderr for entry in entries)
    assert children_of(os.getpid()) == []


def test_timeout_sends_term_first_and_gives_json(hangwatch):
    script = "trap 'echo cleaned >&2; exit 0' TERM; sleep 600 & wait"
    result = hangwatch.run("run", "--timeout=500ms", "--json", "sh", "-c", script)
    report = json.loads(result.stdout)
    assert result.returncode == 124 and "cleaned" in result.stderr
    assert [process["name"] for process in report["timeout"]["processes"]] == ["sh", "sleep"]
    assert report["process"]["name"] == "sleep"


def test_timeout_that_is_not_reached_or_not_valid(hangwatch):
    result = hangwatch.run("run", "--timeout", "1h", "true")
    assert (result.returncode, result.stderr) == (0, "")
    result = hangwatch.run("run", "--timeout", "soon", "true")
    assert result.returncode == 2 and "--timeout: 'soon' is not a duration" in result.stderr


def test_the_terminal_reaches_the_command_once(hangwatch, sandbox):
    keyboard, terminal = pty.openpty()
    script = (
        "test -t 0 || exit; trap 'echo hit; hit=1' INT; echo ready;"
        'until [ "$hit" ]; do sleep 0.05; done; read x; echo got $x'
    )
    command = ["setsid", "--ctty", hangwatch.cli, "run", "sh", "-c", script]
    runner = sandbox.start(*command, stdin=terminal)
    wait_for(lambda: "ready" in runner.log.read_text(), "the command")
    os.write(keyboard, b"\x03")
    wait_for(lambda: "hit" in runner.log.read_text(), "the interrupt")
    os.write(keyboard, b"line\n")
    assert runner.wait(45) == 0 and runner.log.read_text().split() == [
        "ready",
        "hit",
        "got",
        "line",
    ]


def test_without_kill_the_command_lives_on(hangwatch, installation, sandbox):
    runner = sandbox.start(hangwatch.cli, "run", installation.programs / "processes", "relock")
    wait_for(lambda: "Bundle: " in runner.log.read_text(), "the report")
    (entry,) = hangwatch.json("list")
    assert entry["outcome"] == "ongoing" and entry["pid"] in descendants_of(runner.pid)
    os.kill(entry["pid"], signal.SIGKILL)
    assert runner.wait(45) == -signal.SIGKILL


def test_account_of_a_crash(hangwatch, installation):
    command = [installation.programs / "opencl", "failed-build"]
    text = hangwatch.run("run", *command).stderr
    for words in "SIGSEGV", "CL_BUILD_PROGRAM_FAILURE", "undeclared_name", "Children seen: opencl":
        assert words in text[text.index("hangwatch: ") :]
    output = hangwatch.run("run", "--json", *command).stdout
    account = json.loads(output[output.index("{") :])
    assert account["signal"] == "SIGSEGV" and account["thread_count"] > 1
    assert account["ledgers"][0]["api"]["recent_calls"][-1]["call"] == "clCreateKernel"
