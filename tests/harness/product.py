"""hangwatch as users get it: installed, and driven through its commands."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

from . import schema
from .recording import record_report
from .sandbox import children_of, descendants_of, open_folder, proc_text, wait_for

ROOT = Path(__file__).resolve().parents[2]
BUS_NAME = "org.hangwatch.Daemon1"

# A system bus's defaults, so that the shipped policy is what lets calls through.
BUS_CONFIG = """<busconfig>
  <listen>{address}</listen>
  <auth>EXTERNAL</auth>
  <policy context="default">
    <allow user="*"/>
    <deny own="*"/>
    <deny send_type="method_call"/>
    <allow send_type="signal"/>
    <allow send_requested_reply="true" send_type="method_return"/>
    <allow send_requested_reply="true" send_type="error"/>
    <allow receive_sender="*"/>
    <allow send_destination="org.freedesktop.DBus"/>
  </policy>
  <include>{policy}</include>
  <policy user="{user}"><allow own="org.hangwatch.Daemon1"/></policy>
</busconfig>
"""


class Installation:
    """A build, installed away from its prefix, with the test programs beside it."""

    def __init__(self, build):
        self.build = Path(build).resolve()
        # The virtual machine, which is slow, uses the installation that its host has made.
        self.is_borrowed = (self.build / "stripped").exists()
        self.folder = self.build if self.is_borrowed else open_folder("hangwatch-installed-")
        self.programs = self.folder / "programs"
        self.stripped = self.folder / "stripped"
        if not self.is_borrowed:
            self._install()
        self.prefix = next(self.folder.glob("**/bin/hangwatch")).parents[1]

    def _install(self):
        install = ["meson", "install", "--quiet", "--no-rebuild", "-C", self.build]
        subprocess.run([*install, "--destdir", self.folder], check=True)
        for folder in self.programs, self.stripped:
            folder.mkdir()
        for path in (self.build / "tests/programs").iterdir():
            if path.is_file():
                shutil.copy(path, self.programs)
                subprocess.run(["strip", "-o", self.stripped / path.name, path], check=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if not self.is_borrowed:
            shutil.rmtree(self.folder)


class Hangwatch:
    def __init__(self, installation, sandbox, validates=False):
        self.validates = validates
        self.installation = installation
        self.sandbox = sandbox
        self.cli = installation.prefix / "bin/hangwatch"
        self.daemon_program = installation.prefix / "bin/hangwatchd"
        self.agent = installation.prefix / "libexec/hangwatch/libhangwatch-agent.so"
        self.daemon = None
        self.bus = None

    def run(self, *arguments, **options):
        return self.sandbox.run(self.cli, *arguments, **options)

    def text(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def json(self, *arguments, **options):
        answer = json.loads(self.text(*arguments, "--json", **options))
        gaps = answer.get("gaps", []) if isinstance(answer, dict) else []
        # A crash in the sandboxed analysis shows only as this gap.
        assert not any("failed or took too long" in gap["why"] for gap in gaps), gaps
        if self.validates and isinstance(answer, dict) and {"verdict", "threads"} <= set(answer):
            schema.validate(answer)
        return record_report(self, answer) if arguments[0] == "dump" else answer

    def agent_env(self):
        return {
            "OPENCL_LAYERS": str(self.agent),
            "XDG_DATA_DIRS": f"/usr/share:{self.installation.prefix}/share",
            "HANGWATCH_AGENT": "1",
        }

    def start_bus(self):
        config = self.sandbox.folder / "bus.conf"
        config.write_text(
            BUS_CONFIG.format(
                address=self.sandbox.env["DBUS_SYSTEM_BUS_ADDRESS"],
                policy=next(self.installation.folder.glob("**/org.hangwatch.Daemon1.conf")),
                user=os.geteuid(),
            )
        )
        self.bus = self.sandbox.start(
            "dbus-daemon", "--nofork", "--print-address", f"--config-file={config}"
        )
        wait_for(lambda: "unix:" in self.bus.log.read_text(), "the bus")

    def start_daemon(self, config="", bus=True, wrapper=(), env=None, **options):
        if bus and not self.bus:
            self.start_bus()
        path = self.sandbox.folder / "hangwatch.conf"
        path.write_text(config)
        self.daemon = self.sandbox.start(
            *wrapper,
            self.daemon_program,
            f"--config={path}",
            f"--under={os.getpid()}",
            env={"HANGWATCH_DEBUG": "1", "G_MESSAGES_DEBUG": "all", **(env or {})},
            log="hangwatchd",
            **options,
        )
        self.sandbox.cleanups.callback(self.stop_daemon)
        wait_for(lambda: "watching GPU clients" in self.log(), "the daemon")
        if bus:
            wait_for(self.is_on_bus, "the daemon to own its name")
        return self.daemon

    def is_on_bus(self):
        return "boolean true" in self.call_bus_itself("NameHasOwner", "string:" + BUS_NAME)

    def call(self, method, *arguments, **options):
        command = ["dbus-send", "--system", "--print-reply", f"--dest={BUS_NAME}"]
        path = "/" + BUS_NAME.replace(".", "/")
        return self.sandbox.run(*command, path, f"{BUS_NAME}.{method}", *arguments, **options)

    def sampling_worker(self):
        workers = children_of(self.daemon.pid)
        return next((pid for pid in workers if "perf_event" in proc_text(pid, "maps")), None)

    def call_bus_itself(self, method, *arguments):
        name = "org.freedesktop.DBus"
        command = ["dbus-send", "--system", "--print-reply", f"--dest={name}", "/"]
        return self.sandbox.run(*command, f"{name}.{method}", *arguments).stdout

    def stop_daemon(self):
        if not self.daemon:
            return
        self.daemon.terminate()
        status = self.daemon.wait(30)
        log, self.daemon = self.log(), None
        assert status == 0 and "Sanitizer" not in log and "runtime error" not in log, log

    def log(self):
        lines = self.daemon.log.read_text(errors="replace").splitlines()
        return "\n".join(line for line in lines if line.startswith(("hangwatch", "**", "==", "..")))

    def clients(self):
        return {client["pid"]: client for client in self.json("status")["clients"]}

    def await_clients(self, *pids):
        wait_for(lambda: set(pids) <= set(self.clients()), f"{pids} to be listed")

    def bundles(self, pid=None):
        return sorted(self.sandbox.store.glob(f"*-{pid or '*'}-*.tar.zst"))

    def hung_report(self, program, *scenario):
        """The report on a test program that `run` finds hung."""
        command = ["run", "--json", "--", self.installation.programs / program, *scenario]
        runner = self.sandbox.start(self.cli, *command)

        def read_report():
            output = runner.log.read_text()
            assert runner.poll() is None, output
            return output.endswith("\n}\n") and json.loads(output[output.index("{\n") :])

        report = record_report(self, wait_for(read_report, f"a report on {program}"))
        for pid in descendants_of(runner.pid) + [runner.pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return report

    def await_report(self, pid, seconds=None):
        """The report of the first bundle that is filed under `pid`."""
        try:
            bundles = wait_for(lambda: self.bundles(pid), f"a bundle for {pid}", seconds)
        except AssertionError as error:
            looked = self.run("dump", pid, "--output", "by-hand.tar.zst")
            raise AssertionError(f"{error}\n{self.log()}\n{looked.stdout}") from None
        return record_report(self, self.json("show", bundles[0]))

    def member(self, report, name):
        return self.sandbox.run("tar", "-xOf", report["bundle"], name, check=True).stdout

    def assert_silent(self):
        assert not self.bundles(), "".join(self.text("show", path) for path in self.bundles())


def assert_bpf_works(hangwatch, signalling_program):
    """In the daemon, and in a dump that has no daemon."""
    report = hangwatch.json("dump", signalling_program.pid)
    assert [entry["name"] for entry in report["threads"][0]["signals"]] == ["SIGUSR1"], report[
        "gaps"
    ]
    assert report["threads"][0]["ioctls"]["count"] > 0, report["gaps"]
    probes = json.loads(hangwatch.sandbox.run(hangwatch.daemon_program, "--try-probes").stdout)
    assert probes["probes"]["bpf"] and not probes["probes"]["broken"], probes


def functions(thread):
    return [frame["function"] for frame in thread["frames"]]


def thread_of(report, tid):
    return next(thread for thread in report["threads"] if thread["tid"] == tid)


def culprits(report):
    return {(culprit["pid"], culprit["tid"]) for culprit in report["verdict"]["culprits"]}


def prose(report):
    verdict = report["verdict"]
    return " ".join([verdict["summary"], *verdict["chain"], *verdict["evidence"]])
