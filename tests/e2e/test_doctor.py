"""`hangwatch doctor` names what is broken in the GPU software stack, and nothing else."""

import json

import pytest


@pytest.fixture
def library(sandbox):
    def build(name, *flags, source="int nothing;"):
        path = sandbox.folder / name
        path.parent.mkdir(exist_ok=True)
        compiler = "clang-22" if "-m32" in flags else "cc"
        command = [compiler, "-shared", "-fPIC", "-xc", "-", "-xnone", "-o", path, *flags]
        sandbox.run(*command, input=source, check=True)
        return path

    return build


def broken(hangwatch, **env):
    result = hangwatch.run("doctor", "--json", env={key: str(text) for key, text in env.items()})
    findings = [f for section in json.loads(result.stdout)["sections"] for f in section["findings"]]
    assert all(finding["remedy"] for finding in findings if finding["level"] != "ok")
    texts = [finding["text"] for finding in findings if finding["level"] == "broken"]
    assert result.returncode == bool(texts)
    return " ".join(texts)


def register(sandbox, api, library):
    """Returns the setting that has the API's loader use only this driver."""
    if api == "OpenCL":
        # Only the file's own name can say that it is meant for 32-bit programs.
        folder = sandbox.folder / "node-32"
        folder.mkdir(exist_ok=True)
        (folder / "driver.icd").write_text(f"{library}\n")
        return {"OCL_ICD_VENDORS": folder}
    driver = {"library_path": str(library), "api_version": "1.3.0"}
    manifest = sandbox.folder / "driver.json"
    manifest.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
    return {"VK_DRIVER_FILES": manifest}


def test_a_platform_without_devices_gets_a_note(hangwatch):
    words = "Portable Computing Language finds no OpenCL device"
    assert words in hangwatch.run("doctor", env={"POCL_DEVICES": "none"}).stdout
    assert words not in hangwatch.text("doctor")


def test_a_sound_set_up(hangwatch):
    text = hangwatch.text("doctor")
    assert "Portable Computing Language" in text and "llvmpipe" in text and "VK_LAYER_" in text


def test_no_drivers_is_only_a_note(hangwatch, sandbox):
    assert not broken(hangwatch, OCL_ICD_VENDORS=sandbox.folder, VK_DRIVER_FILES=sandbox.folder)


def test_32_bit_loader(hangwatch, sandbox, library):
    wrong = library("debugger/libOpenCL.so.1", "-m32")
    assert f"{wrong} has the wrong ELF class" in broken(hangwatch, LD_LIBRARY_PATH=wrong.parent)
    both = f"{wrong.parent}:/usr/lib/x86_64-linux-gnu"
    assert not broken(hangwatch, LD_LIBRARY_PATH=both)


@pytest.mark.parametrize("through_env", [False, True])
def test_run_names_the_32_bit_loader(hangwatch, sandbox, library, through_env):
    wrong = library("debugger/libOpenCL.so.1", "-m32")
    source = "#include <dlfcn.h>\nint main(int c, char **v) { return !dlopen(v[1], RTLD_NOW); }"
    sandbox.run("cc", "-xc", "-", "-o", "program", input=source, check=True)
    prefix = ["env", f"LD_LIBRARY_PATH={wrong.parent}"] if through_env else []
    env = {} if through_env else {"LD_LIBRARY_PATH": str(wrong.parent)}
    result = hangwatch.run("run", "--", *prefix, "./program", wrong, env=env)
    assert result.returncode == 1 and f"{wrong} has the wrong ELF class" in " ".join(
        result.stderr.split()
    )


def test_run_follows_a_wrapper(hangwatch, sandbox, library):
    wrong = library("debugger/libOpenCL.so.1", "-m32")
    script = f"export LD_LIBRARY_PATH={wrong.parent}; sleep 3; exit 3"
    result = hangwatch.run("run", "sh", "-c", script)
    assert result.returncode == 3
    assert f"{wrong} has the wrong ELF class" in " ".join(result.stderr.split())


def test_run_names_a_library_that_the_program_is_linked_to(hangwatch, sandbox, library):
    folder = library("private/libcuda.so.1", "-Wl,-soname,libcuda.so.1").parent
    flags = ["-Wl,--no-as-needed", folder / "libcuda.so.1", f"-Wl,-rpath,{folder}"]
    sandbox.run(
        "cc", "-xc", "-", "-xnone", "-o", "program", *flags, input="int main() {}", check=True
    )
    wrong = library("private/libcuda.so.1", "-m32")
    result = hangwatch.run("run", "./program")
    assert result.returncode == 127 and f"{wrong} has the wrong ELF" in " ".join(
        result.stderr.split()
    )


@pytest.mark.parametrize("api", ["OpenCL", "Vulkan"])
def test_unloadable_drivers(hangwatch, sandbox, library, api):
    needed = library("libgone.so", "-Wl,-soname,libgone.so")
    needy = library("libneedy.so", "-Wl,--no-as-needed", needed)
    needed.unlink()
    cases = {
        "libabsent.so.1": "libabsent.so.1, is not found",
        sandbox.folder / "libabsent.so": "libabsent.so, is missing",
        library("libnarrow.so", "-m32"): "libnarrow.so, has the wrong ELF class",
        needy: "libneedy.so, needs libgone.so",
        sandbox.folder / "bus.txt": "bus.txt, cannot be loaded",
    }
    (sandbox.folder / "bus.txt").write_text("not a library\n" * 100)
    for driver, words in cases.items():
        assert words in broken(hangwatch, **register(sandbox, api, driver))


@pytest.mark.once
@pytest.mark.parametrize("fault, words", [("abort()", "SIGABRT"), ("pause()", "no answer")])
def test_driver_that_crashes_or_hangs(hangwatch, sandbox, library, fault, words):
    source = f"void abort(), pause(); __attribute__((constructor)) void start() {{ {fault}; }}"
    text = broken(
        hangwatch, **register(sandbox, "OpenCL", library("libbad.so", "-w", source=source))
    )
    assert "driver.icd" in text and words in text


def test_registration_saved_with_crlf(hangwatch, sandbox):
    assert "carriage return" in broken(hangwatch, **register(sandbox, "OpenCL", "libpocl.so.2\r"))
