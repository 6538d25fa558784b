"""What a terminal gets and a pipe does not; the help, the manual pages and the completions."""

import contextlib
import fcntl
import os
import pty
import re
import signal
import struct
import termios

import pytest
from harness.sandbox import children_of, state_of, wait_for

VERBS = "status dump stack list show merge replay run doctor watch".split()


class Terminal:
    def __init__(self, sandbox, *command, rows=500, env=None):
        self.master, slave = pty.openpty()
        sandbox.cleanups.callback(os.close, self.master)
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", rows, 80, 0, 0))
        os.set_blocking(self.master, False)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        self.process = sandbox.start(
            "setsid", "--ctty", *command, env={"TERM": "xterm", **(env or {})}, **streams
        )
        os.close(slave)
        self.shown = b""

    def read(self):
        with contextlib.suppress(OSError):
            while chunk := os.read(self.master, 65536):
                self.shown += chunk
        return self.shown.decode().replace("\r\n", "\n")

    def finish(self):
        wait_for(lambda: [self.read(), self.process.poll()][1] is not None, "the command")
        return self.read()


@pytest.fixture
def hung(hangwatch, test_program):
    stuck = test_program("processes", "relock").reach()
    wait_for(lambda: state_of(stuck.pid) == "S", "the hang")
    hangwatch.text("dump", stuck.pid)
    return stuck


def test_colour_is_for_terminals_that_want_it(hangwatch, sandbox, hung):
    def shown(*arguments, **env):
        return Terminal(sandbox, hangwatch.cli, *arguments, env=env).finish()

    plain, coloured = hangwatch.text("show"), shown("show")
    assert coloured.startswith("\033[1;31mprocesses (pid") and "\033[1;31mdeadlock" in shown("list")
    assert re.sub("\033\\[[\\d;]*m", "", coloured) == plain
    assert shown("show", NO_COLOR="1") == shown("show", TERM="dumb") == plain
    assert "\033" not in shown("show", "--json") + shown("show", "--markdown")


def test_a_long_report_goes_through_the_pager(hangwatch, sandbox, hung):
    def shown(rows, pager):
        env = {"PAGER": pager, "NO_COLOR": "1"}
        return Terminal(sandbox, hangwatch.cli, "show", rows=rows, env=env).finish()

    plain = hangwatch.text("show", env={"PAGER": "false"})
    assert shown(10, "wc -l").strip() == str(plain.count("\n"))
    assert shown(500, "wc -l") == shown(10, "no-such-pager") == shown(10, "") == plain


def test_a_slow_dump_shows_progress(hangwatch, sandbox, test_program):
    busy = test_program("stacks", "computing").reach()
    terminal = Terminal(sandbox, hangwatch.cli, "dump", busy.pid)
    (worker,) = wait_for(lambda: children_of(terminal.process.pid), "the worker")
    os.kill(worker, signal.SIGSTOP)
    wait_for(lambda: f"Looking at pid {busy.pid}..." in terminal.read(), "word of progress")
    os.kill(worker, signal.SIGCONT)
    assert "...\r\033[K\033[32mstacks (pid" in terminal.finish()


def test_tables_fit_and_status_is_live(hangwatch, sandbox, test_program):
    hangwatch.start_daemon()
    terminal = Terminal(sandbox, hangwatch.cli, "status", "--watch")
    wait_for(lambda: "No GPU clients" in terminal.read(), "the first screen")
    stuck = test_program("vulkan", "unsubmitted-fence", gpu=True).reach()
    wait_for(lambda: f"hangwatch show vulkan-{stuck.pid}-" in terminal.read(), "the bundle")
    assert terminal.read().count("\033[H") > 1
    status = hangwatch.text("status", stuck.pid)
    assert "Vulkan" in status and hangwatch.text(
        *re.search(r"hangwatch (show \S+)", status)[1].split()
    )
    listing = Terminal(sandbox, hangwatch.cli, "list", env={"NO_COLOR": "1"}).finish()
    assert "vkWaitForFences" in listing
    assert "vkWaitForFences" in hangwatch.text("list").splitlines()[-1]
    for text in status, listing, hangwatch.text("--help"):
        assert max(map(len, text.splitlines())) <= 80, text


@pytest.mark.once
def test_help_manual_and_completions_know_every_option(hangwatch, installation, sandbox):
    share = installation.prefix / "share"
    manual = (share / "man/man1/hangwatch.1").read_text().replace("\\-", "-")
    zsh = (share / "zsh/site-functions/_hangwatch").read_text()

    def complete(*words):
        script = (
            '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
            '_hangwatch "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
        )
        completions = share / "bash-completion/completions/hangwatch"
        return set(
            sandbox.run("bash", "-c", script, completions, hangwatch.cli, *words).stdout.split()
        )

    assert complete("") == {*VERBS, "--help", "--version"} and "bash" in complete("dump", "bas")
    for verb in VERBS:
        text = hangwatch.text(verb, "--help")
        assert (
            f"\n  hangwatch {verb}" in text.partition("Examples:")[2]
            and max(map(len, text.splitlines())) <= 80
        ), text
        options = set(re.findall(r"^  (?:-\w, )?(--\w+)", text, re.M))
        assert complete(verb, "--") == options
        assert all(option in manual and option in zsh for option in options)


@pytest.mark.once
def test_zsh_completes(installation, sandbox):
    setup = f"fpath+={installation.prefix}/share/zsh/site-functions; autoload compinit; compinit -u"
    (sandbox.folder / ".zshrc").write_text(f"{setup}; PS1='ready> '\n")
    terminal = Terminal(sandbox, "zsh", "-i")
    wait_for(lambda: "ready> " in terminal.read(), "the prompt")
    os.write(terminal.master, b"hangwatch sho\t--sym\t")
    wait_for(lambda: "bolize" in terminal.read(), "the completion")
