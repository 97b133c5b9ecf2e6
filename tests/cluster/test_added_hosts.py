"""trun add gives a submitted job more hosts."""

import os
import shutil
import signal

import pytest
from support.running import wait_until
from support.submitting import ACTIVE, AWAIT, QUICK, let_go, ready_lab, submit


@pytest.fixture
def lab(make_lab):
    made = ready_lab(make_lab, 3)
    made.write("project/note", "from the project\n")
    return made


def lose_node1(lab):
    """Returns the status of the next attempt, once the job has ended well."""
    lab[1].crash()
    status = lab.wait_for_status(lambda job: job["attempt"] == 1 and job["state"] == "running")
    let_go(lab, "go")
    lab.run("wait")
    lab.assert_clean()
    return status


def test_added_hosts_serve_the_next_restart_and_vote(make_lab):
    lab = ready_lab(make_lab, 4)
    lab.write("project/note", "from the project\n")
    job = submit(lab, "cat note; await go", "-n2", "--max-restarts=3", hosts="node[1-3]")
    lab[2].crash()
    lab.wait_for_status(lambda job: job["attempt"] == 1 and job["state"] == "running")
    lab[2].recover()
    added = lab.run("add", job, "--hosts", "node[1-2],node4")
    assert added.out.count("is a spare") == 2 and "node1 is already" in added.err
    lab[1].crash()
    lab[3].crash()
    lab[3].recover()
    lab.run("stop", job)
    assert lab.status()["state"] == "stopped"
    assert "has ended" in lab.run("add", job, "--hosts=node3", status=2).err
    lab.assert_clean()


def test_an_added_host_runs_ranks_with_the_files(lab):
    job = submit(lab, "cat note; await go", "-n2", "--max-restarts=1", hosts="node[1-2]")
    assert "--max-restarts" not in lab.run("add", job, "--hosts=node3").err
    lose_node1(lab)
    assert "node3] from the project" in lab.run("logs").out


def test_an_added_host_can_be_the_head_with_all_that_the_job_needs(lab):
    (lab.head.home / "project/large").write_bytes(os.urandom(3 << 20))
    lab.write("data/table", "from the data\n")
    lab.shell("python3 -m venv --without-pip .venv")
    script = "cat note data/table; wc -c <large; command -v python; await go"
    options = ["-n1", "--max-restarts=1", "--copy=../data"]
    lab.run("-Hnode[2-3]", "true")  # This sends trun itself, which is not to count.
    job = submit(lab, script, *options, hosts="node1", env=ACTIVE)
    # The hosts give the files as they were submitted.
    lab.write("project/note", "edited since\n")
    sent_before = lab.head.bytes_sent()
    lab.run("add", job, "--hosts=node[2-3]")
    assert lab.head.bytes_sent() - sent_before < 1 << 20
    assert lose_node1(lab)["head"] in ("node2", "node3")
    out = lab.run("logs").out
    for expected in ("from the project", "from the data", str(3 << 20), "/environments/"):
        assert expected in out


def test_a_job_on_one_host_can_still_use_it_under_an_added_head(lab):
    job = submit(lab, "await go", "-n1", "--max-restarts=1", hosts="node1")
    lab.run("add", job, "--hosts=node[2-3]")
    os.kill(lab[1].pid_of("trun-head"), signal.SIGKILL)
    status = lab.wait_for_status(lambda job: job["attempt"] == 1 and job["state"] == "running")
    assert status["ranks"][0]["host"] == "node1"
    lab.run("stop", job)
    lab.assert_clean()


def test_a_host_is_not_added_twice_because_it_is_written_differently(lab):
    lab.write("project/listed.toml", '[[hosts]]\nname = "node1"\nport = 22\n')
    job = submit(lab, "await go", "-n1", hosts="listed.toml")
    assert "node1 is already" in lab.run("add", job, "--hosts=node1").err
    assert "node1 is already" in lab.run("add", job, "--hosts=NODE1").err
    assert lab.status(job)["voters"] == ["node1"]
    lab.run("stop", job)
    lab.assert_clean()


def test_setup_runs_on_an_added_host_and_its_failure_keeps_the_host_out(lab):
    setup = "--setup=cat note; ! test -e ~/broken"
    job = submit(lab, "await go", "-n1", setup, hosts="node1")
    lab[3].write("broken", "")
    added = lab.run("add", job, "--hosts=node[2-3]", status=125)
    assert added.out == f"node2 is a spare of job {job}.\n"
    assert "[setup node2] from the project" in added.err and "node3: " in added.err
    assert lab[3].pid_of("trun-voter") is None
    lab.run("stop", job)
    lab.assert_clean()


def test_the_head_may_change_while_the_host_is_prepared(make_lab):
    lab = ready_lab(make_lab, 4)
    setup = "--setup=echo begun; while [ -e ~/slow ]; do sleep 0.05; done"
    job = submit(lab, "await go", "-n1", "--max-restarts=1", setup, hosts="node[1-3]")
    slow = lab[4].write("slow", "")
    adding = lab.start("add", job, "--hosts=node4")
    wait_until(lambda: "begun" in adding.err, "the setup command")
    lab[1].crash()
    lab.wait_for_status(lambda job: job["attempt"] == 1 and job["state"] == "running")
    slow.unlink()
    assert "node4 is a spare" in adding.expect(0).out
    lab.run("stop", job)
    lab.assert_clean()


def test_a_head_without_ranks_comes_back_as_one(lab):
    setup = "--setup=printf '#!/bin/sh\\nsleep 600' >built; chmod +x built"
    options = [*QUICK, "-Hnode[1-2]", "--head=node3", "-n1", "--max-restarts=1", setup]
    job = lab.run("submit", *options, "./built").out.strip()
    lab[3].crash()
    lab.wait_for_status(lambda job: job["attempt"] == 1 and job["state"] == "running")
    lab[3].recover()
    assert "node3 is a spare" in lab.run("add", job, "--hosts=node3").out
    lab.run("stop", job)
    lab.assert_clean()


def test_a_job_on_this_machine_warns_of_the_python_that_an_added_host_lacks(lab):
    lab.shell("python3 -m venv --without-pip .venv")
    job = lab.run(
        "submit", *QUICK, "python3", "-c", "import signal; signal.pause()", env=ACTIVE
    ).out.strip()
    added = lab.run("add", job, "--hosts=node1")
    assert "node1: your Python environment /home/lab/project/.venv is missing" in added.err
    lab.run("stop", job)
    lab.assert_clean()


def test_the_address_of_a_docker_bridge_is_not_chosen(lab):
    for node in lab.nodes:
        node.as_root(
            "ip link add docker0 type bridge; ip address add 172.17.0.1/16 dev docker0; "
            "ip link set docker0 up"
        )
    # The new host shares no other network with the job.
    lab[2].as_root(
        f"ip address del {lab[2].address}/16 dev eth0; "
        f"ip address add {lab[2].address}/32 dev eth0; ip route add default dev eth0"
    )
    job = submit(lab, "await go", "-n1", hosts="node1")
    assert "node2 is a spare" in lab.run("add", job, "--hosts=node2").out
    lab.run("stop", job)
    lab.assert_clean()


def test_the_files_come_from_whichever_host_has_them(lab):
    job = submit(lab, "await go", "-n1", hosts="node[1-2]")
    shutil.rmtree(lab[1].store / "objects")
    lab[2].firewall(f"ip saddr {lab[3].address} drop")
    refused = lab.run("add", job, "--hosts=node3", status=125)
    assert "node3: none of the job's hosts could send it" in refused.err
    lab[2].as_root("nft flush ruleset")
    assert "is a spare" in lab.run("add", job, "--hosts=node3").out
    lab.run("stop", job)
    lab.assert_clean()


def test_a_rebooted_host_keeps_the_files_from_being_cleaned(lab):
    job = submit(lab, "await go", "-n1")
    lab[3].crash()
    lab[3].recover()
    wait_until(lambda: "is a spare" in lab.run("add", job, "--hosts=node3").out, "node3 to join")
    stored = sorted((lab[3].store / "objects").rglob("*"))
    lab.run("clean", "-Hnode3", "--older-than=0")
    assert stored and sorted((lab[3].store / "objects").rglob("*")) == stored
    lab.run("stop", job)
    lab.assert_clean()


def test_an_added_host_uses_the_network_of_the_job(lab):
    lab.add_second_network()
    script = "echo $TRUN_ADDRESS $GLOO_SOCKET_IFNAME; await go"
    job = submit(lab, script, "-n2", "--max-restarts=1", "--network=fast0", hosts="node[1-2]")
    lab.run("add", job, "--hosts=node3")
    lose_node1(lab)
    assert "node3] 10.88.0.3 fast0" in lab.run("logs").out


def test_a_host_without_the_network_of_the_job_is_not_added(lab):
    lab.add_second_network()
    lab[3].as_root("ip link delete fast0")
    job = submit(lab, "await go", "-n1", "--network=fast0", hosts="node1")
    refused = lab.run("add", job, "--hosts=node3", status=125)
    assert "node3: no address matches --network fast0; it has" in refused.err
    assert lab.status(job)["voters"] == ["node1"]
    lab.run("stop", job)
    lab.assert_clean()


def test_a_rebooted_host_keeps_its_name_and_its_workdir(lab):
    lab[2].write("own/note", "from its own folder\n")
    hosts = 'hosts = ["node1", { name = "node2", workdir = "~/own" }, "node3"]'
    lab.write("project/listed.toml", hosts)
    job = submit(lab, "cat note; await go", "-n2", "--max-restarts=2", hosts="listed.toml")
    lab[2].crash()
    lab.wait_for_status(lambda job: job["attempt"] == 1 and job["state"] == "running")
    lab[2].recover()
    assert "node2 is a spare" in lab.run("add", job, "--hosts=Node2").out
    lab[3].crash()
    lab.wait_for_status(lambda job: job["attempt"] == 2 and job["state"] == "running")
    let_go(lab, "go")
    lab.run("wait")
    assert "node2] from its own folder" in lab.run("logs", "--attempt=2").out
    lab.assert_clean()


def test_add_says_that_a_pool_of_tasks_will_not_use_the_host(lab):
    lab.write("project/tasks", "a\nb\nc\n")
    options = [*QUICK, "-Hnode[1-2]", "--pool", "--tasks=tasks", "--results=results.jsonl"]
    job = lab.run("submit", *options, "sh", "-c", AWAIT + "await go", "{}").out.strip()
    lab.wait_for_status(lambda job: job["state"] == "running")
    assert "has no --max-restarts" in lab.run("add", job, "--hosts=node3").err
    let_go(lab, "go")
    lab.run("wait")
    lab.run("pull")
    results = lab.head.home / f"project/trun-results/{job}/results.jsonl"
    assert len(results.read_text().splitlines()) == 3
    lab.assert_clean()
