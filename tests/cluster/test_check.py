"""`trun check`, and `trun clean --hosts`."""

import os
import re
import shutil

import pytest
from support.running import ROOT

# No namespace has a calendar clock of its own, and nothing can be preloaded into a static binary.
# So this runs the agent, and moves the two readings of the clock in its answer.
SHIFT_CLOCK = """#!/usr/bin/python3
import os, struct, subprocess, sys, time
agent = subprocess.Popen(sys.argv[3:], stdout=subprocess.PIPE)
while data := bytearray(agent.stdout.read1()):
    for at in range(len(data) - 15):
        times = struct.unpack_from("<2d", data, at)
        if all(abs(each - time.time()) < 60 for each in times):
            struct.pack_into("<2d", data, at, *(each + float(sys.argv[1]) for each in times))
    os.write(1, data)
"""


def test_healthy_hosts_pass_and_differences_are_pointed_out(lab):
    shutil.copy(ROOT / "tests/stand_ins/nvidia-smi", lab.shared)
    host = '[[hosts]]\nname = "node{0}"\nenv = {{ STAND_IN_DRIVER = "55{0}.1" }}\n'
    lab.write("hosts.toml", host.format(1) + host.format(2))
    check = ("check", "-H", "hosts.toml", "-x", f"PATH={lab.shared}:/usr/bin:/bin")
    check += ("-xSTAND_IN_GPUS=2", "-xSTAND_IN_BUSY=1")
    text = lab.run(*check).out
    for words in (
        "node1: logged in as lab",
        f"{lab[2].address} eth0",
        "GPU 1 has 40 GiB in use by root (hog, pid 1)",
        "hosts differ in driver: 551.1 on node1; 552.1 on node2",
        "node1, node2: /dev/shm has only 64 MiB free",
    ):
        assert words in text
    report = lab.run(*check, "--json").json()
    assert report["ok"] and all(finding["remedy"] for finding in report["findings"])
    assert all(abs(host["skew_seconds"]) < 2 for host in report["hosts"])
    assert "slots and GPUs" in lab.run(*check, "-n", "9", "--gpus-per-rank=1", status=125).out
    lab.assert_clean()


@pytest.mark.parametrize(("seconds", "words"), [(630, "ahead of"), (-630, "behind"), (0, None)])
def test_a_wrong_clock_is_pointed_out(local, seconds, words):
    relay = local.write("shift-clock", SHIFT_CLOCK)
    check = ("check", "-H", "far", "--via-exec", f"{relay} {seconds} {{host}}", "--json")
    report = local.run(*check).json()
    assert report["ok"] and report["hosts"][0]["skew_seconds"] == pytest.approx(seconds, abs=2)
    found = [each for each in report["findings"] if "clock" in each["text"]]
    if words:
        assert re.fullmatch(rf"its clock is 10m\d+s {words} this machine's", found[0]["text"])
        assert "NTP" in found[0]["remedy"]
    else:
        assert not found


def test_a_mistyped_identity_is_pointed_out_although_another_key_works(lab):
    hosts = '[[hosts]]\nname = "node1"\nidentity = "~/.ssh/{}"\n'
    lab.write("hosts.toml", hosts.format("id_ed2551"))
    assert "/.ssh/id_ed2551' is missing" in lab.run("check", "--hosts=hosts.toml").out
    lab.write("hosts.toml", hosts.format("id_ed25519"))
    assert "identity" not in lab.run("check", "--hosts=hosts.toml").out


def test_a_dead_host_hides_no_blocked_link(make_lab):
    lab = make_lab(3)
    lab[3].stop_sshd()
    lab[1].firewall(f"ip saddr {lab[2].address} tcp flags == syn reject with tcp reset")
    for options in ((), ("--network", "eth0")):
        text = lab.run("check", "-H", lab.all, "--connect-timeout=6", *options, status=125).out
        assert re.search(rf"node2 cannot connect to node1 at {lab[1].address}:\d+ .*refused", text)
        assert "node3: cannot log in" in text and "node1 cannot connect" not in text


def test_clean_removes_only_old_binaries_that_nothing_runs(lab):
    lab.write("job", "#!/bin/sh\n")
    lab.run("-H", lab.all, "./job")
    (current,) = lab[1].tmp.glob(".trun-*/trun-*")
    for name in ("old", "new", "running"):
        shutil.copy("/bin/sleep", current.with_name(f"trun-{name}"))
    for path in (current, current.with_name("trun-old"), current.with_name("trun-running")):
        os.utime(path, (1, 1))
    user = ("setpriv", "--reuid=4242", "--regid=4242", "--clear-groups")
    script = f"echo up; exec /tmp/{current.parent.name}/trun-running 600"
    lab.spawn_as_root(lab[1], *user, "sh", "-c", script).wait_for("up")
    assert "node1: removed 1 old build" in lab.run("clean", "-H", lab.all).out
    assert set(os.listdir(current.parent)) == {current.name, "trun-new", "trun-running"}
    assert list(lab[1].home.glob(".local/share/trun/projects/*/job"))
