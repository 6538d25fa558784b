"""A secret in an argument, a title or a URL is in nothing that hangwatch writes."""

import json
import random
import shutil
import string
import tarfile
from io import BytesIO

import pytest
from harness import displays
from harness.product import BUS_NAME, prose
from harness.sandbox import NOBODY, proc_text, wait_for
from harness.programs import Program

PYTHON = "/usr/bin/python3"
# A name holds 15 bytes of a title, so a part of a secret counts as a leak too.
LEAK_LENGTH = 7
ALPHABETS = [
    string.ascii_letters + string.digits,
    string.ascii_letters + string.digits + "-_",
    string.digits + "abcdef",
    string.ascii_lowercase,
]
ARGUMENT_FORMS = [
    ["{}"],
    ["hf_{}"],
    ["-p{}"],
    ["-k", "{}"],
    ["--db-pass={}"],
    ["--jwt", "{}"],
    ["--user", "bob:{}"],
    ["-Ddb.pw={}"],
    ["DB={}"],
    ["-H", "X-Custom: {}"],
    ["-c", "token = '{}'"],
    ["--data", '{{"a": "{}"}}'],
    ["https://host.example/a?b=1&sig={}"],
    ["https://hooks.example/services/T0/B0/{}"],
    ["--url=redis://:{}@host.example/0"],
    ["git@{}.example:repo"],
]
TITLE_FORMS = ["w {}", "w: {}", "w -p{}", "w --k {}", "w k={}", "w b:{}@db", "w:{}", "a://{}/b"]
FILE_FORMS = ["cache-{}.lock", "{}.part", "page?sig={}"]

# It takes its title and the names of its files from a file, so that they are not arguments too.
PROGRAM = """import ctypes, fcntl, json, mmap, os, sys, threading, time
libc = ctypes.CDLL(None)
plan = json.load(open("plan.json"))

def set_name(name):
    libc.prctl(15, name.encode()[:15], 0, 0, 0)

def set_title(title):
    fields = open("/proc/self/stat").read().rpartition(") ")[2].split()
    start, end = int(fields[45]), int(fields[46])
    ctypes.memmove(start, title.encode().ljust(end - start, b"\\0"), end - start)
    set_name(title)

def start_thread(name):
    started = threading.Event()
    def run():
        if name:
            set_name(name)
        started.set()
        threading.Event().wait()
    threading.Thread(target=run, daemon=True).start()
    started.wait()

if "child_title" in plan:
    reader, writer = os.pipe()
    if os.fork() == 0:
        set_title(plan["child_title"])
        os.write(writer, b"x")
        libc.pause()
    os.read(reader, 1)
if "title" in plan:
    set_title(plan["title"])
for name in plan.get("thread_names", []):
    start_thread(name)
files = [open(name, "w+b") for name in plan.get("files", [])]
mappings = [file.truncate(1) and mmap.mmap(file.fileno(), 1) for file in files]
print("ready", flush=True)
if "registers" in plan:
    libc.syscall(34, *map(ctypes.c_uint64, plan["registers"]))
while "polled_path" in plan and not os.path.exists(plan["polled_path"]):
    pass
if files:
    fcntl.flock(files[0], fcntl.LOCK_EX)
    fcntl.flock(second := open(files[0].name), fcntl.LOCK_EX)
mutex = ctypes.create_string_buffer(64)
libc.pthread_mutex_lock(mutex)
libc.pthread_mutex_lock(mutex)
"""


def start_program(sandbox, arguments=(), env=None, user=None, **plan):
    (sandbox.folder / "train.py").write_text(PROGRAM)
    (sandbox.folder / "plan.json").write_text(json.dumps(plan))
    # The title overwrites the arguments, and needs their space.
    padding = ["0"] * 60 if "title" in plan else []
    return Program(sandbox, PYTHON, "train.py", *arguments, *padding, env=env, user=user)


def generate_secret(generator):
    alphabet = generator.choice(ALPHABETS)
    length = generator.randrange(16, 40)
    return generator.choice(string.ascii_lowercase) + "".join(generator.choices(alphabet, k=length))


def read_members(sandbox, bundle):
    archive = sandbox.run("zstd", "-dc", bundle, check=True, text=False).stdout
    with tarfile.open(fileobj=BytesIO(archive)) as tar:
        return {member.name: tar.extractfile(member).read().decode() for member in tar}


def collect_outputs(hangwatch, pid):
    report = hangwatch.json("dump", pid)
    page = hangwatch.sandbox.folder / f"page-{pid}.html"
    hangwatch.text("show", "--html", page, report["bundle"])
    return report, {
        **read_members(hangwatch.sandbox, report["bundle"]),
        "file name": report["bundle"],
        "page": page.read_text(),
        "stack": hangwatch.text("stack", pid),
        "list": hangwatch.text("list"),
    }


def find_leaks(secrets, outputs):
    parts = {
        secret[index : index + LEAK_LENGTH]
        for secret in secrets
        for index in range(len(secret) - LEAK_LENGTH + 1)
    }
    return sorted((name, part) for name, text in outputs.items() for part in parts if part in text)


@pytest.mark.parametrize("seed", range(8))
def test_random_secrets_are_in_no_output(hangwatch, sandbox, seed):
    generator = random.Random(seed)
    secrets = [generate_secret(generator) for _ in range(len(ARGUMENT_FORMS) + 3)]
    *argument_secrets, title_secret, child_secret, setting_secret = secrets
    forms = generator.sample(ARGUMENT_FORMS, len(ARGUMENT_FORMS))
    arguments = [
        word.format(secret) for form, secret in zip(forms, argument_secrets) for word in form
    ]
    plan = {"child_title": generator.choice(TITLE_FORMS).format(child_secret)}
    if seed % 2:
        plan["title"] = " ".join([generator.choice(TITLE_FORMS).format(title_secret), *arguments])
    plan["files"] = [form.format(generator.choice(argument_secrets)) for form in FILE_FORMS]
    plan["thread_names"] = [None, "loader-1"]
    if seed % 4 == 0:
        plan["polled_path"] = f"/absent/{generator.choice(argument_secrets)}"
    env = {"NCCL_PLUGIN_ID": setting_secret, "LD_LIBRARY_PATH": f"/usr/lib:/{setting_secret}"}
    program = start_program(sandbox, arguments, env, **plan)
    report, outputs = collect_outputs(hangwatch, program.pid)
    assert find_leaks(secrets, outputs) == []
    assert report["threads"][2]["name"] == "loader-1" and len(report["process"]["children"]) == 1
    assert "--db-pass=***" in " ".join(report["process"]["command"])
    assert f"{sandbox.folder}/page?***" in outputs[f"proc/{program.pid}/descriptors"]


def test_a_password_that_is_a_word_is_dropped_from_names(hangwatch, sandbox):
    plan = {"title": "w swordfish", "child_title": "c marmalade", "files": ["swordfish.lock"]}
    program = start_program(sandbox, thread_names=[None, "Web Content"], **plan)
    wait_for(lambda: proc_text(program.pid, "syscall").startswith("73 "), "the call of flock")
    report, outputs = collect_outputs(hangwatch, program.pid)
    assert find_leaks(["swordfish", "marmalade"], outputs) == []
    assert [thread["name"] for thread in report["threads"]] == ["w ***", "w ***", "Web Content"]
    assert f"for a lock on {sandbox.folder}/***" in prose(report)


def test_an_ordinary_command_is_kept(hangwatch, sandbox):
    (sandbox.folder / "conf.yaml").touch()
    (sandbox.folder / "data").mkdir()
    arguments = ["--lr", "3e-4", "--config", "conf.yaml", "--max-tokens", "512", "--data=data/"]
    program = start_program(sandbox, [*arguments, "--out", "absent.yaml"])
    command = hangwatch.json("dump", program.pid)["process"]["command"]
    assert command == [PYTHON, "train.py", *arguments, "--out", "***"]


@pytest.mark.root
def test_paths_are_checked_with_the_credentials_of_the_process(hangwatch, sandbox):
    for name, mode in ("open", 0o755), ("closed", 0o700):
        (sandbox.folder / name).mkdir(mode)
        (sandbox.folder / name / "file").touch()
    program = start_program(sandbox, ["open/file", "closed/file", "closed/absent"], user=NOBODY)
    command = hangwatch.json("dump", program.pid)["process"]["command"]
    assert command[2:] == ["open/file", "closed/***", "closed/***"]


@pytest.mark.root
def test_paths_are_checked_in_the_mount_namespace_of_the_process(hangwatch, sandbox):
    (sandbox.folder / "mount").mkdir()
    (sandbox.folder / "mount/outer").touch()
    script = 'mount -t tmpfs none mount && touch mount/inner && exec "$@"'
    code = "import time; print('ready', flush=True); time.sleep(600)"
    paths = [f"{sandbox.folder}/mount/{name}" for name in ("inner", "outer")]
    wrapper = ["unshare", "--mount", "sh", "-c", script, "sh"]
    program = Program(sandbox, PYTHON, "-c", code, *paths, wrapper=wrapper)
    command = hangwatch.json("dump", program.pid)["process"]["command"]
    assert command[1:] == ["-c", "***", paths[0], f"{sandbox.folder}/mount/***"]


def test_registers_hold_only_addresses_and_small_numbers(hangwatch, sandbox):
    text, short_text = (int.from_bytes(word, "little") for word in (b"password", b"pass1"))
    program = start_program(sandbox, registers=[text, 512, short_text, 2**64 - 1])
    wait_for(lambda: proc_text(program.pid, "syscall").startswith("34 "), "the call of pause")
    registers = hangwatch.json("dump", program.pid)["threads"][0]["registers"]
    assert not {hex(text), hex(short_text)} & set(registers.values())
    assert (registers["rsi"], registers["r10"]) == (hex(512), hex(2**64 - 1))
    assert {"rip", "rsp"} <= set(registers)


def test_ten_arguments_of_5000_urls(hangwatch, sandbox):
    argument = ",".join(f"http://h:{index}/a1B{index}" for index in range(5000))
    program = start_program(sandbox, [argument] * 10)
    assert hangwatch.json("dump", program.pid)["process"]["command"][2:] == ["http://***"] * 10


@pytest.mark.root
@pytest.mark.parametrize("prefix, secret", [("w -p", "x7Kq2mFz9Lw4"), ("w ", "x7Kq2mFz9Lw4")])
def test_the_daemon_publishes_no_secret_of_a_title(hangwatch, sandbox, prefix, secret):
    hangwatch.start_daemon(f"[metrics]\ntextfile-folder = {sandbox.folder}\n")
    monitor = sandbox.start("dbus-monitor", "--system", f"interface={BUS_NAME},member=Incident")
    wait_for(monitor.log.read_text, "dbus-monitor to connect")
    program = start_program(sandbox, title=prefix + secret, thread_names=[None])
    hangwatch.text("watch", program.pid)
    report = hangwatch.await_report(program.pid)
    metrics = sandbox.folder / "hangwatch.prom"
    wait_for(lambda: report["bundle"] in monitor.log.read_text(), "the Incident signal")
    wait_for(lambda: f'pid="{program.pid}"' in metrics.read_text(), "the incident's metric")
    outputs = {
        "signal": monitor.log.read_text(),
        "metrics": metrics.read_text(),
        "log": hangwatch.log(),
        "status": hangwatch.text("status", program.pid, "--json"),
        "store": " ".join(path.name for path in sandbox.store.iterdir()),
    }
    assert find_leaks([secret], outputs) == []
    assert hangwatch.clients()[program.pid]["name"] == prefix + "***"


@pytest.mark.root
def test_status_tells_a_title_from_a_name(hangwatch, sandbox):
    hangwatch.start_daemon()
    titled = start_program(sandbox, title="w swordfish", thread_names=[None, "Web Content"])
    hangwatch.text("watch", titled.pid)

    def get_names():
        (client,) = hangwatch.json("status", titled.pid)["clients"]
        assert "sword" not in json.dumps(client)
        return [client["name"], *(thread["name"] for thread in client["threads"])]

    wait_for(lambda: get_names() == ["w ***"] * 3 + ["Web Content"], "the title to be read")


def test_a_program_keeps_the_name_of_its_file(hangwatch, installation, sandbox):
    path = shutil.copy(installation.programs / "awkward", sandbox.folder / "a1b2c3d4e5")
    program = Program(sandbox, path, "idle")
    process = hangwatch.json("dump", "a1b2c3d4e5")["process"]
    assert (process["pid"], process["name"]) == (program.pid, "a1b2c3d4e5")


def test_run_names_no_secret_of_a_failed_command(hangwatch):
    code = "import ctypes, sys, time; ctypes.CDLL(None).prctl(15, sys.argv[1].encode()); "
    result = hangwatch.run("run", "--", PYTHON, "-c", code + "time.sleep(1); exit(3)", "k2mfzqa")
    assert result.returncode == 3 and "Threads when last seen" in result.stderr
    assert "k2mfzqa" not in result.stderr


def test_an_x_server_log_loses_command_lines_and_urls(hangwatch, sandbox):
    secret = "x7Kq2mFz9Lw4"
    server = displays.start_xorg(sandbox)
    (log_path,) = sandbox.folder.glob("xorg-*.txt")
    with log_path.open("a") as log:
        log.write(
            f"Kernel command line: quiet iscsi_pw={secret}\n(II) https://a.example/{secret}\n"
        )
    log = hangwatch.member(hangwatch.json("dump", server.pid), "gpu/Xorg.log")
    assert secret not in log and "iscsi_pw=***" in log and "X.Org X Server" in log
