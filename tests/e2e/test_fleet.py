"""What the daemon tells Prometheus and the journal."""

import os
import shutil
import socket
import stat

import pytest
from harness.sandbox import wait_for
from harness.programs import Program
from test_cli import assert_one_line

RANK = {"SLURM_JOB_ID": "7", "PMI_RANK": "2", "PMI_SIZE": "4"}


def start_hang(installation, sandbox):
    program = shutil.copy(installation.programs / "locks", sandbox.folder / 'a"b\\c\nX=1')
    return Program(sandbox, program, "mutex-order", gpu=True, env=RANK, log="locks").reach()


def test_metrics_follow_an_incident(hangwatch, installation, sandbox):
    folder = sandbox.folder / "Text Files"
    folder.mkdir()
    metrics = folder / "hangwatch.prom"
    hangwatch.start_daemon(f"[metrics]\ntextfile-folder = {folder}\n", umask=0o077)
    assert stat.S_IMODE(metrics.stat().st_mode) == 0o644
    with metrics.open() as earlier:
        hung = start_hang(installation, sandbox)
        labels = rf'pid="{hung.pid}",name="a\"b\\c\\x0aX=1",kind="deadlock",slurm_job="7",rank="2"'
        line = f"\nhangwatch_hung_process{{{labels}}} 1\n"
        wait_for(lambda: line in metrics.read_text(), line)
        assert 'hangwatch_incidents_total{kind="deadlock"} 0\n' in earlier.read()
    hung.process.kill()
    hung.process.wait()
    wait_for(lambda: line not in metrics.read_text(), "the incident to end")
    assert 'hangwatch_incidents_total{kind="deadlock"} 1\n' in metrics.read_text()
    hangwatch.stop_daemon()
    assert not list(folder.iterdir())


def test_run_leaves_the_metrics_alone(hangwatch, sandbox):
    (sandbox.folder / "conf").write_text(f"[metrics]\ntextfile-folder = {sandbox.folder}\n")
    (sandbox.folder / "hangwatch.prom").write_text("the system's")
    hangwatch.text("run", "--config", "conf", "--", "sleep", "0.5")
    assert (sandbox.folder / "hangwatch.prom").read_text() == "the system's"


@pytest.mark.root
@pytest.mark.parametrize("folder, words", [("here", "absolute"), ("{}/absent", "No such file")])
def test_bad_folder_stops_the_daemon(hangwatch, sandbox, test_program, folder, words):
    config = sandbox.folder / "conf"
    config.write_text(f"[metrics]\ntextfile-folder = {folder.format(sandbox.folder)}\n")
    under = test_program("clients", "idle").pid
    result = sandbox.run(hangwatch.daemon_program, f"--config={config}", f"--under={under}")
    assert_one_line(result, 1, "textfile-folder", words)


@pytest.mark.root
def test_incident_is_a_journal_entry(hangwatch, installation, sandbox):
    """The daemon gets a /run of its own, in which the journal's socket is the test's."""
    path = sandbox.folder / "private-run/systemd/journal/socket"
    path.parent.mkdir(parents=True)
    wrapper = ["unshare", "--mount", "sh", "-c", 'mount --bind private-run /run && exec "$@"', "sh"]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journal:
        journal.bind(str(path))
        hangwatch.start_daemon(bus=False, wrapper=wrapper, env={"JOURNAL_STREAM": "0:0"})
        hung = start_hang(installation, sandbox)
        report = hangwatch.await_report(hung.pid)
        journal.settimeout(45)
        entry = dict(line.split("=", 1) for line in journal.recv(65536).decode().splitlines())
    assert entry.pop("MESSAGE").endswith(report["verdict"]["summary"])
    assert entry == {
        "MESSAGE_ID": "6f1c0b7e52a94d3c8e47d9a1b35c20f8",
        "PRIORITY": "4",
        "SYSLOG_IDENTIFIER": "hangwatchd",
        "HANGWATCH_PID": str(hung.pid),
        "HANGWATCH_NAME": 'a"b\\c\\x0aX=1',
        "HANGWATCH_KIND": "deadlock",
        "HANGWATCH_SUMMARY": report["verdict"]["summary"],
        "HANGWATCH_UID": str(os.geteuid()),
        "HANGWATCH_BUNDLE": report["bundle"],
        "HANGWATCH_SLURM_JOB": "7",
        "HANGWATCH_RANK": "2",
        "HANGWATCH_WORLD_SIZE": "4",
    }
