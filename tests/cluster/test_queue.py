"""Claims and the queue, between two users."""

import os
import re
import signal

import pytest
from support.gpus import with_gpus
from support.running import wait_until
from support.submitting import AWAIT, QUICK, let_go, ready_lab, submit

SHOW = AWAIT + 'echo "on $TRUN_HOST $CUDA_VISIBLE_DEVICES"; await $0'


class Boxes:
    """Hosts with two stand-in GPUs each."""

    def __init__(self, lab):
        self.lab = lab
        self.gpus = with_gpus(lab.shared, 2, libraries=()) + ["-xSTAND_IN_UUID=aaaa"]

    def start(self, name, *options, hosts=None, user="", script=SHOW):
        """Its ranks run until the test lets `name` go."""
        hosts = user + (hosts or self.lab.all)
        job = ["-H", hosts, *self.gpus, *QUICK, "--prefix=", f"--name={name}", *options]
        return self.lab.start(*job, "sh", "-c", script, name)

    def queue(self, name, *options, **keywords):
        return self.start(name, "--wait=forever", *options, **keywords).wait_for("queued at place")

    def submit(self, name, *options):
        return submit(
            self.lab, f"echo on $TRUN_HOST; await {name}", *self.gpus, f"--name={name}", *options
        )

    def end(self, name, run):
        let_go(self.lab, name)
        return run.expect(0)

    def set_state(self, host, text):
        (self.lab.shared / f"stand-ins/{host}.state").write_text(text + "\n")

    def view(self):
        return self.lab.run("hosts", "-H", self.lab.all, *self.gpus, "--json").json()


@pytest.fixture
def boxes(make_lab):
    lab = ready_lab(make_lab, 2)
    lab.add_other_user()
    return Boxes(lab)


def places(run, count=1):
    return sorted(re.findall(r"^on (.*)", run.wait_for("\nat ", count).out, re.M))


def test_plain_runs_prefer_free_gpus_and_warn_when_there_are_none(boxes):
    boxes.set_state("node1", "STAND_IN_BUSY=0")
    first = boxes.start("a", "-n1", user="bob@")
    assert places(first) == ["node1 1"] and "shares" not in first.err
    second = boxes.start("b", "-n2")
    assert places(second, 2) == ["node1 0,1"] * 2
    assert "shares GPU 0 with root (hog)" in second.err
    assert "shares GPU 1 with bob (job a)" in second.err


def test_racing_jobs_get_a_gpu_each(boxes):
    runs = [boxes.start(f"j{n}", "-n1", "--wait=60", user="bob@" * (n % 2)) for n in range(6)]
    wait_until(lambda: sum("at j" in run.out for run in runs) == 4, "four jobs")
    waiting = [run.wait_for("queued") for run in runs if "at j" not in run.out]
    taken = sorted(places(run)[0] for run in runs if run not in waiting)
    assert taken == ["node1 0", "node1 1", "node2 0", "node2 1"]
    for number in range(6):
        let_go(boxes.lab, f"j{number}")
    for run in runs:
        run.expect(0)
    boxes.lab.assert_clean()


def test_fractions_add_up_to_at_most_one(boxes):
    share = {"hosts": "node1"}
    large = boxes.start("a", "-n2", "--gpus-per-rank=0.6", "--wait=60", **share)
    assert places(large, 2) == ["node1 0,1"] * 2
    assert places(boxes.start("b", "-n1", "--gpus-per-rank=0.4", "--wait=60", **share)) == [
        "node1 0"
    ]
    assert places(boxes.start("c", "-n1", "--gpus-per-rank=0.3", "--wait=60", **share)) == [
        "node1 1"
    ]
    last = boxes.queue("d", "-n1", "--gpus-per-rank=0.2", **share)
    assert "it needs 0.2 of a GPU" in last.err
    boxes.end("a", large)
    last.wait_for("at d")


def test_the_oldest_goes_first_and_small_jobs_do_not_starve_a_large_one(boxes):
    first = boxes.start("first", "-n1", user="bob@").wait_for("at first")
    large = boxes.queue("large", "-n4")
    assert "it needs 4 free GPUs; in use by bob (job first) on node1" in large.err
    small = boxes.queue("small", "-n1", user="bob@")
    assert "place 2: it needs 1 free GPU, and lab (job large) has waited longer" in small.err
    view = boxes.view()
    jobs = [(job["name"], job["user"], job["state"]) for job in view["jobs"]]
    assert jobs == [
        ("first", "bob", "running"),
        ("large", "lab", "queued"),
        ("small", "bob", "queued"),
    ]
    boxes.lab.wait_for_words("is at place 2", "status")

    boxes.end("first", first)
    large.wait_for("at large", 4)
    wait_until(lambda: boxes.lab.status("small")["queue"]["position"] == 1, "the first place")
    boxes.end("large", large)
    boxes.end("small", small)
    assert boxes.lab.status("small")["queue"] is None and not boxes.view()["jobs"]


def test_a_job_that_waits_for_a_busy_gpu_holds_nobody_back(boxes):
    boxes.set_state("node2", "STAND_IN_BUSY=1")
    large = boxes.queue("large", "-n4")
    assert "in use by root (hog) on node2" in large.err
    boxes.end("small", boxes.start("small", "-n3", "--wait=60"))
    boxes.set_state("node2", "")
    boxes.end("large", large)


@pytest.mark.parametrize("victim", ["launcher", "agent"])
def test_a_frozen_waiter_loses_its_turn(boxes, victim):
    first = boxes.start("first", "-n2", hosts="node1").wait_for("at first", 2)
    earlier = set(boxes.lab[1].pids())
    frozen = boxes.queue("frozen", "-n2", hosts="node1", user="bob@")
    pids = set(boxes.lab[1].pids()) - earlier
    later = boxes.queue("later", "-n2", hosts="node1")
    for pid in [frozen.pid] if victim == "launcher" else pids:
        if os.path.exists(f"/proc/{pid}"):
            os.kill(pid, signal.SIGSTOP)
    boxes.end("first", first)
    boxes.end("later", later)


def test_claims_last_through_restarts_and_vanish_with_the_job(boxes):
    script = AWAIT + "await $0$TRUN_ATTEMPT; exit 1"
    holder = boxes.start("a", "-n2", "--max-restarts=1", hosts="node1", script=script)
    holder.wait_for("at a0", 2)
    waiter = boxes.queue("b", "-n1", hosts="node1")
    let_go(boxes.lab, "a0")
    holder.wait_for("at a1", 2)
    assert "on node1" not in waiter.out
    holder.process.kill()
    boxes.end("b", waiter)


def test_a_restart_without_a_free_spare_queues_with_its_old_ticket(boxes):
    moving = boxes.start("a", "-n2", "--max-restarts=1", "--wait=forever").wait_for("at a", 2)
    other = boxes.start("b", "-n2", hosts="node2").wait_for("at b", 2)
    younger = boxes.queue("c", "-n2", hosts="node2")
    boxes.lab[1].crash()
    moving.wait_for("queued at place 1")
    boxes.end("b", other)
    assert places(moving, 4)[-1] == "node2 0,1"
    assert "on node2" not in younger.out
    boxes.end("a", moving)
    boxes.end("c", younger)


def test_the_wait_has_a_limit_and_does_not_count_for_timeout(boxes):
    first = boxes.start("a", "-n4").wait_for("at a", 4)
    patient = boxes.queue("c", "-n1", "--timeout=2s", script="true")
    late = boxes.start("b", "-n1", "--wait=2500ms").expect(124)
    assert "gave up after 2.5s in the queue (--wait): it needs 1 free GPU" in late.err
    boxes.end("a", first)
    patient.expect(0)
    assert "slots" in boxes.start("d", "-n9", "--gpus-per-rank=1", "--wait=60").expect(2).err


def test_a_sweep_is_a_loop_of_submits(boxes):
    lab = boxes.lab
    jobs = [boxes.submit(f"s{number}", "-n2") for number in range(5)]
    states = [lab.status(job) for job in jobs]
    assert [(each["queue"] or {}).get("position") for each in states] == [None, None, 1, 2, 3]
    assert [each["state"] for each in states] == ["running"] * 2 + ["queued"] * 3
    assert "Queue    place 3" in lab.run("status", jobs[4]).out
    lab.run("stop", jobs[2])
    let_go(lab, "s1")
    wait_until(lambda: lab.status(jobs[3])["state"] == "running", "the next job")
    assert lab.status(jobs[4])["state"] == "queued"
    for number in range(5):
        let_go(lab, f"s{number}")
    lab.run("wait", status=143)
    lab.assert_clean()


def test_a_queued_job_survives_its_head_and_a_running_one_keeps_its_claims(make_lab):
    boxes = Boxes(ready_lab(make_lab, 3))
    lab = boxes.lab
    running = boxes.submit("a", "-n4", "--max-restarts=1", "--head=node3")
    queued = boxes.submit("b", "-n4", "--head=node3")
    lab[3].crash()
    wait_until(lambda: lab.status(running)["attempt"] == 1, "the restart")
    wait_until(lambda: lab.status(queued)["head"] != "node3", "a new head")
    assert lab.status(queued)["state"] == "queued"
    let_go(lab, "a")
    let_go(lab, "b")
    lab.run("wait")
    assert lab.status(queued)["attempt"] == 0


def test_a_waiting_job_also_waits_for_a_host_that_reboots(boxes):
    first = boxes.start("a", "-n2", hosts="node1").wait_for("at a", 2)
    waiter = boxes.queue("b", "-n4")
    boxes.lab[2].crash()
    boxes.lab.wait_for_words("it lacks node2", "status", "b")
    boxes.end("a", first)
    boxes.end("c", boxes.start("c", "-n1", "--wait=60", hosts="node1"))
    boxes.lab[2].recover()
    boxes.end("b", waiter)


def test_without_gpus_a_claim_is_a_slot(make_lab):
    lab = ready_lab(make_lab, 1)
    job = ["-H", "node1:3", "--wait=forever"]
    two = lab.start(*job, "-n2", "sh", "-c", AWAIT + "await go").wait_for("at go", 2)
    lab.run(*job, "-n1", "true")
    waiter = lab.start(*job, "-n2", "true").wait_for("it needs 2 free slots")
    assert "shares its slots with lab" in lab.run("-H", "node1:3", "-n2", "true").err
    assert re.search(r"node1 +- +claimed +2/3", lab.run("hosts", "-H", "node1:3").out)
    let_go(lab, "go")
    two.expect(0)
    waiter.expect(0)


def test_hosts_shows_every_gpu_and_keeps_other_users_text_harmless(boxes):
    lab = boxes.lab
    boxes.set_state("node1", "STAND_IN_BUSY=1")
    boxes.set_state("node2", "STAND_IN_VALUE=0:gpu_recovery_action=Reset")
    boxes.start("a", "-n1", user="bob@").wait_for("at a")
    forged = r"""if True:
        import socket
        names = [b"claim e\x1b[2J 1 0 5 GPU-00000001-aaaa", b"job e\x1b[2J 1 9 x\x07 \x1b]0\xff\n"]
        held = [socket.socket(socket.AF_UNIX) for _ in names]
        for each, name in zip(held, names): each.bind(b"\0trun1 " + name)
        print("bound", flush=True); input()"""
    lab.spawn("ssh", "bob@node2", "python3", "-c", f"'{forged}'", stdin=-1).wait_for("bound")
    gpus = [gpu for host in boxes.view()["hosts"] for gpu in host["gpus"]]
    assert [gpu["state"] for gpu in gpus] == ["claimed", "busy", "unfit", "claimed"]
    assert [gpu["user"] for gpu in gpus[:3]] == ["bob", "root", None]

    lab.write("project/hosts.toml", 'hosts = ["node[1-2]", "10.77.0.99"]\n')
    shown = lab.run("hosts", *boxes.gpus, "--connect-timeout=1s").out
    assert re.search(r"node1 +1 +busy +97% +40/80G +root +\(hog\)", shown)
    assert re.search(r"10.77.0.99 +- +down", shown) and "node2: GPU 0 is unfit" in shown
    assert all(line.isprintable() and "await" not in line for line in shown.splitlines())


def test_a_queued_job_starts_on_a_host_that_is_added(make_lab):
    boxes = Boxes(ready_lab(make_lab, 2))
    lab = boxes.lab
    script = "echo on $TRUN_HOST; await go"
    running, queued = (submit(lab, script, *boxes.gpus, "-n2", hosts="node1") for _ in range(2))
    assert lab.status(queued)["state"] == "queued"
    lab.run("add", queued, "--hosts=node2")
    wait_until(lambda: "on node2" in lab.run("logs", queued).out, "its ranks")
    assert lab.status(running)["state"] == "running"
    let_go(lab, "go")
    lab.run("wait")
    lab.assert_clean()
