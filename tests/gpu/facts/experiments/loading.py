"""Two ways to load a library into a CUDA program: injection, and a preloaded dlsym."""

import shutil
from collections import Counter

from runner import Runner


def measure_injection(runner: Runner) -> None:
    first = runner.build_directory / "injection-library.so"
    second = shutil.copy(first, runner.build_directory / "second-library.so")
    values = {
        "one path": str(first),
        "missing file": f"{first}.missing",
        "colon list": f"{first}:{second}",
        "semicolon list": f"{first};{second}",
        "comma list": f"{first},{second}",
        "space list": f"{first} {second}",
    }
    for name, value in values.items():
        lines = runner.run("initialization", CUDA_INJECTION64_PATH=value)
        runner.report(f"{name}: {', '.join(lines)}")


def format_counts(lines: list[str]) -> str:
    return "; ".join(f"{count} x {line}" for line, count in Counter(lines).items()) or "none seen"


def measure_interposition(runner: Runner) -> None:
    variables = {
        "LD_PRELOAD": str(runner.build_directory / "interposer.so"),
        "TRITON_CACHE_DIR": str(runner.build_directory / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(runner.build_directory / "inductor"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }
    for program in ("static-runtime", "torch_launches.py"):
        lookups: list[str] = []
        steps: dict[str, list[str]] = {}
        step_lines: list[str] = []
        for line in runner.run(program, **variables):
            kind, _, text = line.partition(" ")
            if kind == "lookup":
                lookups.append(text)
            elif kind == "step":
                step_lines = steps[text] = []
            elif kind == "end":
                step_lines = []
            else:
                step_lines.append(line)
        runner.report(f"{program} lookups: {format_counts(lookups)}")
        runner.report(*(f"{name}: {format_counts(lines)}" for name, lines in steps.items()))
