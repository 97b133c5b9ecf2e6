"""Job records and `trun status`."""

import json
import shutil
import stat

from support.running import ROOT


def test_running_job_is_seen_from_another_shell(local):
    run = local.start("-n", "2", "--name", "first", "sh", "-c", "echo pid $$; exec sleep 600")
    pids = run.pids(2)
    job = local.wait_for_status()
    assert [(rank["rank"], rank["host"], rank["pid"], rank["state"]) for rank in job["ranks"]] == [
        (rank, "localhost", pids[rank], "running") for rank in range(2)
    ]
    assert (job["name"], job["exit_code"], job["waiting"], job["failure"]) == (
        "first",
        None,
        None,
        None,
    )
    assert str(pids[1]) in local.run("status").out
    for reference in (job["id"], job["id"][:4], "first"):
        assert local.status(reference)["id"] == job["id"]


def test_jobs_are_listed_newest_first(local):
    assert local.run("status", "--json").json() == {"jobs": []}
    local.run("true")
    local.run("sh", "-c", "exit 3", b"\xff", status=3)
    jobs = local.run("status", "--json").json()["jobs"]
    assert [(job["state"], job["exit_code"]) for job in jobs] == [("failed", 3), ("succeeded", 0)]
    assert jobs[0]["id"] in local.run("status", "nothing", status=2).err
    assert "several jobs" in local.run("status", "", status=2).err


def test_record_is_private_and_holds_no_secret(local):
    script = "echo $TRUN_TOKEN >token; cat /proc/[0-9]*/cmdline >argv 2>/dev/null; true"
    local.run("-x", "PASSWORD", "sh", "-c", script, env={"PASSWORD": "swordfish"})
    token = (local.folder / "token").read_bytes().strip()
    (record,) = local.jobs.iterdir()
    assert stat.S_IMODE(record.stat().st_mode) == 0o700
    kept = b"".join(path.read_bytes() for path in record.rglob("*") if path.is_file())
    assert token not in kept + (local.folder / "argv").read_bytes() and b"swordfish" not in kept


def test_unwritable_state_folder_costs_one_warning(local):
    run = local.run("echo", "fine", env={"XDG_STATE_HOME": "/proc/none"})
    assert run.out == "fine\n" and run.err.count("\n") == 1 and "/proc/none" in run.err


def test_first_record_format_opens_beside_bad_records(local):
    shutil.copytree(ROOT / "tests/fixtures/records-v1", local.jobs)
    for name, text in (("damaged", "{"), ("newer", json.dumps({"version": 99}))):
        (local.jobs / name).mkdir()
        (local.jobs / name / "job.json").write_text(text)
    listing = local.run("status", "--json")
    assert "damaged/job.json" in listing.err and "upgrade trun" in listing.err
    assert [job["name"] for job in listing.json()["jobs"]] == ["fixture"]
    job = local.status("fixture")
    assert (job["state"], job["exit_code"], job["failure"]["rank"]) == ("failed", 3, 1)
    assert [rank["exit_code"] for rank in job["ranks"]] == [143, 3]


def test_on_a_slow_disk_no_rank_starts_before_its_job_is_the_last(local):
    local.run("--name=earlier", "true")
    slow_renames = "-f -b execve -o /dev/null -e trace=renameat2 -e inject=all:delay_enter=100ms"
    job = ("--name=this", "--prefix=", "trun", "status", "last", "--json")
    # LeakSanitizer cannot run in a traced process.
    traced = {"LSAN_OPTIONS": "detect_leaks=0"}
    run = local.spawn("strace", *slow_renames.split(), local.trun, *job, env=traced)
    assert run.expect(0).json()["name"] == "this"
