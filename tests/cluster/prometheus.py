#!/usr/bin/python3
"""Gives a hang's metrics to a real node_exporter, and those and the rules to promtool. Needs root.

usage: prometheus.py BUILD
"""

import json
import re
import shutil
import sys
import urllib.request
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import cluster  # noqa: E402
from harness.product import ROOT, Hangwatch, Installation  # noqa: E402
from harness.sandbox import Sandbox, wait_for  # noqa: E402
from harness.programs import Program  # noqa: E402

ADDRESS = "127.0.0.1:9100"
RULES = ROOT / "packaging/hangwatch.rules.yml"


def scrape():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open(f"http://{ADDRESS}/metrics").read().decode()
    except OSError:
        return ""


def promtool(sandbox, *arguments, **options):
    result = sandbox.run("promtool", *arguments, **options)
    print("promtool", *arguments[:2], result.stdout + result.stderr)
    assert result.returncode == 0


def check_alerts(sandbox, page):
    """Replays the scraped series, unchanging, as from a daemon that froze after a hang."""

    def firing(minute, alert, count):
        expr = f'count(ALERTS{{alertname="{alert}",alertstate="firing"}}) or vector(0)'
        return {"expr": expr, "eval_time": f"{minute}m", "exp_samples": [{"value": count}]}

    hung = re.search(r"^(hangwatch_hung_process{.*}) 1$", page, re.M)[1]
    updated = re.search(r"^hangwatch_updated\w+", page, re.M)[0]
    series = [{"series": hung, "values": "1x5"}, {"series": updated, "values": "0x5"}]
    expected = [firing(0, "ProcessHung", 0), firing(2, "ProcessHung", 1)]
    expected += [firing(1, "HangwatchStale", 0), firing(4, "HangwatchStale", 1)]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": expected}
    path = sandbox.folder / "alerts.yml"
    path.write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    promtool(sandbox, "test", "rules", path)


def check(hangwatch, sandbox):
    hangwatch.start_daemon(f"[metrics]\ntextfile-folder = {sandbox.folder}\n")
    sandbox.start(
        "prometheus-node-exporter",
        f"--web.listen-address={ADDRESS}",
        "--collector.disable-defaults",
        "--collector.textfile",
        f"--collector.textfile.directory={sandbox.folder}",
    )
    program = shutil.copy(hangwatch.installation.programs / "locks", sandbox.folder / 'a"b\\c\n')
    env = {"SLURM_JOB_ID": "7", "PMI_RANK": "2"}
    Program(sandbox, program, "mutex-order", gpu=True, env=env).reach()
    wait_for(lambda: "hangwatch_hung_process{" in scrape(), "the incident's metric")
    page = scrape()
    print(*re.findall(r"^(?:hangwatch|node_textfile_scrape).*", page, re.M), sep="\n")
    assert "\nnode_textfile_scrape_error 0\n" in page
    promtool(sandbox, "check", "metrics", input=(sandbox.folder / "hangwatch.prom").read_text())
    promtool(sandbox, "check", "rules", RULES)
    check_alerts(sandbox, page)


def main(build):
    cluster.install("iproute2")
    cluster.isolate("prometheus-node-exporter", "prometheus")
    with Installation(build) as installation, Sandbox() as sandbox:
        check(Hangwatch(installation, sandbox), sandbox)
    print("passed")


if __name__ == "__main__":
    main(*sys.argv[1:])
