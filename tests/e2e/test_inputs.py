"""`show`, `merge` and `list` read bundles in the forms in which people pass them on."""

import json
import os
import random
import shutil

import pytest
from harness.product import ROOT
from harness.ranks import blamed, report, write_bundle, write_reports
from test_cli import assert_one_line
from test_merge import LOADING, WAITING, waiting

BUNDLE = ROOT / "tests/fixtures/format-1.tar.zst"

# Each writes $out from b.tar.zst, which is also unpacked in u/.
FORMS = {
    "renamed": "cp b.tar.zst $out",
    "tar": "zstd -dc b.tar.zst >$out",
    "gzip": "zstd -dc b.tar.zst | gzip >$out",
    "xz": "zstd -dc b.tar.zst | xz -0 >$out",
    "bzip2": "zstd -dc b.tar.zst | bzip2 >$out",
    "compressed-twice": "gzip <b.tar.zst >$out",
    "leading-directory": "tar -czf $out u",
    "leading-dot": "tar -C u -cf $out .",
    "zip": "cd u; zip -qr ../z.zip .; mv ../z.zip $out",
    "zip-of-directory": "zip -qr z.zip u; mv z.zip $out",
    "zip-of-bundle": "zip -q0 z.zip b.tar.zst; mv z.zip $out",
    "streamed-zip": "zip -qr - u | cat >$out",
    "both-in-one-tar": "tar -cf $out u b.tar.zst",
    "directory": "cp -r u $out",
    "nested-directory": "mkdir $out; cp -r u $out/gpu",
    "json": "cp u/report.json $out",
    "gzipped-json": "gzip <u/report.json >$out",
    "json-array": "(echo [; cat u/report.json; echo ]) >$out",
    "bom-crlf": r"(printf '\357\273\277'; sed 's/$/\r/' u/report.json) >$out",
    "utf-16": "iconv -t utf-16 u/report.json >$out",
    "utf-16be": "iconv -t utf-16be u/report.json >$out",
}


def write_form(sandbox, bundle, form, output_path):
    directory = sandbox.folder / f"scratch-{form}"
    directory.mkdir()
    shutil.copy(bundle, directory / "b.tar.zst")
    script = f"cd {directory}; out={output_path}; mkdir u; tar -C u -xmf b.tar.zst; {FORMS[form]}"
    sandbox.run("sh", "-ec", script, check=True)
    return output_path


def run_pipeline(hangwatch, script):
    return hangwatch.sandbox.run("bash", "-o", "pipefail", "-c", script, hangwatch.cli)


def get_gap_names(merged):
    return sorted(os.path.basename(gap["what"]) for gap in merged["gaps"])


def test_show_reads_every_form(hangwatch, sandbox):
    expected = hangwatch.json("show", BUNDLE)
    for form in FORMS:
        path = write_form(sandbox, BUNDLE, form, sandbox.folder / form)
        result = hangwatch.run("show", form, "--json")
        assert not result.stderr, form
        assert json.loads(result.stdout) == {**expected, "bundle": str(path)}, form
        if path.is_file():
            result = run_pipeline(hangwatch, f'cat {form} | "$0" show - --json')
            assert json.loads(result.stdout) == {**expected, "bundle": None}, form


def test_show_reads_its_own_json_from_pipes(hangwatch):
    expected = hangwatch.text("show", BUNDLE).rpartition("Bundle:")[0]
    for script in (
        f'"$0" show --json {BUNDLE} | "$0" show -',
        f'"$0" show - <{BUNDLE}',
        f'"$0" show <(head -c 3 {BUNDLE}; sleep 0.1; tail -c +4 {BUNDLE})',
        f'mkfifo fifo; (sleep 0.1; cat {BUNDLE} >fifo) & "$0" show ./fifo',
    ):
        result = run_pipeline(hangwatch, script)
        assert result.returncode == 0 and result.stdout.startswith(expected), result.stderr


def test_large_core_in_a_pipe(hangwatch, sandbox):
    script = f"""tar -xf {BUNDLE}; truncate -s 20M core
        tar -c summary.json report.json core | "$0" show - &&
        tar -c core report.json | "$0" show -"""
    result = run_pipeline(hangwatch, script)
    assert (result.returncode, result.stderr) == (0, "") and "texture_lock" in result.stdout


def test_merge_reads_every_form_and_counts_copies_once(hangwatch, sandbox):
    size = len(FORMS)
    reports = [report(rank, LOADING if rank == 3 else WAITING, size=size) for rank in range(size)]
    originals = write_reports(sandbox.folder / "originals", reports)
    job = write_reports(sandbox.folder / "job", [])
    for rank, form in enumerate(FORMS):
        write_form(sandbox, originals / f"{rank}.tar.zst", form, job / form)
    expected = hangwatch.json("merge", originals)
    for paths in [job], list(job.iterdir()), [job, originals, job]:
        merged = hangwatch.json("merge", *paths)
        assert (merged["tree"], merged["gaps"], blamed(merged)) == (expected["tree"], [], [3])
    for rank in hangwatch.json("merge", job)["ranks"]:
        shown = json.loads(hangwatch.text("show", rank["bundle"], "--json"))
        assert shown["process"]["pid"] == rank["pid"]


@pytest.mark.parametrize(
    "source",
    [
        "tar -cz job",
        "zip -qr - job",
        "cat job/*",
        'for path in job/*; do "$0" show --json $path; done',
    ],
)
def test_merge_reads_a_whole_job_from_standard_input(hangwatch, sandbox, source):
    write_reports(sandbox.folder / "job", [*waiting(0, 1, 3), report(2, LOADING)])
    merged = json.loads(run_pipeline(hangwatch, f'{source} | "$0" merge - --json').stdout)
    assert (len(merged["ranks"]), merged["gaps"], blamed(merged)) == (4, [], [2])


def test_show_needs_one_bundle_of_an_archive(hangwatch, sandbox):
    write_reports(sandbox.folder / "job", [*waiting(0, 1, 3), report(2, LOADING)])
    sandbox.run("zip", "-qr", "job.zip", "job", check=True)
    assert_one_line(hangwatch.run("show", "job.zip"), 1, "several bundles", "job.zip/job/")
    (culprit,) = hangwatch.json("merge", "job.zip")["verdict"]["culprits"]
    assert culprit["bundle"] == str(sandbox.folder / "job.zip/job/3.tar.zst")
    assert "(pid 1002)" in hangwatch.text("show", culprit["bundle"])
    assert_one_line(hangwatch.run("show", "job.zip/absent"), 1, "no such bundle")


def test_whatever_merge_skips_is_a_gap(hangwatch, sandbox):
    job = write_reports(sandbox.folder / "job", waiting(0))
    write_reports(sandbox.folder / "elsewhere", waiting(1))
    write_bundle(job / ".hidden", {"report.json": json.dumps(report(2, WAITING))})
    (job / "truncated.json").write_text(json.dumps(report(3, WAITING))[:-20])
    script = """ln -s ../elsewhere linked; ln -s . cycle; ln -s absent dangling; mkfifo fifo
        mkdir .directory; touch empty .incident-1 .0.tar.zst.recovered; echo text >report.txt
        echo '{"format": 1}' >other.json; zip -qP password locked.zip 0.tar.zst
        tar -cf mixed.tar 0.tar.zst empty; head -c 999 /dev/zero >zeros"""
    sandbox.run("sh", "-ec", script, cwd=job, check=True)
    merged = hangwatch.json("merge", job)
    assert merged["missing"] == "3"
    assert get_gap_names(merged) == [
        *(".directory", "0.tar.zst", "dangling", "empty", "empty", "fifo", "other.json"),
        *("report.txt", "truncated.json", "zeros"),
    ]
    hangwatch.text("merge", job, "--html", "page.html")
    assert "dangling" in (sandbox.folder / "page.html").read_text()


@pytest.mark.parametrize(
    "source, cause",
    [
        ("true", "empty"),
        ("cat /dev/zero", "zeros"),
        ("yes", "text"),
        (f"tar -xOf {BUNDLE} summary.json", '"threads"'),
        (f"tar -xOf {BUNDLE} report.json | head -c 999", "truncated"),
        (f"tar -xOf {BUNDLE} report.json | iconv -t utf-16 | head -c 999", "UTF-16"),
        (f"zip -qjP password - {BUNDLE}", "encrypted"),
        (f"cp {BUNDLE} b; for i in $(seq 9); do tar -cf a b; mv a b; done; cat b", "archives"),
    ],
)
def test_unreadable_input_names_its_cause(hangwatch, source, cause):
    assert_one_line(run_pipeline(hangwatch, f'{source} | "$0" show -'), 1, cause)


def test_no_damaged_copy_is_skipped_in_silence(hangwatch, sandbox):
    generator = random.Random(1)
    job = write_reports(sandbox.folder / "job", waiting(0, size=200))
    forms = ["renamed", "tar", "gzip", "xz", "zip", "streamed-zip", "json", "utf-16"]
    for index, form in enumerate(forms):
        bundle = write_reports(sandbox.folder / form, waiting(1, size=200)) / "0.tar.zst"
        contents = write_form(sandbox, bundle, form, sandbox.folder / f"whole-{index}").read_bytes()
        directory = write_reports(sandbox.folder / f"damaged-{index}", [])
        for number in range(8):
            offset = generator.randrange(min(len(contents), 1200))
            tail = generator.choice([b"", generator.randbytes(4) + contents[offset + 4 :]])
            path = directory / str(number)
            path.write_bytes(contents[:offset] + tail)
            merged = hangwatch.json("merge", job, path)
            is_read = str(path) in [rank["bundle"] for rank in merged["ranks"]]
            assert is_read or merged["gaps"], (form, offset)


def test_list_finds_other_forms_in_the_store(hangwatch, sandbox):
    sandbox.store.mkdir()
    (sandbox.store / "notes.txt").write_text("notes")
    forms = ["renamed", "zip", "json"]
    paths = [write_form(sandbox, BUNDLE, form, sandbox.store / form) for form in forms]
    process = hangwatch.json("show", BUNDLE)["process"]
    listed = {(entry["bundle"], entry["pid"], entry["kind"]) for entry in hangwatch.json("list")}
    assert listed == {(str(path), process["pid"], "deadlock") for path in paths}
    assert hangwatch.json("show", process["name"])["process"] == process
    (sandbox.folder / "json").write_text(json.dumps(report(7, WAITING)))
    assert "(pid 1007)" in hangwatch.text("show", "json")
