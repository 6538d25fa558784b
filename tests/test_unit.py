"""Runs the C unit tests."""

import pytest
from harness.product import ROOT


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "tests/unit").glob("*.c")))
def test_unit(installation, sandbox, name):
    result = sandbox.run(installation.build / "tests/unit" / name)
    assert result.returncode == 0 and "\nok " in result.stdout, result.stdout + result.stderr
