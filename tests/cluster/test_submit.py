"""trun submit: the job goes on without the launch machine, and the commands find it."""

import json
import os
import re
import signal

import pytest
from support.running import wait_until
from support.submitting import AWAIT, let_go, ready_lab, run_on, submit, wait_for_file

NUMBERED = 'i=0; until [ -e ~/go ]; do echo "$RANK $i"; i=$((i+1)); sleep 0.01; done; echo end $i'


@pytest.fixture
def lab(make_lab):
    return ready_lab(make_lab, 3)


def test_barriers_restarts_and_output_go_on_without_the_launch_machine(lab):
    script = """await cut; trun barrier; echo attempt $TRUN_ATTEMPT
        [ $TRUN_ATTEMPT = 0 ] && { trun barrier; exit 3; }; echo $RANK >result$RANK; touch ~/done"""
    job = submit(lab, script, "-n2", "--max-restarts=1")
    lab.head.crash()
    let_go(lab, "cut")
    wait_for_file(lab[2], "done")
    lab.assert_clean()
    lab.head.recover()

    assert f"job {job} succeeded" in lab.run("wait").err
    assert "left to wait for" in lab.run("wait").err
    lab.run("pull")
    assert (lab.head.home / f"project/trun-results/{job}/result1").read_text() == "1\n"
    for node in lab.nodes:
        node.crash()
    status = lab.status()
    assert (status["state"], status["attempt"], status["head"]) == ("succeeded", 1, "node1")
    logs = lab.run("logs", "--attempt=all")
    assert logs.out.count("attempt 0") == logs.out.count("attempt 1") == 2


def test_each_job_has_a_folder_of_its_own(lab):
    jobs = []
    for text in ("first", "second"):
        lab.write("project/note", text + "\n")
        jobs.append(submit(lab, "await go; cat note; exit $(wc -c <note)", "-n1"))
    lab.run("wait", "--timeout=300ms", status=124)
    let_go(lab, "go")
    lab.run("wait", status=6)
    assert [lab.run("logs", job).out.split()[-1] for job in jobs] == ["first", "second"]
    assert lab.status(jobs[0])["folder"] == lab.cwd
    lab.run("clean", "--job", jobs[0])
    assert len(list(lab[1].home.glob(".local/share/trun/**/note"))) == 1


def test_commands_work_from_the_head_and_from_any_machine(make_lab):
    lab = ready_lab(make_lab, 4, keys_on_hosts=True)
    job = submit(lab, "echo hello; echo data >made; exec sleep 600", "-n2", hosts="node[1-3]")
    for host, reach in ((lab[1], []), (lab[2], []), (lab[4], ["--hosts", "node[2-3]"])):
        status = run_on(lab, host, "status", job, "--json", *reach).json()
        assert (status["state"], status["head"], len(status["ranks"])) == ("running", "node1", 2)
        assert run_on(lab, host, "logs", job, *reach).out.count("hello") == 2
        assert "sleep" in run_on(lab, host, "stacks", job, *reach).out
        run_on(lab, host, "pull", job, "--to=got", *reach)
        assert (host.home / "got/made").read_text() == "data\n"
    run_on(lab, lab[4], "stop", job)
    assert lab.status()["state"] == "stopped"
    lab.run("wait", job, status=143)
    lab.assert_clean()


def test_followed_logs_neither_lose_nor_repeat_a_line_across_a_break(lab):
    submit(lab, NUMBERED, "-n2")
    following = lab.start("logs", "--follow", "--connect-timeout=2s").wait_for("1 20\n")
    waiting = lab.start("wait", "--connect-timeout=2s")
    lab.head.cut()
    waiting.wait_for("do not answer")
    listing = lab.run("status", "--json").json()["jobs"]
    assert listing[0]["stale"] and "running?" in lab.run("status").out
    lab.head.heal()
    let_go(lab, "go")
    waiting.expect(0)
    for rank in "01":
        lines = re.findall(rf"^\[{rank} \w+\] (\w+) (\d+)$", following.expect(0).out, re.M)
        assert [int(number) for _, number in lines] == list(range(len(lines)))
        assert lines[-1][0] == "end"


def test_ctrl_c_leaves_a_followed_job_running(lab):
    run = lab.start("submit", "-fH", lab.all, "-n1", "sh", "-c", AWAIT + "await go; exit 7")
    os.kill(run.wait_for("at go").pid, signal.SIGINT)
    run.expect(-signal.SIGINT)
    let_go(lab, "go")
    lab.run("wait", status=7)
    lab.run("submit", "-fH", lab.all, "-n1", "sh", "-c", "exit 9", status=9)


def test_notify_hears_of_each_restart_and_the_end(lab):
    notify = "--notify=cat >~/heard-$(ls ~ | grep -c heard)"
    submit(lab, "exit $((1 - TRUN_ATTEMPT))", "-n1", "--max-restarts=1", notify)
    lab.run("wait")
    lab.assert_clean()
    heard = [json.loads(path.read_text()) for path in sorted(lab[1].home.glob("heard-*"))]
    assert [each["state"] for each in heard] == ["restarting", "succeeded"]


def test_a_slow_notify_command_is_not_overtaken(lab):
    # The first command ends only once the job has, when the second is already due.
    slow = f"until {lab.trun} status $TRUN_JOB_ID | grep -q succeeded; do sleep 0.05; done"
    notify = f"--notify=[ -e first ] || {{ touch first; {slow}; }}; cat >>~/heard"
    script = "[ $TRUN_ATTEMPT = 1 ] && until [ -e first ]; do sleep 0.05; done"
    lab.run("-n1", "--max-restarts=1", notify, "sh", "-c", script)
    heard = (lab.head.home / "heard").read_text()
    first, end = json.JSONDecoder().raw_decode(heard)
    assert [first["state"], json.loads(heard[end:])["state"]] == ["restarting", "succeeded"]


def test_a_pool_of_tasks_can_be_submitted(lab):
    lab.write("project/tasks", "a\nb\nc\n")
    options = ["-H", lab.all, "--pool", "--tasks=tasks", "--results=results.jsonl"]
    job = lab.run("submit", *options, "echo", "{}").out.strip()
    lab.run("wait")
    lab.run("pull")
    results = lab.head.home / f"project/trun-results/{job}/results.jsonl"
    assert len(results.read_text().splitlines()) == 3
    lab.assert_clean()


def test_hosts_toml_is_the_default_and_two_hosts_get_a_warning(lab):
    lab.write("project/hosts.toml", 'hosts = ["node1", "node2"]\n')
    assert "--head on a third machine" in lab.run("submit", "true").err
    assert "trun submit" in lab.run("-H", "node1", "--detach", "true").err


def test_without_hosts_the_job_stays_on_this_machine(local):
    local.write("note", "here\n")
    job = local.run("submit", "cat", "note").out.strip()
    local.run("wait", job)
    assert "here" in local.run("logs", job).out


def test_what_would_fail_later_is_refused(lab):
    job = ["submit", "-H", lab.all, "-n1"]
    assert "cannot find" in lab.run(*job, "no-such-program", status=127).err
    assert "sbatch" in lab.run(*job, "true", env={"SLURM_JOB_NODELIST": "node1"}, status=2).err

    lab[2].as_root(
        "mount -t tmpfs etc /etc/systemd; echo KillUserProcesses=yes >/etc/systemd/logind.conf"
    )
    assert re.search(
        "node2: .*enable-linger", lab.run("submit", "-H", lab.all, "true", status=125).err, re.S
    )
    lab[2].as_root("umount /etc/systemd")

    lab[3].firewall(f"ip saddr {{ {lab[1].address}, {lab[2].address} }} drop")
    assert "node3" in lab.run(*job, "true", status=125).err
    lab.assert_clean()
    assert all(each["state"] == "failed" for each in lab.run("status", "--json").json()["jobs"])


def test_junk_silence_and_replays_do_not_disturb_a_voter(lab):
    submit(lab, "await go; trun barrier", "-n2")
    listening = lab[1].as_root("ss -Hltnp")
    (port,) = re.findall(rf"{lab[1].address}:(\d+) .*trun-voter", listening)
    pester = f"""if True:
        import os, socket, ssl
        def call(): return socket.create_connection(("node1", {port}))
        silent = [call() for _ in range(200)]
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        tls = ssl.create_default_context().wrap_bio(incoming, outgoing, server_hostname="x")
        try: tls.do_handshake()
        except ssl.SSLWantReadError: hello = outgoing.read()
        for junk in [*map(os.urandom, (1, 5, 9000)), b"GET /\\r\\n\\r\\n", hello, hello]:
            call().sendall(junk)
        print("done", flush=True)
        input()"""
    lab.spawn("python3", "-c", pester, stdin=-1).wait_for("done")
    let_go(lab, "go")
    lab.run("wait")
    assert lab.status()["attempt"] == 0


def test_secrets_touch_no_disk_and_no_command_line(lab):
    script = "echo -n $TRUN_TOKEN | rev >~/token; await go"
    job = submit(lab, script, "-n3", "-xPRIVATE", env={"PRIVATE": "s3cr3t-value"})
    token = wait_until(lambda: wait_for_file(lab[1], "token").read_bytes(), "the token")[::-1]
    assert len(token) == 32 and lab.status(job)["state"] == "running"
    for host in lab.hosts:
        files = [path for path in host.folder.rglob("*") if path.is_file()]
        for path in files + [f"/proc/{pid}/cmdline" for pid in host.pids()]:
            try:
                with open(path, "rb") as file:
                    content = file.read()
            except OSError:
                continue  # It has just gone.
            assert token not in content and b"s3cr3t-value" not in content, path
