"""A folder, an environment and the processes started in them."""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

NOBODY = 65534
PR_SET_CHILD_SUBREAPER = 36

# Generous, because only a failing test waits this long.
wait_timeout = 45


def check_each(items, check, get_name=str):
    """Runs every check before it fails, so that one failure does not hide the next."""
    failures = []
    for item in items:
        try:
            check(item)
        except AssertionError as error:
            failures.append(f"{get_name(item)}: {error}")
    assert not failures, "\n".join(failures)


def wait_for(condition, what, seconds=None):
    """Returns the condition's first true value."""
    due = time.monotonic() + (seconds or wait_timeout)
    while not (value := condition()):
        assert time.monotonic() < due, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def proc_text(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def threads_of(pid):
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except (FileNotFoundError, ProcessLookupError):
        return []


def state_of(pid, tid=None):
    return proc_text(pid, f"task/{tid or pid}/stat").rpartition(") ")[2][:1]


def children_of(pid):
    lists = (proc_text(pid, f"task/{tid}/children") for tid in threads_of(pid))
    return [int(child) for text in lists for child in text.split()]


def descendants_of(pid):
    found = children_of(pid)
    for member in found:
        found.extend(children_of(member))
    return found


def open_folder(prefix):
    """A temporary folder that unprivileged processes can use too."""
    folder = Path(tempfile.mkdtemp(prefix=prefix))
    folder.chmod(0o777)
    return folder


class Sandbox:
    def __init__(self):
        # Orphans then stay our descendants: within the daemon's --under, and ours to end.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.folder = open_folder("hangwatch-")
        self.store = self.folder / "store"
        self.started = []
        self.cleanups = contextlib.ExitStack()
        runtime = self.folder / "run"
        runtime.mkdir(0o700)
        reports = f"log_path={self.folder}/sanitizer"
        self.env = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "LANG": "C.UTF-8",
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder),
            "XDG_RUNTIME_DIR": str(runtime),
            "HANGWATCH_STORE": str(self.store),
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={self.folder}/bus",
            "DBUS_SESSION_BUS_ADDRESS": "disabled:",
            "STARPU_SILENT": "1",
            "G_SLICE": "always-malloc",
            "G_DEBUG": "fatal-criticals",
            "ASAN_OPTIONS": reports,
            "UBSAN_OPTIONS": f"{reports}:halt_on_error=1:print_stacktrace=1",
        }

    def _options(self, env, user, options):
        if user is not None:
            options = {"user": user, "group": user, "extra_groups": [], **options}
        return {"env": {**self.env, **(env or {})}, "cwd": self.folder, **options}

    def start(self, *command, env=None, user=None, log=None, **options):
        """Starts a process. Its output goes to `process.log` unless it is redirected."""
        path = self.folder / f"{log or Path(command[0]).name}-{len(self.started)}.log"
        with path.open("wb") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            process = subprocess.Popen(
                [str(word) for word in command],
                **self._options(env, user, {**streams, **options}),
            )
        process.log = path
        self.started.append(process)
        return process

    def run(self, *command, env=None, user=None, **options):
        defaults = {"capture_output": True, "text": True, "timeout": wait_timeout}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        return subprocess.run(
            [str(word) for word in command],
            **self._options(env, user, {**defaults, **options}),
        )

    def sanitizer_reports(self):
        # A worker that is killed during its leak check leaves a file with no finding in it.
        texts = (path.read_text() for path in self.folder.glob("sanitizer.*"))
        return "".join(text for text in texts if "ERROR" in text or "runtime error" in text)

    def _end_everything(self):
        pids = descendants_of(os.getpid())
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for process in self.started:
            process.poll()
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        return not pids

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.cleanups.close()
        finally:
            wait_for(self._end_everything, "the started processes to end")
            reports = self.sanitizer_reports()
            shutil.rmtree(self.folder)
        assert not reports, reports
