"""Healthy commands that appear hung for about 8 seconds and then exit with status 0.

Run each in a new empty working directory, with standard input from /dev/null.
"""

import re
import subprocess
from pathlib import Path

SOURCE_DIRECTORY = Path(__file__).resolve().parent
COMPILER_FLAGS = ["-O2", "-g", "-Wall", "-Wextra", "-Werror", "-pthread"]
GDB_COMMAND = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-readnever"]
INFINITE_QUERY = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT max(n) FROM r"

STOCK_COMMANDS = {
    "sleep": ["sleep", "8"],
    "openssl-speed": ["openssl", "speed", "-elapsed", "-seconds", "8", "-bytes", "16", "sha256"],
    "openssl-speed-multi": "openssl speed -multi 2 -seconds 8 -bytes 16 sha256".split(),
    "gdb-stopped-inferior": [
        *GDB_COMMAND,
        "-ex",
        "starti",
        "-ex",
        "shell sleep 7",
        "-ex",
        "continue",
        "true",
    ],
    "gdb-running-inferior": [*GDB_COMMAND, "-ex", "run", "--args", "sleep", "7"],
    "strace-sleep": ["strace", "-f", "-o", "/dev/null", "sleep", "8"],
    "strace-delayed-syscall": "strace -o trace -e inject=exit_group:delay_enter=8s true".split(),
    "script-terminal": ["script", "--quiet", "--return", "--command", "sleep 8", "/dev/null"],
    "timeout-sqlite-query": [
        "sh",
        "-c",
        f'timeout 8 sqlite3 :memory: "{INFINITE_QUERY}"; test $? = 124',
    ],
}


def build_programs(output_directory: Path) -> None:
    """Compile the C, C++, Java, Go and Rust cases into output_directory."""
    output_directory = output_directory.resolve()
    output_directory.mkdir(parents=True, exist_ok=True)
    c_sources = sorted(SOURCE_DIRECTORY.glob("*.c"))
    build_commands: list[list[str | Path]] = [
        [
            "gcc",
            "-std=gnu23",
            "-D_GNU_SOURCE",
            "-fopenmp",
            *COMPILER_FLAGS,
            *c_sources,
            "-o",
            "c-cases",
        ],
        ["g++", "-std=gnu++23", *COMPILER_FLAGS, SOURCE_DIRECTORY / "cases.cpp", "-o", "cpp-cases"],
        ["javac", "--release", "17", "-d", ".", SOURCE_DIRECTORY / "Cases.java"],
        [
            "env",
            f"GOCACHE={output_directory / 'go-cache'}",
            "CGO_ENABLED=0",
            "go",
            "build",
            "-o",
            "go-cases",
            SOURCE_DIRECTORY / "cases.go",
        ],
        ["rustc", "--edition=2021", "-O", SOURCE_DIRECTORY / "cases.rs", "-o", "rust-cases"],
    ]
    for command in build_commands:
        subprocess.run(command, cwd=output_directory, check=True)


def find_case_names(source_glob: str, definition_pattern: str) -> list[str]:
    """Return snake_case names from the sources, so that listing needs no build."""
    return [
        re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()
        for source in sorted(SOURCE_DIRECTORY.glob(source_glob))
        for name in re.findall(definition_pattern, source.read_text(), re.MULTILINE)
    ]


def list_commands(output_directory: Path) -> dict[str, list[str]]:
    """Map each command's name to its argv, for programs built in output_directory."""
    output_directory = output_directory.resolve()
    languages: dict[str, tuple[str, str, list[str | Path]]] = {
        "c": ("*.c", r"^DEFINE_CASE\((\w+)\)", [output_directory / "c-cases"]),
        "cpp": ("cases.cpp", r"^void run_(\w+)", [output_directory / "cpp-cases"]),
        "python": (
            "cases.py",
            r"^def run_(\w+)",
            ["/usr/bin/python3", SOURCE_DIRECTORY / "cases.py"],
        ),
        "java": ("Cases.java", r"static void run(\w+)", ["java", "-cp", output_directory, "Cases"]),
        "go": ("cases.go", r"^func run(\w+)", [output_directory / "go-cases"]),
        "rust": ("cases.rs", r"^fn run_(\w+)", [output_directory / "rust-cases"]),
        "perl": ("cases.pl", r"^sub run_(\w+)", ["perl", SOURCE_DIRECTORY / "cases.pl"]),
        "node": ("cases.mjs", r"^  (?:async )?run(\w+)", ["node", SOURCE_DIRECTORY / "cases.mjs"]),
        "shell": ("cases.sh", r"^run_(\w+)", ["bash", SOURCE_DIRECTORY / "cases.sh"]),
    }
    commands = {f"stock-{name}": list(command) for name, command in STOCK_COMMANDS.items()}
    for language, (source_glob, definition_pattern, prefix) in languages.items():
        for name in find_case_names(source_glob, definition_pattern):
            # libgomp reads its wait policy before main starts.
            environment = ["env", "OMP_WAIT_POLICY=active"] if name.startswith("openmp") else []
            commands[f"{language}-{name.replace('_', '-')}"] = [
                *environment,
                *map(str, prefix),
                name,
            ]
    return commands
