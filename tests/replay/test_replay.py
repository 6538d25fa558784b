"""Each recorded snapshot gets its verdict again, with no process, privilege or GPU."""

import re

import pytest
from harness import replays, schema
from harness.product import ROOT

EXPECTED = replays.load_expected()


@pytest.mark.parametrize("scenario", replays.list_scenarios())
def test_replay(build_directory, scenario):
    path = replays.get_path(scenario)
    report = replays.replay(build_directory, path)
    data = replays.extract_verdict_data(build_directory, path, report)
    assert data == EXPECTED[scenario], report["verdict"]["summary"]


def test_every_expected_verdict_has_a_snapshot():
    assert sorted(EXPECTED) == replays.list_scenarios()


def test_each_rule_gives_a_report_that_fits_the_schema(build_directory):
    for scenario in {data["rule"]: name for name, data in EXPECTED.items()}.values():
        schema.validate(replays.replay(build_directory, replays.get_path(scenario)))


def test_the_manual_lists_the_rules_in_order():
    rules = re.findall(r'\{"([a-z-]+)", ROLE_', (ROOT / "diagnose/rules/rules.c").read_text())
    section = (ROOT / "docs/verdicts.md").read_text().split("\n## Rules\n")[1].split("\n## ")[0]
    assert rules and re.findall(r"^\| `([a-z-]+)` \|", section, re.M) == rules
