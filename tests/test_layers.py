"""Each directory uses only those that docs/architecture.md allows it."""

import graphlib
import re
import subprocess

import pytest
from harness.product import ROOT

LIB = ["abi", "base", "arch", "model", "procfs", "gpu", "config", "ipc"]
ALL_LIB = {f"lib/{name}" for name in LIB}
WORKER = ALL_LIB | {"probes", "capture", "symbolize", "diagnose", "report"}
ALLOWED = {
    **{f"lib/{name}": {f"lib/{lower}" for lower in LIB[:index]} for index, name in enumerate(LIB)},
    "agent": {"lib/abi"},
    "probes": ALL_LIB,
    "capture": ALL_LIB | {"probes"},
    "symbolize": ALL_LIB,
    "diagnose": {"lib/abi", "lib/base", "lib/arch", "lib/model"},
    "report": ALL_LIB,
    "daemon": ALL_LIB | {"probes", "report"},
    "helpers": WORKER,
    "cli": WORKER | {"helpers"},
}
# Memory, containers and strings. Anything else that diagnosis could reach fails the test.
PURE_SYMBOLS = re.compile(
    r"g_(malloc|free|memdup2|slice|array|ptr_array|hash_table|direct|str_|strcmp0|strv_|strfreev"
    r"|strdup|string_|intern|ascii|bytes_unref|unichar|utf8|list_|queue_).*"
    r"|(__)?(mem|str|stp)[a-z]+(_chk)?|(__isoc23_)?strtou?ll?|qsort|bsearch|fnmatch|sigabbrev_np"
    r"|__libc_current_sigrtmin|__stack_chk_fail|_GLOBAL_OFFSET_TABLE_"
)


def list_includes():
    paths = (path for layer in ALLOWED for path in (ROOT / layer).rglob("*.[ch]"))
    return {
        str(path.relative_to(ROOT)): re.findall(r'^#include "(.*/.*)"', path.read_text(), re.M)
        for path in paths
    }


def get_layer(path):
    return next(layer for layer in ALLOWED if path.startswith(layer + "/"))


def test_includes_follow_the_layers():
    violations = [
        (path, header)
        for path, headers in list_includes().items()
        for header in headers
        if get_layer(header) not in ALLOWED[get_layer(path)] | {get_layer(path)}
    ]
    assert not violations


def test_there_is_no_cycle():
    graphlib.TopologicalSorter(ALLOWED).prepare()
    graphlib.TopologicalSorter(list_includes()).prepare()


def list_external_symbols(build_directory, library, output_path):
    """Those that remain undefined in all the code that the library's functions can reach."""
    own = subprocess.check_output(["nm", "--defined-only", "--extern-only", library], text=True)
    roots = [f"--undefined={name}" for name in re.findall(r" T (\w+)", own)]
    others = sorted(build_directory.glob("lib/*/*.a"))
    group = ["--start-group", library, *others, "--end-group"]
    command = ["cc", "-shared", "-nostdlib", "-o", output_path, "-Wl,--gc-sections"]
    script = output_path.with_suffix(".map")
    script.write_text("{ local: *; };")
    options = [f"--version-script={script}", *roots, *group]
    subprocess.run([*command, *(f"-Wl,{option}" for option in options)], check=True)
    symbols = subprocess.check_output(
        ["nm", "--dynamic", "--undefined-only", output_path], text=True
    )
    return set(re.findall(r" U (\w+)", symbols))


@pytest.mark.once
def test_diagnosis_links_to_no_io_or_clock(build_directory, tmp_path):
    def list_impure(library):
        symbols = list_external_symbols(
            build_directory, build_directory / library, tmp_path / "out.so"
        )
        assert symbols
        return {name for name in symbols if not PURE_SYMBOLS.fullmatch(name)}

    assert not list_impure("diagnose/libdiagnose.a")
    # The same check does find both in a library that has them.
    assert list_impure("capture/libcapture.a") >= {"read", "clock_gettime"}


def test_diagnosis_has_no_sentences():
    sources = "".join(path.read_text() for path in (ROOT / "diagnose").rglob("*.[ch]"))
    code = re.sub(r"/\*.*?\*/", "", sources, flags=re.S)
    assert not [text for text in re.findall(r'"([^"\n]*)"', code) if re.search(r"\w \w", text)]
