"""The commands, without a daemon."""

import json
import os
import shutil
import stat

import pytest
from harness.product import ROOT
from harness.sandbox import NOBODY, wait_for
from harness.programs import Program


def assert_one_line(result, status, *words):
    assert (result.returncode, result.stdout) == (status, "")
    assert len(result.stderr.splitlines()) == 1 and all(word in result.stderr for word in words)


@pytest.mark.parametrize("verb", ["dump", "stack", "status", "watch"])
def test_missing_target(hangwatch, verb):
    assert_one_line(hangwatch.run(verb, 4194305), 1, "no process has pid 4194305")
    assert_one_line(hangwatch.run(verb, "no-such-program"), 1, "no process is named")


@pytest.mark.parametrize(
    "arguments", [["dump"], ["frobnicate"], ["list", "x"], ["dump", "1", "2"], ["show", "--jsno"]]
)
def test_misuse(hangwatch, arguments):
    assert_one_line(hangwatch.run(*arguments), 2, "--help")


def test_target_by_name(hangwatch, installation, sandbox):
    name = f"{sandbox.folder.name}-viewer"
    program = shutil.copy(installation.programs / "clients", sandbox.folder / name)
    first = Program(sandbox, program, "idle")
    assert hangwatch.json("stack", name)["process"]["pid"] == first.pid
    second = Program(sandbox, program, "idle")
    assert_one_line(hangwatch.run("dump", name), 1, str(first.pid), str(second.pid))


@pytest.mark.root
def test_no_permission(hangwatch, test_program):
    result = hangwatch.run("dump", test_program("clients", "idle").pid, user=NOBODY)
    assert_one_line(result, 1, "no permission", "sudo")


def test_watch_needs_the_daemon(hangwatch, test_program):
    assert_one_line(hangwatch.run("watch", test_program("clients", "idle").pid), 1, "not running")


def test_dump_list_show(hangwatch, test_program):
    assert hangwatch.json("list") == []
    assert_one_line(hangwatch.run("show"), 1, "no bundles")
    older, newer = test_program("clients", "idle"), test_program("processes", "relock").reach()
    first = hangwatch.json("dump", older.pid)
    text = hangwatch.text("dump", newer.pid)
    assert text.startswith(f"processes (pid {newer.pid}): deadlock, proven\n")
    assert hangwatch.text("show") == hangwatch.text("show", "processes") == text
    assert hangwatch.json("show", older.pid) == hangwatch.json("show", first["bundle"]) == first
    older.process.kill()
    older.process.wait()
    listed = [(e["pid"], e["name"], e["kind"], e["outcome"]) for e in hangwatch.json("list")]
    assert listed == [
        (older.pid, "clients", "none", "exited"),
        (newer.pid, "processes", "deadlock", "ongoing"),
    ]


def test_bundle_is_private_and_tar_reads_it(hangwatch, installation, sandbox, test_program):
    tool = str(installation.programs / "libprofiler.so")
    target = test_program(
        "clients", "idle", "--password=hunter2", gpu=True, env={"LD_PRELOAD": tool}
    )
    hangwatch.text("dump", target.pid, "--output", "out.tar.zst")
    assert stat.S_IMODE((sandbox.folder / "out.tar.zst").stat().st_mode) == 0o600
    assert not hangwatch.bundles()
    unpacked = sandbox.folder / "unpacked"
    unpacked.mkdir()
    sandbox.run("tar", "-C", unpacked, "-xf", "out.tar.zst", check=True)
    files = {
        str(path.relative_to(unpacked)): path.read_text()
        for path in unpacked.rglob("*")
        if path.is_file()
    }
    report = json.loads(files["report.json"])
    assert hangwatch.text("show", "out.tar.zst").startswith(files["report.txt"])
    assert "libpocl" in files[f"proc/{target.pid}/maps"]
    assert "0 pipe:" in files[f"proc/{target.pid}/descriptors"]
    assert report["process"]["preloads"] == [tool] and report["gpu"]["apis"] == ["OpenCL"]
    assert report["process"]["parents"][0]["pid"] == os.getpid()
    assert report["system"]["kernel"] == os.uname().release
    assert not any("hunter2" in text for text in files.values())


def test_dump_of_a_child_does_not_blame_the_shell_that_asked(hangwatch, installation, sandbox):
    script = """</dev/null >log 2>&1 "$0" relock &
        until grep -q reached log; do :; done
        "$1" dump --json $!; true"""
    result = sandbox.run("sh", "-c", script, installation.programs / "processes", hangwatch.cli)
    assert json.loads(result.stdout)["verdict"]["waiters"] == []


@pytest.mark.parametrize("keep", [0, 10, 0.5])
def test_damaged_bundle(hangwatch, sandbox, test_program, keep):
    hangwatch.text("dump", test_program("clients", "idle").pid)
    whole = hangwatch.bundles()[0].read_bytes()
    (sandbox.folder / "cut.tar.zst").write_bytes(whole[: keep if keep != 0.5 else len(whole) // 2])
    assert_one_line(
        hangwatch.run("show", "cut.tar.zst"), 1, "cut.tar.zst", "not a hangwatch bundle"
    )


def test_report_is_printed_when_it_cannot_be_saved(hangwatch, test_program):
    result = hangwatch.run(
        "dump", test_program("clients", "idle").pid, "--output", "missing/out.tar.zst"
    )
    assert result.returncode == 1 and "Thread" in result.stdout and "missing" in result.stderr


@pytest.mark.root
def test_status_without_a_daemon(hangwatch, installation, sandbox):
    """In a pid namespace, so that it sees only what the test starts."""
    script = """sleep 600 | "$0" --gpu idle >log &
        until grep -q ready log; do sleep 0.05; done
        "$1" status --json >status.new; mv status.new status"""
    namespace = ["unshare", "--pid", "--fork", "--mount-proc"]
    sandbox.start(*namespace, "sh", "-c", script, installation.programs / "clients", hangwatch.cli)
    wait_for((sandbox.folder / "status").exists, "the status")
    status = json.loads((sandbox.folder / "status").read_text())
    assert not status["daemon"]
    assert [(c["name"], c["apis"]) for c in status["clients"]] == [("clients", ["OpenCL"])]


def test_a_bundle_of_format_1_opens_whole(hangwatch):
    path = ROOT / "tests/fixtures/format-1.tar.zst"
    report = hangwatch.json("show", path)
    saved = json.loads(hangwatch.member(report, "report.json"))
    assert {key: report[key] for key in saved} == saved
    assert "waits for mutex texture_lock" in hangwatch.text("show", path)
