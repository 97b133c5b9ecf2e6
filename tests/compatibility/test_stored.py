"""What the release stored, or read, still opens and means the same.

Other folders test the other samples in tests/fixtures: a failed job's record, the ledger of a work
folder, a pool's results, and the loader's states and orders.
"""

import json
import shutil

import pytest
from compatibility.hosts import local_hosts
from compatibility.shapes import assert_fits
from support.running import ROOT

FIXTURES = ROOT / "tests/fixtures"
NAMES = ["lost", "stalled", "detached", "pool", "restarted"]


@pytest.fixture
def records(local):
    shutil.copytree(FIXTURES / "records-v1-kinds", local.jobs)


def test_records_are_listed_and_cleaned(local, records):
    listing = local.run("status", "--json")
    assert listing.err == "" and [job["name"] for job in listing.json()["jobs"]] == NAMES
    table = local.run("status").out
    assert all(job["id"] in table for job in listing.json()["jobs"])
    local.run("clean", "--older-than", "0")
    assert not list(local.jobs.iterdir())


@pytest.mark.parametrize("name", NAMES[1:])
def test_status_tells_what_an_ended_jobs_record_holds(local, records, name):
    found = local.status(name)
    record = FIXTURES / "records-v1-kinds" / found["id"]
    job = json.loads((record / "job.json").read_text())
    job["ranks"] = json.loads((record / f"attempt-{job['attempt']}/ranks.json").read_text())[
        "ranks"
    ]
    del job["version"]
    for rank in job["ranks"]:
        rank.pop("last_line_seconds", None)
    assert_fits(found, job)
    assert job["state"] in local.run("status", name).out


def test_an_unfinished_record_is_of_a_lost_job(local, records):
    expected = {"state": "lost", "exit_code": None, "ranks": [{"state": "lost"}] * 2}
    assert_fits(local.status("lost"), expected)
    assert local.run("logs", "lost", "--follow").out.count("hello\n") == 2


def test_logs_of_each_attempt(local, records):
    for options, attempt in (([], 1), (["--attempt", "0"], 0)):
        run = local.run("logs", "restarted", *options)
        assert run.lines == [f"[{rank} localhost] out {attempt}" for rank in range(2)]
        assert "[1 localhost] err 1\n" in run.err
    assert local.run("logs", "pool").out.count('"task"') == 2
    assert local.run("logs", "detached").out.count("pid ") == 2


def test_keys_of_hosts_toml_keep_their_meaning(local):
    shutil.copy(FIXTURES / "hosts-v1.toml", local.folder / "hosts.toml")
    options = ["-H", "hosts.toml", "--dry-run", "--offline", "--json", "--select", "rack=a"]
    hosts = [rank["host"] for rank in local.run(*options).json()["ranks"]]
    assert hosts == [f"gpu0{number}" for number in range(1, 5) for _ in range(8)]

    # The host "big" is played here, so its address and folder must be this machine's.
    text = (local.folder / "hosts.toml").read_text().replace("10.0.0.7", "127.0.0.1")
    local.write("hosts.toml", text.replace("/scratch/ada", str(local.tmp)))
    options = [*local_hosts(local, "hosts.toml", gpus=4), "--exclude", "gpu[01-04]", "--prefix="]
    run = local.run(*options, "sh", "-c", "echo $NCCL_DEBUG $DATA $CUDA_VISIBLE_DEVICES $(pwd)")
    assert run.lines == [f"WARN /nvme/imagenet 2,3 {local.tmp}"] * 2


def test_short_form_of_hosts_toml(local):
    local.write("hosts.toml", 'hosts = ["node[1-2]:2", "ada@big"]')
    plan = local.run("-H", "hosts.toml", "--dry-run", "--offline", "--json").json()
    assert [rank["host"] for rank in plan["ranks"]] == ["node1"] * 2 + ["node2"] * 2 + ["big"]
