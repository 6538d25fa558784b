"""Runs the tests in guest/ on Debian's kernels."""

import shutil
import sys

import harness.recording
import harness.sandbox
import pytest
from harness import vm
from harness.product import ROOT


@pytest.mark.root
@pytest.mark.once
@pytest.mark.alone
def test_kernels(installation, sandbox, request):
    command = [sys.executable, "-m", "pytest", "-q", "--assert=plain", ROOT / "tests/vm/guest"]
    command += ["--build", installation.folder, "-k", request.config.getoption("guest")]
    command += ["--wait-timeout", harness.sandbox.wait_timeout]
    record_directory = harness.recording.output_directory
    command += ["--record=/mnt/shared/snapshots"] if record_directory else []
    for series in vm.KERNELS:
        vm.fetch_kernel(series)
    machines = {series: vm.boot(sandbox, series, *command) for series in vm.KERNELS}
    vm.assert_success(machines)
    if record_directory:
        newest = machines[list(vm.KERNELS)[-1]]
        shutil.copytree(newest.shared / "snapshots", record_directory, dirs_exist_ok=True)
