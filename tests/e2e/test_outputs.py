"""--html and --output never destroy a bundle or an input."""

import os
import shutil
import stat

import pytest
from harness.product import ROOT
from harness.ranks import write_reports
from test_cli import assert_one_line
from test_merge import waiting

BUNDLE = ROOT / "tests/fixtures/format-1.tar.zst"


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def protected_directory(sandbox):
    """Bundles in readable and unreadable forms, and links to one."""
    script = """mkdir kept && cd kept && cp "$0" a.tar.zst && tar -xf a.tar.zst
        cp a.tar.zst renamed.html; cp report.json json.html; head -c 99 a.tar.zst >truncated
        iconv -t utf-16 report.json >utf16.html; base64 a.tar.zst >encoded; zip -q a.zip a.tar.zst
        ln -s a.tar.zst symlink.html; ln a.tar.zst hardlink.html"""
    sandbox.run("sh", "-ec", script, BUNDLE, check=True)
    return sandbox.folder / "kept"


def test_html_overwrites_no_bundle(hangwatch, sandbox, protected_directory):
    before = read_tree(protected_directory)
    job = write_reports(sandbox.folder / "job", waiting(0, 1))
    for path in (path for path, contents in before.items() if contents):
        for command in ["show", BUNDLE], ["merge", job]:
            assert_one_line(hangwatch.run(*command, "--html", path), 1, "overwrite", path.name)
    assert read_tree(protected_directory) == before


def test_output_overwrites_no_bundle(hangwatch, test_program, protected_directory):
    before = read_tree(protected_directory)
    pid = test_program("clients", "idle").pid
    for name, *options in ["a.tar.zst"], ["a.zip", "--core"], ["report.json"], ["symlink.html"]:
        result = hangwatch.run("dump", pid, "--output", protected_directory / name, *options)
        assert result.returncode == 1 and name in result.stderr and "Thread" in result.stdout
    assert hangwatch.run("dump", "--tree", pid, "-o", protected_directory / "a.zip").returncode == 1
    assert read_tree(protected_directory) == before


def test_one_of_concurrent_dumps_gets_the_file(hangwatch, sandbox, test_program):
    pid = test_program("clients", "idle").pid
    dumps = [sandbox.start(hangwatch.cli, "dump", pid, "-o", "same") for _ in range(4)]
    assert sorted(dump.wait(45) for dump in dumps) == [0, 1, 1, 1]
    assert not list(sandbox.folder.glob(".partial-*"))


def test_html_overwrites_no_input(hangwatch, sandbox):
    job = write_reports(sandbox.folder / "job", waiting(0, 1))
    hangwatch.text("merge", job, "--html", "page.html")
    (sandbox.folder / "link").symlink_to("page.html")
    assert_one_line(hangwatch.run("merge", job, "link", "--html", "page.html"), 1, "the input")
    with shutil.copy(BUNDLE, sandbox.folder / "piped").open("rb") as stdin:
        assert_one_line(hangwatch.run("show", "-", "--html", "piped", stdin=stdin), 1, "the input")


def test_page_is_replaced_whole_or_not_at_all(hangwatch, sandbox):
    job = write_reports(sandbox.folder / "job", waiting(0, 1))
    page = job / "page"
    hangwatch.text("show", BUNDLE, "--html", page)
    page.chmod(0o660)
    (sandbox.folder / "link").symlink_to(page)
    before = read_tree(job)
    result = sandbox.run("prlimit", "--fsize=1000", hangwatch.cli, "merge", job, "--html", "link")
    assert read_tree(job) == before
    assert_one_line(result, 1, "File too large")
    hangwatch.text("merge", job, "--html", "link")
    assert "2 ranks" in page.read_text() and stat.S_IMODE(page.stat().st_mode) == 0o660


def test_empty_files_and_pipes_are_written(hangwatch, sandbox, test_program):
    for name in "page", "bundle":
        os.mknod(sandbox.folder / name, 0o644)
    hangwatch.text("dump", test_program("clients", "idle").pid, "-o", "bundle")
    assert stat.S_IMODE((sandbox.folder / "bundle").stat().st_mode) == 0o600
    hangwatch.text("show", "bundle", "--html", "page")
    (sandbox.folder / "stdout").symlink_to("/proc/self/fd/1")
    piped = hangwatch.text("show", "bundle", "--html", "stdout")
    assert piped == (sandbox.folder / "page").read_text()
