import contextlib
import fcntl
import math
import os
import signal
from pathlib import Path

import harness.recording
import harness.sandbox
import pytest
from harness.product import ROOT, Hangwatch, Installation
from harness.programs import Program
from harness.sandbox import Sandbox, wait_for

CORES = 2
# What --quick runs: parts of test ids, chosen to cover the most in under a minute.
QUICK_TESTS = (
    "test_lint.py",
    "test_unit.py",
    "test_layers.py",
    "test_replay.py",
    "test_access.py",
    "test_cli.py",
    "test_demo.py",
    "test_hard_cases.py",
    "test_merge.py",
    "test_run.py",
    "test_stacks.py",
    "test_root_has_bpf",
    "test_each_is_cleared_when_asked",
    "test_sleeping_hangs_all_at_once[plain-symbols",
    "test_hang[plain-spins-flag",
    "test_stuck_work_is_named[plain-opencl unset-event",
)


def pytest_addoption(parser):
    parser.addoption("--build", action="append", help="a build folder to test; may be repeated")
    parser.addoption("--quick", action="store_true", help="run a sample, and lint what has changed")
    parser.addoption("--soak", type=float, default=30, help="seconds to watch healthy programs")
    parser.addoption("--rounds", type=int, default=30, help="dumps to disturb in each way")
    parser.addoption("--fuzz", type=int, help="seconds to run each fuzz target for")
    parser.addoption("--guest", default="", help="as -k, for the tests in the virtual machine")
    parser.addoption("--record", type=Path, help="a directory for snapshots of the scenarios")
    parser.addoption("--wait-timeout", type=float, help="seconds to wait for any one condition")


def pytest_configure(config):
    record_directory = config.getoption("record")
    harness.recording.output_directory = record_directory and record_directory.resolve()
    harness.sandbox.wait_timeout = config.getoption("wait_timeout") or harness.sandbox.wait_timeout
    # A background job ignores these, and so would every program that the tests start.
    for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


def builds(config):
    return config.getoption("build") or [str(ROOT / "build/plain")]


def pytest_generate_tests(metafunc):
    if "build_directory" in metafunc.fixturenames:
        directories = [Path(build).resolve() for build in builds(metafunc.config)]
        if metafunc.definition.get_closest_marker("once"):
            directories = directories[:1]
        metafunc.parametrize("build_directory", directories, ids=os.path.basename)
    if "installation" in metafunc.fixturenames:
        folders = builds(metafunc.config)
        if metafunc.definition.get_closest_marker("once"):
            folders = folders[:1]
        elif metafunc.definition.get_closest_marker("sanitized"):
            folders = folders[-1:]
        metafunc.parametrize("installation", folders, indirect=True, ids=os.path.basename)


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        unmatched = [part for part in QUICK_TESTS if not any(part in item.nodeid for item in items)]
        assert not unmatched or config.getoption("keyword"), f"no test matches {unmatched}"
        items[:] = [item for item in items if any(part in item.nodeid for part in QUICK_TESTS)]
    items.sort(key=lambda item: not item.get_closest_marker("filler"))
    # Among the others, each of these would idle a core until a long test had ended.
    items.sort(key=lambda item: bool(item.get_closest_marker("alone")))


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root")


def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):
        return
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (
        len(stats.get(outcome, [])) for outcome in ("passed", "failed", "error", "skipped")
    )
    print(f"{passed} passed, {failed + errors} failed, {skipped} skipped")


def take_core(folder):
    for number in range(CORES):
        core = open(folder / f"core-{number}", "w")
        try:
            fcntl.flock(core, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return core
        except BlockingIOError:
            core.close()
    return None


@pytest.fixture(autouse=True)
def turn(request, tmp_path_factory):
    """A test waits for a core, one marked `alone` for the machine, and a `filler` for neither."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if hasattr(request.config, "workerinput") else folder
    marked = request.node.get_closest_marker
    with contextlib.ExitStack() as held:
        machine = held.enter_context(open(folder / "machine", "w"))
        with open(folder / "queue", "w") as queue:
            fcntl.flock(queue, fcntl.LOCK_EX)
            fcntl.flock(machine, fcntl.LOCK_EX if marked("alone") else fcntl.LOCK_SH)
            if not marked("filler"):
                held.enter_context(wait_for(lambda: take_core(folder), "a core", math.inf))
        yield


@pytest.fixture(scope="session")
def installations():
    made = {}
    yield made
    for installation in made.values():
        installation.__exit__()


@pytest.fixture
def installation(request, installations):
    if request.param not in installations:
        installations[request.param] = Installation(request.param)
    return installations[request.param]


@pytest.fixture
def sandbox():
    with Sandbox() as made:
        yield made


@pytest.fixture
def hangwatch(installation, sandbox):
    return Hangwatch(installation, sandbox, validates=not installation.is_borrowed)


@pytest.fixture
def test_program(installation, sandbox):
    def start(program, *arguments, **options):
        return Program(sandbox, installation.programs / program, *arguments, **options)

    return start
