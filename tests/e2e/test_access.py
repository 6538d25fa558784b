"""Two ordinary users and one daemon: who sees what, and what a bundle gives away."""

import json
import os
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.product import culprits
from harness.sandbox import NOBODY, wait_for
from harness.programs import Program

pytestmark = pytest.mark.root

# Both have accounts on any Debian system, as the bus demands.
ALICE, BOB = NOBODY, 1
METHODS = [
    ("Dump",),
    ("Capture", "boolean:false"),
    ("Capture", "boolean:true"),
    ("Stacks",),
    ("Watch",),
]


def refusals(hangwatch, user, pid, **options):
    results = (
        hangwatch.call(name, f"uint32:{pid}", *rest, user=user, **options)
        for name, *rest in METHODS
    )
    return {result.stderr.split(":")[0].rpartition(".")[2] for result in results}


def listed(hangwatch, user):
    numbers = re.findall(
        r"struct {\s*uint32 (\d+)", hangwatch.call("ListClients", user=user).stdout
    )
    assert set(map(int, numbers)) == {
        c["pid"] for c in hangwatch.json("status", user=user)["clients"]
    }
    return set(map(int, numbers))


def everything_in(hangwatch, bundle):
    return hangwatch.sandbox.run("tar", "-xOf", bundle, check=True).stdout


def test_each_user_reaches_only_their_own(hangwatch, test_program):
    hangwatch.start_daemon()
    pids = {
        user: test_program("clients", "idle", gpu=True, user=user).pid
        for user in (ALICE, BOB, None)
    }
    hangwatch.await_clients(*pids.values())
    for user, other in (ALICE, BOB), (BOB, ALICE):
        assert listed(hangwatch, user) == {pids[user]}
        assert refusals(hangwatch, user, pids[user]) == {""}
        for pid in pids[other], pids[None]:
            assert refusals(hangwatch, user, pid) == {"AccessDenied"}
            assert hangwatch.json("status", pid, user=user)["clients"] == []
            assert "no permission" in hangwatch.run("dump", pid, user=user).stderr
        assert refusals(hangwatch, None, pids[user]) == {""}
    report = hangwatch.json("dump", pids[ALICE], "-o", "own.tar.zst", user=ALICE)
    assert report["threads"][0]["kernel_frames"] and report["gaps"] == []


def test_what_a_user_could_not_trace_is_roots_alone(hangwatch, installation, sandbox, test_program):
    def set_id(name, mode):
        program = shutil.copy(installation.programs / "awkward", sandbox.folder / name)
        os.chown(program, BOB, BOB)
        os.chmod(program, mode)
        return Program(sandbox, program, "idle", user=ALICE)

    hangwatch.start_daemon()
    with_capability = ["setpriv", f"--reuid={ALICE}", f"--regid={ALICE}", "--clear-groups"]
    with_capability += ["--inh-caps=+net_raw", "--ambient-caps=+net_raw"]
    targets = [
        set_id("set-uid", 0o4755),
        set_id("set-gid", 0o2755),
        test_program("awkward", "undumpable", user=ALICE),
        test_program("awkward", "idle", wrapper=with_capability),
        test_program("awkward", "idle", user=ALICE, group=BOB),
    ]
    for target in targets:
        for user in ALICE, BOB:
            assert refusals(hangwatch, user, target.reach().pid) == {"AccessDenied"}
        assert hangwatch.call("Dump", f"uint32:{target.pid}").returncode == 0
    assert refusals(hangwatch, ALICE, targets[-1].pid, extra_groups=[BOB]) == {""}


def test_a_process_that_changes_owner_during_the_look_is_withheld(hangwatch, installation, sandbox):
    program = shutil.copy(installation.programs / "awkward", sandbox.folder / "set-uid")
    os.chmod(program, 0o4755)
    hangwatch.start_daemon()
    # It runs, so the look takes a while; and it changes as soon as the look samples it.
    script = """import os, sys
print("ready", flush=True)
while not os.path.exists("go"): pass
os.execv(sys.argv[1], [sys.argv[1], "idle"])"""
    target = Program(sandbox, "-c", script, program, wrapper=["/usr/bin/python3"], user=ALICE)
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(hangwatch.call, "Dump", f"uint32:{target.pid}", user=ALICE)
        worker = wait_for(hangwatch.sampling_worker, "the worker to sample it")
        os.kill(worker, signal.SIGSTOP)
        (sandbox.folder / "go").touch()
        wait_for(lambda: len(target.lines("ready")) == 2, "the set-id program")
        os.kill(worker, signal.SIGCONT)
    assert "changed its owner" in asked.result().stderr and not hangwatch.bundles()


def test_automatic_bundles_are_their_owners_alone(hangwatch, test_program):
    hangwatch.start_daemon()
    hung = {
        user: test_program("locks", "mutex-order", gpu=True, user=user) for user in (ALICE, BOB)
    }
    bundles = {
        user: hangwatch.await_report(one.reach().pid)["bundle"] for user, one in hung.items()
    }
    for user, other in (ALICE, BOB), (BOB, ALICE):
        assert [entry["bundle"] for entry in hangwatch.json("list", user=user)] == [bundles[user]]
        assert hangwatch.json("show", user=user)["process"]["pid"] == hung[user].pid
        assert "Permission denied" in hangwatch.run("show", bundles[other], user=user).stderr
        assert not re.search(
            r"\bffff[0-9a-f]{12}\b",
            re.sub(
                r".*\[vsyscall\]|0x\w+|^(Sig|Cap).*",
                "",
                everything_in(hangwatch, bundles[user]),
                flags=re.M,
            ),
        )


@pytest.mark.parametrize("holder, waiter", [(ALICE, BOB), (BOB, ALICE)])
def test_a_chain_through_another_user_shows_nothing_of_theirs(hangwatch, sandbox, holder, waiter):
    lock = sandbox.folder / "lock"
    lock.touch(0o644)
    script = """import fcntl, os, sys
def {name}():
    held = open("lock")
    print("ready", flush=True)
    fcntl.flock(held, fcntl.LOCK_EX)
    print("reached 0", flush=True)
    os.mkfifo("{name}")
    os.read(os.open("{name}", os.O_RDWR), 1)
{name}()"""

    def start(name, user):
        code = script.format(name=name)
        return Program(sandbox, "-c", code, name, wrapper=["/usr/bin/python3"], user=user)

    hangwatch.start_daemon()
    holding = start("holders_business", holder)
    holding.await_line("reached")
    waiting = start("waiters_business", waiter)
    wait_for(lambda: "->" in open("/proc/locks").read(), "the wait for the lock")
    os.kill(holding.pid, signal.SIGSTOP)
    report = hangwatch.json("dump", waiting.pid, "-o", "out.tar.zst", user=waiter)
    assert culprits(report) == {(holding.pid, holding.pid)}
    text = everything_in(hangwatch, "out.tar.zst")
    assert "waiters_business" in text and "holders_business" not in text
    (other,) = report["others"]
    assert set(other["process"]) == {"pid", "name"}
    for thread in other["threads"]:
        assert not any(
            thread.get(key) for key in ("frames", "kernel_frames", "registers", "syscall")
        )
    assert "holders_business" in json.dumps(hangwatch.json("dump", waiting.pid))


def test_one_users_flood_is_limited_and_evicts_nobody_else(hangwatch, test_program):
    hangwatch.start_daemon("[store]\nmax-bundles = 3\n")
    pids = {user: test_program("clients", "idle", user=user).pid for user in (ALICE, BOB)}

    def dump(user):
        return hangwatch.call("Dump", f"uint32:{pids[user]}", user=user).stderr

    assert dump(BOB) == ""
    with ThreadPoolExecutor(8) as pool:
        wait_for(
            lambda: any("LimitsExceeded" in e for e in pool.map(dump, [ALICE] * 24)), "a refusal"
        )
    assert dump(BOB) == ""
    wait_for(lambda: "max-bundles" in dump(ALICE), "the allowance to come back")
    assert (len(hangwatch.bundles(pids[ALICE])), len(hangwatch.bundles(pids[BOB]))) == (3, 2)


def test_no_library_or_path_of_a_clients_choosing_is_used(hangwatch, sandbox, test_program):
    source = '#include <stdio.h>\n__attribute__((constructor)) void f(void) { fopen("%s", "w"); }'
    sign = sandbox.folder / "loaded"
    sandbox.run(
        "cc", "-shared", "-fPIC", "-xc", "-", "-o", "canary.so", input=source % sign, check=True
    )
    (sandbox.folder / "precious").write_text("precious")
    (sandbox.folder / "link").symlink_to("precious")
    vendors = shutil.copytree("/etc/OpenCL/vendors", sandbox.folder / "vendors")
    env = {"OCL_ICD_VENDORS": str(vendors), "HANGWATCH_STORE": str(sandbox.folder / "chosen")}
    hangwatch.start_daemon()
    hung = test_program("locks", "mutex-order", gpu=True, user=ALICE, env=env)
    (vendors / "canary.icd").write_text(str(sandbox.folder / "canary.so"))
    hangwatch.await_report(hung.reach().pid)
    assert hangwatch.run("dump", hung.pid, "-o", "link", user=ALICE).returncode == 1
    assert not sign.exists() and not (sandbox.folder / "chosen").exists()
    assert (sandbox.folder / "precious").read_text() == "precious"
    sandbox.run("clinfo", "--list", env=env)
    assert sign.exists()


def test_secrets_are_in_no_file_of_a_bundle(hangwatch, installation, sandbox):
    secret = "hunter2hunter2"
    arguments = [f"--api-key={secret}", "--password", secret, f"https://me:{secret}@host/x"]
    arguments += [f"curl -H 'Authorization: Bearer {secret}' 'https://host/?access_token={secret}'"]
    env = {name: secret for name in ("SECRET", "AWS_SECRET_ACCESS_KEY", "NCCL_AUTH_TOKEN")}
    env.update(MESA_DEBUG="flush", LD_LIBRARY_PATH=f"/opt/lib:/mnt/ftp://me:{secret}@host")
    with open(sandbox.folder / f"page?token={secret}", "w") as named:
        program = installation.programs / "awkward"
        target = Program(sandbox, program, "secret", *arguments, env=env, pass_fds=[named.fileno()])
    report = hangwatch.json("dump", target.reach().pid)
    text = everything_in(hangwatch, report["bundle"])
    assert secret not in text and "page?***" in text
    assert "MESA_DEBUG=flush" in report["process"]["environment"] and "AWS_" not in text
    assert report["process"]["command"][2:5] == ["--api-key=***", "--password", "***"]
