"""The hardware suite: on a GPU where there is one, and otherwise as far as it goes without."""

import dataclasses
import os
import shutil
import subprocess
import tarfile

import pytest
from gpu.results import find_fault, format_table
from gpu.runner import compile_cuda, run_phase
from gpu.scenarios import CUDA_PHASES, OPENCL_PHASES, make_healthy
from harness.product import ROOT

pytestmark = pytest.mark.once


def run_suite(installation, sandbox, *arguments, **options):
    command = [ROOT / "tests/gpu/run", "--prefix", installation.prefix, *arguments]
    return sandbox.run(*command, **options)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_cuda_compiles_and_has_every_case(tmp_path):
    usage = subprocess.run([compile_cuda(tmp_path)], capture_output=True, text=True).stderr
    cases = {one.case for phase in CUDA_PHASES for one in phase if one.program == "cuda"}
    assert set(usage.splitlines()[1:]) == cases


def test_runner_on_pocl(installation, sandbox):
    result = run_suite(installation, sandbox, "--suite=opencl")
    assert "WRONG" not in result.stdout.replace("WRONG: late", ""), result.stdout + result.stderr
    with tarfile.open(sandbox.folder / "gpu-results.tar.gz") as archive:
        unasked = [name for name in archive.getnames() if ".unasked-" in name]
        assert unasked == ["gpu-results/opencl-unset-event.unasked-0.tar.zst"]
        assert archive.extractfile("gpu-results/table.txt").read().decode() == result.stdout
    assert "must be a new file" in run_suite(installation, sandbox, "--suite=opencl").stderr


def test_wrong_answers_are_called_wrong(installation, tmp_path):
    stuck = OPENCL_PHASES[0][1]
    scenarios = [stuck, make_healthy("opencl", "steps", 0.1), make_healthy("absent", "steps")]
    hang, healthy, absent = run_phase(installation.prefix, scenarios, None, tmp_path)

    def judge(result, **changes):
        scenario = dataclasses.replace(stuck, **changes)
        return find_fault(dataclasses.replace(result, scenario=scenario))

    assert judge(hang, promised_seconds=60) == ""
    assert judge(hang, promised_seconds=0.1) == "late"
    assert judge(hang, kinds=()) == "false alarm"
    assert judge(hang, kinds=("spin",)) == "wrong kind"
    assert judge(hang, function="elsewhere") == "no culprit in elsewhere"
    assert judge(healthy) == "missed"
    assert find_fault(absent) == "the program exited with status 2"
    assert format_table([healthy, absent]).endswith("1 right, 1 wrong\n")


def test_without_a_gpu_it_is_skipped(installation, sandbox):
    tools = sandbox.folder / "tools"
    tools.mkdir()
    for name in "python3", "dirname", "realpath":
        (tools / name).symlink_to(shutil.which(name, path=os.defpath))
    result = run_suite(installation, sandbox, env={"PATH": str(tools)})
    assert (result.returncode, result.stdout) == (77, "Skipped: nvidia-smi lists no GPU.\n")
