"""logs --timestamps, and trun report."""

import html
import json
import re
import shutil
import subprocess
from datetime import datetime

from support.running import ROOT, wait_until

STAMP = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}"
MARKUP = "</pre></title><script>document.title='run'</script><img src=x>\"'&amp;"


def both_streams(local, *arguments):
    return local.run("logs", *arguments, stderr=subprocess.STDOUT).out


def test_timestamps_merge_ranks_and_streams_in_order(local):
    script = "for turn in 0 1 2 3; do [ $((turn % 2)) = $RANK ] || echo $turn >&$((1 + turn / 2))"
    script += "; sleep 0.05; trun barrier; done; [ $RANK = 0 ] || printf unfinished"
    began = datetime.now().replace(microsecond=0)
    local.run("-n2", "sh", "-c", script)
    lines = re.findall(rf"^({STAMP}) \[(\d) \w+\] (\w+)$", both_streams(local, "-t"), re.M)
    assert [line[1:] for line in lines] == [*zip("1010", "0123"), ("1", "unfinished")]
    assert began <= datetime.fromisoformat(lines[0][0]) <= datetime.now()
    (folder,) = local.jobs.glob("*/attempt-0")
    assert (folder / "rank-1.stdout.log").read_text() == "0\nunfinished"
    assert both_streams(local, "-t", "--tail=1", "--show-ranks=1").count("\n") == 2


def test_timestamps_go_with_follow_restarts_and_a_size_limit(local):
    script = "echo first; until [ -e go ]; do sleep 0.01; done"
    script += "; for i in $(seq 3000); do echo $i; done; exit $((1 - TRUN_ATTEMPT))"
    run = local.start("--max-restarts=1", "--max-log-size=4K", "sh", "-c", script).wait_for("first")
    following = local.start("logs", "-ft", "--attempt=all").wait_for("first")
    local.write("go", "")
    run.expect(0)
    assert len(re.findall(rf"^{STAMP} (first|3000)$", following.expect(0).out, re.M)) == 4
    stamped = local.run("logs", "-t", "--attempt=all").out
    assert re.sub(rf"(?m)^{STAMP} ", "", stamped) == local.run("logs", "--attempt=all").out
    assert all(path.stat().st_size < 4096 for path in local.jobs.glob("*/*/*.times"))


def test_old_records_have_no_times_and_still_open(local):
    shutil.copytree(ROOT / "tests/fixtures/records-v1-kinds", local.jobs)
    for job in local.run("status", "--json").json()["jobs"]:
        stamped = local.run("logs", "-t", job["id"]).out
        assert stamped.replace("---------- --:--:--.--- ", "") == local.run("logs", job["id"]).out
        assert job["state"] in local.run("report", job["id"], "-o", "-").out


def test_the_fixture_of_a_submitted_job_with_times_and_samples_opens(local):
    shutil.copytree(ROOT / "tests/fixtures/records-v1-submitted", local.jobs)
    status = local.status()
    assert (status["state"], status["head"], status["attempt"]) == ("succeeded", "node2", 1)
    assert re.match(rf"{STAMP} \[trainer \d node\d\] hello", local.run("logs", "-t").out)
    page = local.run("report", "-o", "-").out
    assert "<h2>Memory" in page and "cannot be read" not in page


def in_chromium(page, folder):
    """Returns the page as the browser has understood it."""
    command = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={folder}", "--dump-dom"]
    command += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    return subprocess.run(
        [*command, page.as_uri()], check=True, capture_output=True, text=True, timeout=120
    ).stdout


def test_a_report_shows_the_job_and_keeps_a_ranks_text_as_text(local, tmp_path):
    script = 'mkdir -p out; echo $$ >out/$RANK; trun checkpoint; echo "$0" >&2'
    script += "; [ $TRUN_ATTEMPT$RANK = 01 ] && exit 3; until [ -e go ]; do sleep 0.05; done"
    job = ["-n4", "--checkpoints=out", "--name", MARKUP, "sh", "-c", script, MARKUP]
    run = local.start(*job)
    local.wait_for_status(lambda job: job["attempt"] == 1)
    wait_until(lambda: "<h2>CPU" in local.run("report", "-o", "-").out, "samples")
    local.write("go", "")
    run.expect(0)

    page = local.folder / local.run("report").out.strip()
    dom = in_chromium(page, tmp_path / "browser")
    assert (
        "<script" not in dom and "<img" not in dom and "http" not in dom.replace("http-equiv", "")
    )
    verdict = html.unescape(re.search(r"Attempt 0</h3><pre>(.*?)</pre>", dom, re.S)[1])
    assert verdict.startswith("rank 1 on localhost") and MARKUP in verdict
    assert dom.count('<rect class="failed"') == dom.count('<rect class="succeeded"') == 1
    assert dom.count('<circle class="save"') >= 2 and dom.count('<path class="line"') == 8


def test_many_ranks_get_shades_and_a_damaged_file_costs_a_note(local, tmp_path):
    run = local.start("-n40", "sh", "-c", "until [ -e go ]; do sleep 0.5; done")
    wait_until(lambda: list(local.jobs.glob("*/*/samples.json")), "samples")
    local.write("go", "")
    run.expect(0)
    (samples,) = local.jobs.glob("*/*/samples.json")
    assert {len(row) for row in json.loads(samples.read_text())["memory"]} == {40}
    local.run("report", "--output=page.html")
    assert 'class="shade"' in in_chromium(local.folder / "page.html", tmp_path / "browser")
    samples.write_text("{")
    assert "it is damaged" in local.run("report", "-o", "-").out
    assert "cannot write" in local.run("report", "-o", "no/such/page", status=2).err
