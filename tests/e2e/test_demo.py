import sys

import pytest
from harness.product import ROOT


@pytest.mark.once
def test_demo_ends_with_the_hang_that_it_caught(installation, sandbox):
    result = sandbox.run(sys.executable, ROOT / "tests/demo.py", installation.build, timeout=120)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("Xorg (pid ") and "spins in wait_for_ring" in " ".join(
        result.stdout.split()
    )
