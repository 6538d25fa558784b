"""show --html, merge --html and show --markdown."""

import json
import re

import pytest
from harness.browser import Browser
from harness.product import ROOT
from harness.ranks import frame, report, thread, write_bundle, write_reports
from harness.sandbox import wait_for

pytestmark = pytest.mark.sanitized

BOXES = (
    "[...document.querySelectorAll('%s')]"
    ".map(e => ({text: e.textContent, width: e.getBoundingClientRect().width}))"
)


@pytest.fixture
def browser(sandbox):
    return Browser(sandbox)


def page_of(hangwatch, *arguments):
    path = hangwatch.sandbox.folder / "page.html"
    assert hangwatch.text(*arguments, "--html", path) == ""
    return path


def brightness(browser, style):
    colour = browser.evaluate(f"getComputedStyle(document.body).{style}")
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 765


def assert_sound(browser, path):
    """In both schemes, it fetches nothing, logs nothing, fits its window and can be read."""
    for scheme, background in ("dark", 0), ("light", 1):
        browser.open(path, scheme)
        fetched = {
            request["request"]["url"] for request in browser.seen("Network.requestWillBeSent")
        }
        assert fetched == {path.as_uri()} and not browser.seen("Log.entryAdded")
        assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert round(brightness(browser, "backgroundColor")) == background
        assert round(brightness(browser, "color")) == 1 - background


def texts(browser, selector):
    return [box["text"] for box in browser.evaluate(BOXES % selector)]


@pytest.mark.root
def test_three_threads_in_a_deadlock(hangwatch, test_program, browser):
    hangwatch.start_daemon()
    hung = test_program("locks", "mutex-order", gpu=True)
    hangwatch.await_clients(hung.pid)
    verdict = hangwatch.await_report(hung.reach().pid)["verdict"]
    assert_sound(browser, page_of(hangwatch, "show"))
    assert texts(browser, "h1") == [f"locks (pid {hung.pid}): deadlock, proven"]
    assert texts(browser, ".summary") == [verdict["summary"]]
    nodes = " ".join(texts(browser, ".node.culprit"))
    assert all(f"thread {tid}" in nodes for _, tid in hung.culprits) and "scene_lock" in nodes
    assert len(texts(browser, "path.cycle")) == 2 and texts(browser, "text.cycle") == ["cycle"]
    assert "lock_in_order" in texts(browser, ".frame.culprit") and "main" in texts(
        browser, ".frame"
    )
    assert len(texts(browser, ".charts svg")) == 3 and texts(browser, ".charts rect")
    assert "Driver state" in texts(browser, "h2")


def test_a_culprit_stands_out_among_a_thousand_threads(hangwatch, test_program, browser):
    crowd = test_program("many-threads", "one-stuck", 1000).reach()
    wait_for(lambda: hangwatch.json("dump", crowd.pid)["verdict"]["kind"] == "deadlock", "the hang")
    path = page_of(hangwatch, "show")
    assert_sound(browser, path)
    stuck = [
        box for box in browser.evaluate(BOXES % ".frame.culprit") if box["text"] == "lock_twice"
    ]
    assert stuck[0]["width"] > 150 and "1000 threads" in texts(browser, ".count")
    assert path.stat().st_size < 100_000


def test_the_agents_work_and_an_old_bundle(hangwatch, installation, browser):
    hangwatch.run("run", "--kill", installation.programs / "opencl", "unset-event")
    browser.open(page_of(hangwatch, "show"))
    assert (
        "Outstanding work" in texts(browser, "h2") and "kernel nothing" in texts(browser, "pre")[0]
    )
    assert_sound(browser, page_of(hangwatch, "show", ROOT / "tests/fixtures/format-1.tar.zst"))
    assert len(texts(browser, ".node.culprit")) == 2


def test_merge(hangwatch, sandbox, browser):
    waiting = [thread(frame("main", line=9), frame("MPI_Barrier", "libmpi.so.40"))]
    loading = [thread(frame("main", line=9), frame("load", line=30))]
    ranks = [report(rank, loading if rank == 17 else waiting, size=64) for rank in range(64)]
    assert_sound(browser, page_of(hangwatch, "merge", write_reports(sandbox.folder / "job", ranks)))
    assert texts(browser, ".frame.culprit") == ["main", "load"]
    assert texts(browser, ".count") == ["rank 17", "ranks 0-16,18-63"]


def test_what_a_process_names_stays_text(hangwatch, sandbox, browser):
    evil = "\"'><img src=x></pre></title></svg><script>1</script>\n# [a](b) @me ``` \x1b[2J"
    wait = {"pid": 1000, "tid": 1, "what": evil, "on": [{"pid": 1000, "tid": 1}]}
    verdict = {
        "kind": evil,
        "summary": evil,
        "chain": [evil],
        "next": evil,
        "waits": [wait],
        "culprits": [wait],
    }
    made = report(0, [thread(frame(evil, evil), name=evil)], verdict=verdict)
    made["process"].update(name=evil, command=[evil])
    made["gpu"] = {"devices": [{"path": evil}]}
    write_bundle(sandbox.folder / "evil.tar.zst", {"report.json": json.dumps(made)})
    assert_sound(browser, page_of(hangwatch, "show", "evil.tar.zst"))
    assert not texts(browser, "img, script") and "<img src=x>" in texts(browser, ".frame")[0]
    markdown = hangwatch.text("show", "evil.tar.zst", "--markdown")
    prose = "\n".join(line for line in markdown.splitlines() if not line.startswith("    "))
    assert "\x1b" not in markdown and not re.search(r"(?<!\\)[<`\[]|@me|^# ", prose, re.M)


def test_markdown(hangwatch, test_program):
    hung = test_program("locks", "mutex-order", gpu=True, env={"MESA_DEBUG": "1"}).reach()
    wait_for(lambda: hangwatch.json("dump", hung.pid)["verdict"]["kind"] == "deadlock", "the hang")
    text = hangwatch.text("show", "--markdown")
    assert text.startswith(f"### locks (pid {hung.pid}): deadlock, proven\n\n**Verdict:** Threads ")
    assert "waits for mutex scene_lock" in text and re.search(r"\n      #\d +lock_in_order", text)
    assert "\n    Environment: MESA_DEBUG=1\n" in text and "pocl_" not in text
