"""The daemon catches each kind of hang unasked."""

import dataclasses
import os
import time

import pytest
from harness.hangs import HANGS, Staged
from harness.product import culprits, prose
from harness.sandbox import check_each

pytestmark = pytest.mark.root

SLEEPING = [hang for hang in HANGS if not hang.is_busy and not hang.server]
OTHERS = [hang for hang in HANGS if hang not in SLEEPING]


def catch(hangwatch, hangs, stripped):
    hangwatch.start_daemon()
    staged = [Staged(hangwatch, hang, stripped) for hang in hangs]
    for one in staged:
        one.test_program.release()
    check_each(
        staged, lambda one: one.check(hangwatch.await_report(one.pid)), lambda one: one.hang.name
    )
    filed = [entry["pid"] for entry in hangwatch.json("list")]
    assert sorted(filed) == sorted(one.pid for one in staged)


@pytest.mark.parametrize("stripped", [False, True], ids=["symbols", "stripped"])
def test_sleeping_hangs_all_at_once(hangwatch, stripped):
    catch(hangwatch, SLEEPING, stripped)


@pytest.mark.sanitized
@pytest.mark.parametrize("hang", OTHERS, ids=lambda hang: hang.name)
def test_hang(hangwatch, hang):
    catch(hangwatch, [hang], stripped=False)


@pytest.mark.once
@pytest.mark.parametrize("hang", OTHERS, ids=lambda hang: hang.name)
def test_stripped_hang(hangwatch, hang):
    catch(hangwatch, [hang], stripped=True)


# Beside a listener, each of these is a server that awaits its first request.
LIKE_IDLE_SERVERS = (
    "locks-lost-",
    "futex-vectors-",
    "processes-poll-own-pipe",
    "mishaps-leaked-write-end",
    "spins-starpu-tag",
)
# Another thread could take part, so a cycle through a pipe is no longer proven.
RULES_BESIDE_BACKGROUND = ("awaited-thread-stuck", "cycle-stopped", "lock-holder-stuck")


def add_background(hang):
    rules, env = (hang.rule, *RULES_BESIDE_BACKGROUND), {**hang.env, "WITH_BACKGROUND": "1"}
    return dataclasses.replace(hang, rule=rules, env=env)


DISTINCT = [
    hang for hang in HANGS if not hang.server and not hang.name.startswith(LIKE_IDLE_SERVERS)
]
BESIDE_BACKGROUND = [
    [hang for hang in DISTINCT if not hang.is_busy],
    *([hang] for hang in DISTINCT if hang.is_busy),
]


@pytest.mark.once
@pytest.mark.parametrize("hangs", BESIDE_BACKGROUND, ids=lambda hangs: hangs[0].name)
def test_beside_a_ticker_a_listener_and_a_handler(hangwatch, hangs):
    hangwatch.start_daemon("[thresholds]\nlong-wait = 3s\n")
    staged = [Staged(hangwatch, add_background(hang)) for hang in hangs]
    # A ticker that was created just before a wait may have been given the work.
    time.sleep(0.5)
    for one in staged:
        one.test_program.release()

    def check(one):
        report = hangwatch.await_report(one.pid)
        verdict = report["verdict"]
        assert verdict["kind"] == one.hang.kind, prose(report)
        assert verdict["rule"] in one.hang.rule, prose(report)
        assert culprits(report) & one.test_program.culprits or not one.test_program.culprits

    check_each(staged, check, lambda one: one.hang.name)


@pytest.mark.once
@pytest.mark.alone
def test_yielding_loop_that_a_crowd_starves(hangwatch, test_program):
    for _ in range(2 * os.cpu_count()):
        test_program("healthy", "vector-loop").reach()
    catch(hangwatch, [hang for hang in HANGS if hang.name == "spins-yield"], stripped=False)
