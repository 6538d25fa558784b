"""A port to another CPU architecture adds files and edits none: see lib/arch/arch.h."""

import re

import pytest
from harness.product import ROOT

ARCHITECTURE_FILES = {"lib/arch/x86_64.c", "lib/arch/x86_64.h", "probes/x86_64.h"}
RULES = {
    "x86 name": re.compile(
        r"(?i:x86|amd64|i[36]86|ia32|__x64_|\bEM_386\b|ld-linux\.so|rdtsc|\b[xyz]mm\d|mmintrin)"
        r"|\b(?:orig_)?[re](?:[abcd]x|[sd]i|[sbi]p)\b|\borig_ax\b|\b[fg]s_base\b|USER32_CS"
        r"|\buser_(?:fp)?regs_struct\b|PTRACE_[GS]ET(?:FP)?REGS\b|<(?:sys/user|cpuid)\.h>"
        r"|\b(?:__)?asm(?:__)?\s+(?:__)?volatile|SCMP_SYS\((?:open|l?stat|readlink|access|poll)\)"
    ),
    "page size": re.compile(
        r"(?i)\b(?:\w+_)?page(?:_?(?:size|shift|mask|bytes))?\s*(?:=\s*|\s)\(?[1-9]"
        r"|\b(?:\w+_)?page(?:_?(?:size|mask|bytes))?\s*(?:=\s*|\s)\(?0x"
        r"|(?:[&|%/]|>>)=?\s*~?\(?(?:\(\w+\))?(?:409[56]|0x1000|0xfff)[ul]*\b"
    ),
    "32-bit register mask": re.compile(
        r"\buint32_t\b.*\bcallee_saved\b|\b(?:known|callee_saved)\b.*\b1U? <<|\b1U? << abi->"
    ),
}
EXEMPTIONS = {
    # CPython's structures embed pthread types, whose sizes differ between architectures.
    ("symbolize/runtimes/python/layout.c", "x86 name"),
    # The alignment of a hint to madvise, which affects only speed.
    ("helpers/capture/worker.c", "page size"),
}


def list_product_sources():
    directories = [path.parent for path in ROOT.glob("*/meson.build")]
    paths = [path for directory in directories for path in directory.rglob("*")]
    return [ROOT / "meson.build"] + [
        path for path in paths if path.suffix in (".c", ".h") or path.name == "meson.build"
    ]


def find_broken_rules(line):
    return [name for name, pattern in RULES.items() if pattern.search(line)]


def test_only_architecture_files_depend_on_the_architecture():
    sources = {str(path.relative_to(ROOT)): path.read_text() for path in list_product_sources()}
    assert ARCHITECTURE_FILES < sources.keys()
    violations = [
        f"{name}:{number}: {rule}: {line.strip()}"
        for name, text in sources.items()
        if name not in ARCHITECTURE_FILES and not name.startswith("tests/")
        for number, line in enumerate(text.splitlines(), 1)
        for rule in find_broken_rules(line)
        if (name, rule) not in EXEMPTIONS
    ]
    assert not violations, "\n".join(violations)


@pytest.mark.parametrize(
    "line, expected_rules",
    [
        ("#ifdef __x86_64__", ["x86 name"]),
        ("return registers.rsp;", ["x86 name"]),
        ("if (header.e_machine == EM_386)", ["x86 name"]),
        ("    PAGE = 4096,", ["page size"]),
        ("#define PAGE_SIZE 0x1000", ["page size"]),
        ("size_t page_size = 1 << 12;", ["page size"]),
        ("start = address & ~(uint64_t)4095;", ["page size"]),
        ("if (registers->known & (1U << i))", ["32-bit register mask"]),
        ("size_t page_size = getpagesize();", []),
        ("char log[4096];", []),
    ],
)
def test_rules_match_examples(line, expected_rules):
    assert find_broken_rules(line) == expected_rules
