"""What a rank on another host starts with: its folder, files, environment and network."""

import json

import pytest
from support.lab import HOME
from support.running import ROOT

DUMP_ENV = ("python3", "-c", "import json, os; print(json.dumps(dict(os.environ)))")
WORK = ".local/share/trun/projects"


def environments(lab, *options, env=None):
    run = lab.run(*options, "--prefix", "", *DUMP_ENV, env=env)
    return sorted(map(json.loads, run.lines), key=lambda each: int(each["RANK"]))


def test_uneven_hosts_and_what_is_forwarded(lab):
    venv = lab.shared / "venv"
    venv.mkdir()
    lab.write("only-here/keep", "")
    hosts = """
    env = { ALL = "list", OWN = "list", CLI = "list" }
    hosts = [{ name = "node1", slots = 8, env = { OWN = "host", CLI = "host" } }, "node2:2"]"""
    lab.write("hosts.toml", hosts)
    env = {"NCCL_DEBUG": "INFO", "SECRET": "x", "CUDA_VISIBLE_DEVICES": "3", "ASKED": "yes"}
    env["PATH"] = f"{HOME}/only-here:{venv}:/usr/bin"
    ranks = environments(lab, "-H", "hosts.toml", "-x", "CLI=flag", "-x", "ASKED", env=env)
    assert [(each["TRUN_HOST"], each["LOCAL_WORLD_SIZE"], each["OWN"]) for each in ranks] == [
        ("node1", "8", "host")
    ] * 8 + [("node2", "2", "list")] * 2
    for each in ranks:
        assert [each[name] for name in ("ALL", "CLI", "ASKED")] == ["list", "flag", "yes"]
        assert each["NCCL_DEBUG"] == "INFO" and not {"SECRET", "CUDA_VISIBLE_DEVICES"} & set(each)
        assert each["PATH"].split(":")[1:3] == [str(venv), "/usr/bin"]
        assert each["MASTER_ADDR"] == lab[1].address


def test_gpus_decide_the_ranks_on_each_host(lab):
    for node, rc in zip(lab.nodes, ("STAND_IN_GPUS=3", "STAND_IN_GPUS=8 CUDA_VISIBLE_DEVICES=4,5")):
        node.write("bin/nvidia-smi", (ROOT / "tests/stand_ins/nvidia-smi").read_text())
        node.write(".bashrc", f"export PATH=~/bin:$PATH {rc}\n")
    plan = lab.run("-H", lab.all, "--dry-run", "--json").json()
    assert [rank["gpus"] for rank in plan["ranks"]] == [[0], [1], [2], [4], [5]]
    masks = [each["CUDA_VISIBLE_DEVICES"] for each in environments(lab, "-H", lab.all)]
    assert masks == ["0,1,2"] * 3 + ["4,5"] * 2


def test_host_that_gets_no_rank_is_not_needed(lab):
    lab[2].stop_sshd()
    assert lab.run("-H", "node1:2,node2:2", "-n", "1", "hostname").out == "node1\n"


def test_program_runs_in_place_or_is_copied(make_lab):
    lab = make_lab(3)
    program = "#!/bin/sh\npwd\n"
    lab.write("project/bin/job", program)
    lab[1].write("project/bin/job", program)
    lab[3].write("project/bin/job", program + "# edited\n")
    lab.cwd += "/project"
    report = lab.run("-H", lab.all, "bin/job", status=2).err
    assert "node3: its copy of" in report and "--sync" in report
    assert not (lab[2].home / WORK).exists()

    run = lab.run("-H", "node1,node2", f"{lab.cwd}/bin/job")
    (copy,) = (lab[2].home / WORK).iterdir()
    assert run.lines == [f"[0 node1] {lab.cwd}", f"[1 node2] {HOME}/{WORK}/{copy.name}"]
    assert f"node2: copied bin/job to {HOME}/{WORK}/project-" in run.err
    assert lab.run("-H", "node3", "--workdir", "~/project/bin", "./job").out == f"{lab.cwd}/bin\n"


def test_work_folder_keeps_results_and_protects_a_running_job(lab):
    lab.write("job.sh", "echo one >result; echo up; exec sleep 600\n" + "#" * 3_000_000, 0o644)
    first = lab.start("-H", "node1", "sh", "-e", "job.sh").wait_for("up\n")
    lab.write("job.sh", "cat result", 0o644)
    assert "another job is running" in lab.run("-H", "node1", "sh", "job.sh", status=2).err
    first.process.terminate()
    first.expect(143)
    assert lab.run("-H", "node1", "sh", "job.sh").out == "one\n"
    (folder,) = (lab[1].home / WORK).iterdir()
    assert sorted(path.name for path in folder.iterdir()) == [
        ".trun-files",
        ".trun-lock",
        "job.sh",
        "result",
    ]


def test_missing_folder_means_home(lab):
    lab.write("project/keep", "")
    lab.cwd += "/project"
    run = lab.run("-H", "node1", "pwd")
    assert run.out == f"{HOME}\n" and f"ranks start in {HOME}" in run.err


def test_localhost_beside_a_host_listed_by_address(lab):
    lab.head.stop_sshd()
    ranks = environments(lab, "-H", f"localhost,{lab[2].address}")
    assert [each["MASTER_ADDR"] for each in ranks] == [lab.head.address] * 2


@pytest.mark.parametrize("rule", ["drop", "reject"])
def test_network_that_fails_one_host_is_avoided_by_all(make_lab, rule):
    lab = make_lab(3)
    lab.add_second_network()
    lab[3].firewall(f"iifname eth0 tcp dport != 22 ct state new {rule}")
    ranks = environments(lab, "-H", lab.all)
    assert {(each["MASTER_ADDR"], each["NCCL_SOCKET_IFNAME"]) for each in ranks} == {
        ("10.88.0.1", "=fast0")
    }


def test_address_that_leads_to_another_machine_is_not_chosen(lab):
    for node in lab.nodes:
        node.as_root(
            "ip link add a0 type veth peer a1; ip addr add 10.66.0.1/24 dev a0\n"
            "ip link set a0 up; ip link set a1 up"
        )
    assert {each["GLOO_SOCKET_IFNAME"] for each in environments(lab, "-H", lab.all)} == {"eth0"}


def test_network_can_be_named(lab):
    lab.add_second_network()
    for network in ("fast0", "10.88.0.0/16"):
        ranks = environments(lab, "-H", lab.all, "--network", network)
        assert {(each["MASTER_ADDR"], each["GLOO_SOCKET_IFNAME"]) for each in ranks} == {
            ("10.88.0.1", "fast0")
        }
    assert "fast0 10.88.0.2/24" in lab.run("-H", lab.all, "--network", "ib0", "true", status=2).err
    lab.write("hosts.toml", 'hosts = [{ name = "node1", address = "10.88.0.1" }, "node2"]')
    assert environments(lab, "-H", "hosts.toml")[1]["MASTER_ADDR"] == "10.88.0.1"


@pytest.mark.parametrize(("rule", "cause"), [("drop", "timed out"), ("reject", "refused")])
def test_blocked_direction_is_named(lab, rule, cause):
    lab[1].firewall(f"ip saddr {lab[2].address} ct state new {rule}")
    report = lab.run("-H", lab.all, "touch", "ran", status=125).err
    assert f"node2 cannot connect to node1 at {lab[1].address}:" in report and cause in report
    assert "node1 cannot connect" not in report and not (lab[2].home / "ran").exists()
