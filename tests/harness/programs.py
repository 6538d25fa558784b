"""Starts the programs in tests/programs, and reads what they announce."""

import subprocess

from .sandbox import wait_for


class Program:
    def __init__(self, sandbox, program, scenario, *arguments, gpu=False, wrapper=(), **options):
        self.process = sandbox.start(
            *wrapper,
            program,
            *(["--gpu"] if gpu else []),
            scenario,
            *arguments,
            stdin=subprocess.PIPE,
            **options,
        )
        self.pid = self.process.pid
        self.await_line("ready")

    def lines(self, word):
        text = self.process.log.read_text(errors="replace")
        assert "failed:" not in text, text
        lines = (line.split() for line in text.splitlines())
        return [words[1:] for words in lines if words[:1] == [word]]

    def await_line(self, word):
        return wait_for(lambda: self.lines(word), f"'{word}' in {self.process.log.name}")[0]

    def release(self):
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        return self

    def reach(self):
        self.release().await_line("reached")
        return self

    @property
    def reached_at(self):
        return float(self.await_line("reached")[0])

    @property
    def culprits(self):
        return {(int(pid), int(tid)) for pid, tid in self.lines("culprit")}
