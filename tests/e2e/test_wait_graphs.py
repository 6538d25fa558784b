"""Random wait graphs, built from real threads: the verdict agrees with the graph."""

import random

import pytest
from harness.product import culprits
from harness.sandbox import proc_text, wait_for

FUTEX, CLOCK_NANOSLEEP = "202", "230"


def random_graph(rng, with_cycle):
    """For each thread, how it waits and for whom; and the members of the cycle."""
    count = rng.randint(2, 24)
    order = rng.sample(range(count), count)
    cycle = order[: rng.randint(1, min(count, 6))] if with_cycle else []
    targets = dict(zip(cycle, cycle[1:] + cycle[:1]))
    for position, thread in enumerate(order[len(cycle) :], len(cycle)):
        targets[thread] = rng.choice(order[:position] + [None])
    joined, waits = set(), []
    for thread in range(count):
        target = targets[thread]
        # glibc refuses a second joiner, and a join that it can see is mutual.
        may_join = target not in joined and not (thread in cycle and len(cycle) <= 2)
        how = "m" if target == thread else rng.choice("mcrwf" + "j" * may_join)
        joined |= {target} if how == "j" else set()
        waits.append("s0" if target is None else f"{how}{target}")
    return waits, cycle


@pytest.mark.once
@pytest.mark.parametrize("with_cycle", [True, False])
def test_verdict_agrees(hangwatch, test_program, with_cycle):
    for seed in range(30):
        waits, cycle = random_graph(random.Random(seed), with_cycle)
        graph = test_program("wait-graph", "graph", ",".join(waits)).reach()
        tids = {int(index): int(tid) for index, tid in graph.lines("thread")}

        def is_settled():
            first = [proc_text(tid, "syscall") for tid in tids.values()]
            calls = {text.split(" ")[0] for text in first}
            again = [proc_text(tid, "syscall") for tid in tids.values()]
            return calls <= {FUTEX, CLOCK_NANOSLEEP} and first == again

        wait_for(is_settled, "every thread to wait")
        report = hangwatch.json("dump", graph.pid)
        verdict = report["verdict"]
        assert verdict["kind"] == ("deadlock" if cycle else "none"), (waits, verdict)
        assert culprits(report) == {(graph.pid, tids[index]) for index in cycle}, (waits, verdict)
        assert verdict["certainty"] == "proven" or not cycle
        graph.process.kill()
