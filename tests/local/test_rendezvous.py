"""`trun barrier` and `trun broadcast`."""

import os
import socket
import struct

import pytest
from support.running import wait_until


def test_barrier_is_reusable_and_never_opens_early(local):
    script = """
    for step in 1 2 3 4 5; do
      touch $step.$RANK; trun barrier step
      [ $(ls $step.* | wc -l) = 6 ] || exit 9
    done"""
    local.run("-n", "6", "sh", "-ec", script)


@pytest.mark.parametrize("absent", [0, 5])
def test_warning_status_and_timeout_name_the_absent_rank(local, absent):
    script = f"[ $RANK = {absent} ] && echo loading shard 7 && exec sleep 600; trun barrier loaded"
    options = ("-n", "8", "--barrier-warn", "1s", "--barrier-timeout", "3500ms")
    run = local.start(*options, "sh", "-c", script)
    job = local.wait_for_status(lambda job: (job["waiting"] or {}).get("missing") == [absent])
    assert job["waiting"]["name"] == "loaded"
    run.expect(124)
    assert run.err.count("barrier 'loaded' has waited") == 3
    assert f"rank {absent} on localhost last printed: loading shard 7" in run.err
    failure = local.status()["failure"]
    assert (failure["kind"], failure["rank"]) == ("timeout", absent)


def test_one_rank_calling_twice_counts_once(local):
    script = "[ $RANK = 1 ] && exec sleep 600; trun barrier & trun barrier"
    assert (
        "rank 1"
        in local.run("-n", "2", "--barrier-timeout", "300ms", "sh", "-c", script, status=124).err
    )


def test_caller_that_gives_up_no_longer_counts(local):
    script = """
    if [ $RANK = 0 ]; then
      trun barrier first & until [ -e leave ]; do sleep 0.05; done; kill $!; wait
    fi
    until [ -e go ]; do sleep 0.05; done; trun barrier second"""
    run = local.start("-n", "2", "sh", "-c", script)
    local.wait_for_status(lambda job: job["waiting"])
    local.write("leave", "")
    local.wait_for_status(lambda job: not job["waiting"])
    local.write("go", "")
    run.expect(0)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("[ $RANK = 2 ] || trun barrier", "rank 2 on localhost exited without reaching it"),
        ("trun barrier name$((RANK / 2))", "called barrier 'name1'"),
        ("trun broadcast --root $((RANK / 2))", "called broadcast from root 1"),
        ("[ $RANK = 2 ] && exec trun broadcast; trun barrier", "called broadcast"),
        ("WORLD_SIZE=$((3 + RANK / 2)) trun barrier", "rank 2 on localhost has WORLD_SIZE 4"),
    ],
)
def test_hopeless_collective_fails_at_once(local, script, message):
    local.run("-n", "3", "--barrier-timeout", "0", "sh", "-c", script, status=1)
    assert message in local.status()["failure"]["reason"]


@pytest.mark.parametrize("size", [0, 5, 20_000_000])
def test_broadcast_copies_bytes(local, size):
    local.write("data", os.urandom(size))
    script = """if [ $RANK = 1 ]; then exec <data; fi
    trun broadcast --root 1 >got$RANK; cmp data got$RANK"""
    local.run("-n", "3", "sh", "-ec", script)


def test_bad_use_is_explained(local):
    assert "only inside a rank" in local.run("barrier", status=2).err
    assert "ranks are 0 to 0" in local.run("trun", "broadcast", "--root", "4", status=2).err
    assert "TRUN_TOKEN" in local.run("sh", "-c", "TRUN_TOKEN=x trun barrier", status=2).err
    assert "limit of 256 MiB" in local.run("sh", "-c", "trun broadcast </dev/zero", status=2).err


def test_strangers_are_dropped_and_the_job_goes_on(local):
    script = "echo $TRUN_RENDEZVOUS >at$RANK; until [ -e go ]; do sleep 0.05; done; trun barrier"
    run = local.start("-n", "2", "sh", "-c", script)
    at = local.folder / "at0"
    host, port = wait_until(lambda: at.exists() and at.read_text(), "the address").split(":")
    silent = [socket.create_connection((host, int(port)), timeout=30) for _ in range(300)]
    for junk in (b"GET / HTTP/1.0\r\n\r\n", struct.pack("<I", 0xFFFFFF), b"\1\0\0\0\x63"):
        with socket.create_connection((host, int(port)), timeout=30) as stranger:
            stranger.sendall(junk)
            assert stranger.recv(100) == b""
    assert silent[0].recv(1) == b""
    local.write("go", "")
    run.expect(0)
    for stranger in silent:
        stranger.close()


def test_first_version_of_the_rank_protocol(local):
    """Written out byte by byte, so that a change to the encoding cannot pass unnoticed."""
    client = """
import os, socket, struct
def text(value): return struct.pack("<I", len(value)) + value
host, port = os.environ["TRUN_RENDEZVOUS"].split(":")
agent = socket.create_connection((host, int(port)))
token = text(os.environ["TRUN_TOKEN"].encode())
agent.sendall(text(b"\\0" + struct.pack("<I", 1) + token + struct.pack("<I", 1)))
signature = b"\\1" + text(b"") + struct.pack("<II", 0, 2)
agent.sendall(text(b"\\1" + signature + b"\\0" + text(b"") + struct.pack("<QQ", 0, 0)))
expected = text(b"\\1" + struct.pack("<I", 1) + text(b"hi\\n"))
expected += text(b"\\0\\0" + text(b"") + struct.pack("<I", 0))
assert agent.makefile("rb").read(len(expected)) == expected
"""
    script = '[ $RANK = 1 ] && exec python3 -c "$0"; echo hi | trun broadcast'
    local.run("-n", "2", "sh", "-c", script, client)
