"""HangTracker calls no clock and no I/O function, and its input can be recorded."""

import json
import re

import pytest

ALLOWED_SYMBOL = re.compile(
    r"mem(set|cpy|move)|verdict_is_hang|g_assertion_message_expr|_GLOBAL_OFFSET_TABLE_"
    r"|__(stack_chk|asan|ubsan|gcov)_\w+"
)


@pytest.mark.once
def test_tracker_references_only_pure_functions(installation, sandbox):
    library = installation.build / "daemon/incident/libhang-tracker.a"

    def list_symbols(option):
        return set(sandbox.run("nm", "--just-symbols", option, library, check=True).stdout.split())

    defined = list_symbols("--defined-only")
    external = list_symbols("--undefined-only") - defined
    assert "hang_tracker_handle_event" in defined and "verdict_is_hang" in external
    assert not [symbol for symbol in external if not ALLOWED_SYMBOL.fullmatch(symbol)]


@pytest.mark.root
@pytest.mark.once
def test_daemon_records_a_timeline(hangwatch, sandbox, test_program):
    path = sandbox.folder / "timeline.jsonl"
    hangwatch.start_daemon(env={"HANGWATCH_TIMELINE": str(path)})
    program = test_program("locks", "mutex-order", gpu=True).reach()
    hangwatch.await_report(program.pid)
    hangwatch.stop_daemon()
    events = [json.loads(line) for line in path.read_text().splitlines()]
    events = [event for event in events if event["pid"] == program.pid]
    assert any(event["event"] == "sample" and "locks" in event for event in events)
    assert any(event.get("kind") == "deadlock" and event.get("is_proven") for event in events)
