"""Checks reports against the published schema."""

import functools
import json
from pathlib import Path

PATH = Path(__file__).resolve().parents[2] / "docs/report.schema.json"
# The schema allows the members that later releases add, but ours must all be in it.
CLOSED = ["process", "verdict", "frame", "thread", "gpu", "api"]


@functools.cache
def _validator():
    import jsonschema  # The demo uses the harness too, and goes without.

    schema = json.loads(PATH.read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    for part in schema, *(schema["$defs"][name] for name in CLOSED):
        part["additionalProperties"] = False
    return jsonschema.Draft202012Validator(schema)


def validate(report):
    """The validator is slow, so of many threads and frames it gets those at the ends."""

    def ends(items, count):
        return items if len(items) <= 2 * count else items[:count] + items[-count:]

    threads = [{**one, "frames": ends(one["frames"], 12)} for one in ends(report["threads"], 3)]
    _validator().validate({**report, "threads": threads})
