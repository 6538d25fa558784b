"""After the hang: missing names, core files, and what the config has the daemon do."""

import contextlib
import os
import re
import shutil
import socket
from pathlib import Path
from urllib.request import urlopen

import pytest
from harness import displays
from harness.product import functions, prose
from harness.sandbox import NOBODY, proc_text, state_of, threads_of, wait_for
from harness.programs import Program


def places(report):
    """Without addresses, which differ from run to run."""
    frames = report["threads"][0]["frames"]
    return [(f["function"], f["file"], f["line"], f.get("inlined")) for f in frames]


def dump_asleep(hangwatch, program, scenario):
    target = Program(hangwatch.sandbox, program, scenario).reach()
    wait_for(lambda: state_of(target.pid) == "S", "it to sleep")
    return hangwatch.json("dump", target.pid)


def start_debuginfod(sandbox, *programs):
    (sandbox.folder / "served").mkdir()
    for program in programs:
        shutil.copy(program, sandbox.folder / "served")
    with socket.socket() as probe:
        probe.bind(("", 0))
        port = probe.getsockname()[1]
    server = sandbox.start("debuginfod", "-vv", "-d", ":memory:", "-p", port, "-F", "served")
    server.env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{port}"}

    def metrics():
        with contextlib.suppress(OSError), urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
            return answer.read().decode()

    scanned = f'thread_work_total{{role="scan"}} {len(programs)}\n'
    wait_for(lambda: scanned in (metrics() or ""), "its index")
    return server


def test_names_from_debuginfod(hangwatch, installation, sandbox):
    server = start_debuginfod(
        sandbox, *(installation.programs / n for n in ("stacks", "processes"))
    )
    for scenario in "nested", "signal-handler":
        whole = dump_asleep(hangwatch, installation.programs / "stacks", scenario)
        bare = dump_asleep(hangwatch, installation.stripped / "stacks", scenario)
        assert "main" not in functions(bare["threads"][0])
        assert places(hangwatch.json("show", "--symbolize", env=server.env)) == places(whole)
    assert re.search(
        r"processes\+0x",
        prose(dump_asleep(hangwatch, installation.stripped / "processes", "relock")),
    )
    requests = server.log.read_text().count("GET /buildid")
    for verb in ["show"], ["show", "--markdown"], ["dump", bare["process"]["pid"], "-o", "x"]:
        hangwatch.text(*verb, env=server.env)
    assert server.log.read_text().count("GET /buildid") == requests == 1
    assert "(processes)" in prose(hangwatch.json("show", "--symbolize", env=server.env))


@pytest.mark.root
def test_names_from_a_debug_package_installed_since(hangwatch, installation, sandbox):
    bare = dump_asleep(hangwatch, installation.stripped / "stacks", "nested")
    result = hangwatch.run("show", "--symbolize")
    assert (
        result.returncode == 0
        and "no names for stacks" in result.stderr
        and "DEBUGINFOD_URLS" in result.stderr
    )
    build_id = next(f["build_id"] for f in bare["threads"][0]["frames"] if f["module"] == "stacks")
    path = sandbox.folder / f"ids/{build_id[:2]}/{build_id[2:]}.debug"
    path.parent.mkdir(parents=True)
    sandbox.run("objcopy", "--only-keep-debug", installation.programs / "stacks", path, check=True)
    script = 'mount --bind ids /usr/lib/debug/.build-id && exec "$0" show --symbolize'
    text = sandbox.run("unshare", "--mount", "sh", "-c", script, hangwatch.cli, check=True).stdout
    assert re.search(r"inlined_step \(inlined\) +stacks +stacks.c:\d+", text)


@pytest.mark.parametrize("user", [None, pytest.param(NOBODY, marks=pytest.mark.root)])
def test_gdb_opens_the_core(hangwatch, installation, sandbox, test_program, user):
    def in_gdb(target, program, *commands):
        (sandbox.folder / "out.tar.zst").unlink(missing_ok=True)
        result = hangwatch.run("dump", target.pid, "--core", "-o", "out.tar.zst", user=user)
        assert (
            result.returncode == 0
            and "raw memory" in result.stderr
            and "raw memory" in result.stdout
        )
        sandbox.run("tar", "-xf", "out.tar.zst", "core", check=True)
        options = [f"--eval-command={command}" for command in commands]
        return sandbox.run(
            "gdb", "-nx", "-batch", *options, installation.programs / program, "core"
        ).stdout

    hung = test_program("locks", "mutex-order", gpu=True, user=user).reach()
    text = in_gdb(hung, "locks", "thread apply all bt", "print scene_lock.__data.__owner")
    assert text.count(" lock_in_order ") == 2 and " main " in text
    assert set(map(int, re.findall(r"LWP (\d+)", text))) == set(threads_of(hung.pid))
    assert (hung.pid, int(text.split()[-1])) in hung.culprits
    assert hangwatch.json("show", "out.tar.zst")["core"] == "core"
    busy = test_program("stacks", "computing", user=user).reach()
    assert re.search(r"hot_loop.*compute.*main", in_gdb(busy, "stacks", "bt"), re.S)
    assert state_of(busy.pid) == "R"


def test_a_core_costs_the_process_no_memory(hangwatch, sandbox):
    code = (
        "import mmap,time; m = [mmap.mmap(-1, 1 << 28, f) for f in (1, 2)]; "
        "m[0][0] = m[1][0] = 1; print('ready', flush=True); time.sleep(999)"
    )
    target = Program(sandbox, "-c", code, wrapper=["/usr/bin/python3"])
    wait_for(lambda: state_of(target.pid) == "S", "it to sleep")

    def used():
        return re.findall(r"(?:VmPTE|RssAnon|RssShmem).*", proc_text(target.pid, "status"))

    before = used()
    hangwatch.text("dump", target.pid, "--core")
    assert used() == before


def test_the_report_outlives_a_core_that_cannot_be_written(hangwatch, sandbox, test_program):
    target = test_program("clients", "idle", gpu=True)
    result = sandbox.run("prlimit", "--fsize=100000", hangwatch.cli, "dump", target.pid, "--core")
    assert result.returncode == 1 and "no core file" in result.stderr and "Thread" in result.stdout
    assert "core" not in hangwatch.json("show")


def test_the_command_is_told_and_only_the_named_program_is_killed(
    hangwatch, installation, sandbox, test_program
):
    script = sandbox.folder / "on hang.sh"
    script.write_text(
        'printenv | grep ^HANGWATCH_ >"$1/told-$HANGWATCH_PID.new"; '
        'cd "$1"; mv told-$HANGWATCH_PID.new told-$HANGWATCH_PID'
    )
    name = "$(touch x);'\""
    doomed = Program(
        sandbox,
        shutil.copy(installation.programs / "processes", sandbox.folder / name),
        "relock",
        gpu=True,
    )
    spared = test_program("locks", "mutex-order", gpu=True)
    hangwatch.start_daemon(
        f"[incident]\ncommand = sh '{script}' {sandbox.folder}\n[program {name}]\nkill = yes\n"
    )
    for one in doomed.reach(), spared.reach():
        report = hangwatch.await_report(one.pid)
        told = sandbox.folder / f"told-{one.pid}"
        wait_for(told.exists, "the command")
        told = dict(line.split("=", 1) for line in told.read_text().splitlines())
        assert [
            told[f"HANGWATCH_{key}"] for key in ("NAME", "KIND", "BUNDLE", "SUMMARY", "UID")
        ] == [
            report["process"]["name"],
            "deadlock",
            report["bundle"],
            report["verdict"]["summary"],
            str(os.geteuid()),
        ]
    assert doomed.process.wait(30) == -9 and spared.process.poll() is None
    assert not (sandbox.folder / "x").exists()


def test_killing_cannot_be_asked_for_every_program(hangwatch, sandbox):
    (sandbox.folder / "bad.conf").write_text("[thresholds]\nkill = yes\n")
    result = sandbox.run(hangwatch.daemon_program, "--config=bad.conf", f"--under={os.getpid()}")
    assert result.returncode == 1 and "[program NAME]" in result.stderr


@pytest.mark.root
@pytest.mark.once
def test_the_example_raises_a_desktop_notification(hangwatch, installation, sandbox, test_program):
    home = sandbox.folder / f"users/{NOBODY}"
    home.mkdir(parents=True)
    os.chown(home, NOBODY, NOBODY)
    address = f"unix:path={home}/bus"
    env = {"DBUS_SESSION_BUS_ADDRESS": address, **displays.start_xvfb(sandbox).env, "G_DEBUG": ""}
    sandbox.start("dbus-daemon", "--session", "--nofork", f"--address={address}", user=NOBODY)
    wait_for((home / "bus").exists, "the user's bus")
    dunst = sandbox.start("stdbuf", "-oL", "dunst", "--print", env=env, user=NOBODY)
    wait_for(
        lambda: sandbox.run("dunstctl", "count", env=env, user=NOBODY).returncode == 0, "dunst"
    )
    script = 'mount -t tmpfs none /run && ln -s "$PWD/users" /run/user && exec "$@"'
    command = Path(installation.prefix, "libexec/hangwatch/notify-desktop")
    hangwatch.start_daemon(
        f"[incident]\ncommand = {command}\n",
        wrapper=["unshare", "--mount", "sh", "-c", script, "-"],
    )
    hung = test_program("locks", "mutex-order", gpu=True, user=NOBODY).reach()
    wait_for(lambda: f"hangwatch show {hung.pid}" in dunst.log.read_text(), "the notification")
    assert "locks has hung" in dunst.log.read_text()
