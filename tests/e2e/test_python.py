"""Python frames among the native ones, and the hangs that are particular to Python."""

import json
import shutil

import pytest
from harness import pythons
from harness.product import culprits, functions, prose, thread_of
from harness.sandbox import children_of, state_of, wait_for
from harness.programs import Program

VERSIONS = ["system", "3.10", "3.12", "3.13", "3.14"]


def interpreter(version):
    path = (
        pythons.SYSTEM
        if version == "system"
        else pythons.conda_program("python", f"python={version}")
    )
    return path or pytest.skip(f"Python {version} cannot be installed without micromamba")


@pytest.fixture
def script(installation, sandbox):
    def start(scenario, *arguments, python=pythons.SYSTEM, wrapper=()):
        if scenario in ("assorted", "gil-and-mutex"):
            arguments = [installation.programs / "libextension.so"]
        return Program(sandbox, pythons.SCRIPTS, scenario, *arguments, wrapper=[*wrapper, python])

    return start


def python_frames(thread):
    return [[f["function"], f["file"], f["line"]] for f in thread["frames"] if f.get("python")]


def check_assorted(hangwatch, pid):
    report = hangwatch.json("stack", pid)
    expected = json.loads((hangwatch.sandbox.folder / "stacks.json").read_text())
    assert [python_frames(thread) for thread in report["threads"][1:]] == list(expected.values())
    names = functions(report["threads"][-1])
    assert names.index("park") < names.index("with_cache_locked") < names.index("through_c")
    text = hangwatch.text("stack", pid)
    assert "générer" in text and "_PyEval" not in text
    return report


@pytest.mark.sanitized
@pytest.mark.parametrize("version", VERSIONS)
def test_frames_are_pythons_own(hangwatch, script, version):
    report = check_assorted(hangwatch, script("assorted", python=interpreter(version)).reach().pid)
    assert "_PyEval_EvalFrameDefault" in functions(report["threads"][0])


@pytest.mark.once
@pytest.mark.parametrize("version", VERSIONS)
def test_frames_agree_with_py_spy(hangwatch, sandbox, script, version):
    spy = pythons.conda_program("py-spy", "py-spy") or pytest.skip("py-spy cannot be installed")
    parked = script("assorted", python=interpreter(version)).reach()
    wait_for(lambda: state_of(parked.pid) == "S", "it to rest")
    ours = hangwatch.json("stack", parked.pid)
    for theirs in json.loads(
        sandbox.run(spy, "dump", "--json", "--pid", parked.pid, check=True).stdout
    ):
        frames = [[frame["name"], frame["filename"], frame["line"]] for frame in theirs["frames"]]
        assert frames in [python_frames(thread) for thread in ours["threads"]]


def test_shared_interpreter_in_another_program(hangwatch, sandbox, script):
    source = (
        "int Py_BytesMain(int, char **); int main(int c, char **v) { return Py_BytesMain(c, v); }"
    )
    sandbox.run("cc", "-xc", "-", "-o", "host", "-l:libpython3.11.so.1.0", input=source, check=True)
    check_assorted(hangwatch, script("assorted", python=sandbox.folder / "host").reach().pid)


@pytest.mark.root
def test_virtual_environment_in_a_container(hangwatch, sandbox, script):
    sandbox.run(pythons.SYSTEM, "-m", "venv", "--without-pip", "--copies", "venv", check=True)
    wrapper = ["unshare", "--pid", "--fork", "--mount-proc"]
    outer = script("assorted", python=sandbox.folder / "venv/bin/python", wrapper=wrapper).reach()
    check_assorted(hangwatch, children_of(outer.pid)[0])


def test_unknown_version_gives_native_frames_and_a_gap(hangwatch, script):
    report = hangwatch.json("stack", script("assorted", python=interpreter("3.9")).reach().pid)
    assert [gap["what"] for gap in report["gaps"]] == ["Python frames"]
    assert not any(python_frames(thread) for thread in report["threads"])
    assert "with_cache_locked" in functions(report["threads"][-1])


def test_not_python_despite_its_name(hangwatch, installation, sandbox):
    program = shutil.copy(installation.programs / "stacks", sandbox.folder / "python3")
    report = hangwatch.json("stack", Program(sandbox, program, "nested").reach().pid)
    assert not python_frames(report["threads"][0])


@pytest.mark.root
def test_gil_deadlock_on_every_version(hangwatch, script):
    stuck = [script("gil-and-mutex", python=interpreter(version)) for version in VERSIONS]
    hangwatch.start_daemon()
    lines = pythons.SCRIPTS.read_text().splitlines()
    for one in stuck:
        hangwatch.text("watch", one.pid)
        one.release()
    for one in stuck:
        report = hangwatch.await_report(one.pid)
        assert (report["verdict"]["kind"], report["verdict"]["certainty"]) == ("deadlock", "proven")
        assert culprits(report) == one.culprits and "for the GIL, held by" in prose(report)
        number = next(n for n, line in enumerate(lines, 1) if line.endswith("# keeps the GIL"))
        assert f"gil_and_mutex at scripts.py:{number}" in prose(report)


@pytest.mark.root
def test_killed_worker(hangwatch, script):
    hangwatch.start_daemon()
    trainer = script("killed-worker")
    hangwatch.text("watch", trainer.pid)
    report = hangwatch.await_report(trainer.reach().pid)
    assert report["verdict"]["kind"] == "deadlock" and "was killed by SIGKILL" in prose(report)
    assert "killed_worker" in functions(thread_of(report, trainer.pid))


@pytest.mark.root
def test_polled_path_is_named(hangwatch, sandbox, script):
    verdict = hangwatch.json(
        "dump", script("stale-lock", sandbox.folder / "build.lock").reach().pid
    )["verdict"]
    assert verdict["kind"] == "none" and f"{sandbox.folder}/build.lock" in verdict["summary"]


@pytest.mark.parametrize("version", ["system", "3.14"])
@pytest.mark.parametrize(
    "scenario, kind",
    [("counting", "none"), ("counting-in-turns", "none"), ("polling-a-flag", "spin")],
)
def test_python_loops(hangwatch, script, version, scenario, kind):
    looping = script(scenario, python=interpreter(version)).reach()
    report = hangwatch.json("dump", looping.pid)
    assert report["verdict"]["kind"] == kind, report["verdict"]
    assert kind == "none" or "polling_a_flag at scripts.py" in report["verdict"]["summary"]
