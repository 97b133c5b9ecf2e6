"""Hosts that are reached without SSH: Slurm's, and containers."""

import os
import signal
import stat

from support.gpus import PYTHON, with_gpus
from support.running import wait_until

SLURM = """ClusterName=lab
SlurmctldHost=head
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MailProg=/bin/true
StateSaveLocation=/tmp/slurm
SlurmdSpoolDir=/tmp/slurm
SlurmctldPidFile=/tmp/slurmctld.pid
SlurmdPidFile=/tmp/slurmd.pid
GresTypes=gpu
NodeName=node[1-2] CPUs=2 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES
"""


def start_slurm(lab):
    (lab.shared / "slurm.conf").write_text(SLURM)
    # Slurm sets CUDA_VISIBLE_DEVICES only for GPUs whose files are character devices.
    for index in range(2):
        os.mknod(lab.shared / f"gpu{index}", stat.S_IFCHR | 0o666, os.makedev(1, 3 + 2 * index))
    (lab.shared / "gres.conf").write_text(f"Name=gpu File={lab.shared}/gpu[0-1]\n")
    (lab.shared / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    env = {"SLURM_CONF": f"{lab.shared}/slurm.conf"}
    for host in lab.hosts:
        host.stop_sshd()
        (host.tmp / "slurm").mkdir()
        daemon = "/usr/sbin/slurmctld" if host is lab.head else "/usr/sbin/slurmd"
        lab.spawn_as_root(host, "env", f"SLURM_CONF={env['SLURM_CONF']}", daemon, "-D")

    def states():
        return lab.spawn("sinfo", "-hNo", "%t", env=env).expect(0).out.split()

    wait_until(lambda: states() == ["idle"] * 2, states)
    return env


def test_a_slurm_allocation_needs_no_ssh(lab):
    env = start_slurm(lab)
    allocate = ("salloc", "-Q", "-N2", "-n3", lab.trun, "--prefix=")
    lab.write("job", "#!/bin/sh\ntrun barrier; echo $RANK $(hostname) $SLURM_PROCID$SLURM_NTASKS\n")
    run = lab.spawn(*allocate, "./job", env=env).expect(0)
    assert run.lines == ["0 node1", "1 node1", "2 node2"]
    data = lab.write("data", os.urandom(3_000_000)).open("rb")
    with data:
        run = lab.spawn(*allocate, "-n", "1", "cat", env=env, stdin=data).expect(0)
    assert run.raw == (lab.head.home / "data").read_bytes()
    run = lab.spawn(*allocate, "sh", "-c", "echo pid $$; exec sleep 600", env=env)
    run.pids(3)
    os.kill(lab.status()["launcher"]["pid"], signal.SIGKILL)
    wait_until(lambda: all(node.leftovers() == ["slurmd"] for node in lab.nodes), lab[2].leftovers)


def test_ignite_forms_one_world_in_an_allocation(lab):
    env = start_slurm(lab)
    script = "import ignite.distributed as d; d.initialize('gloo'); print(d.all_reduce(1))"
    script += "; d.finalize()"
    run = lab.spawn("salloc", "-Q", "-N2", lab.trun, "--prefix=", PYTHON, "-c", script, env=env)
    assert run.expect(0, 240).lines == ["2", "2"]


def test_ranks_get_their_gpus_however_slurm_was_asked(lab):
    env = start_slurm(lab)
    show = ["sh", "-c", "echo $TRUN_HOST $LOCAL_RANK $CUDA_VISIBLE_DEVICES"]
    trun = [lab.trun, "--prefix=", *with_gpus(lab.shared, 2, libraries=()), *show]
    expected = [f"node{host} {rank} 0,1" for host in (1, 2) for rank in (0, 1)]
    for way in (
        ["--ntasks-per-node=2", "--gpus-per-task=1"],
        ["--gpus=4"],
        ["--gres=gpu:2"],
        ["--gpus-per-node=2"],
    ):
        assert lab.spawn("salloc", "-Q", "-N2", *way, *trun, env=env).expect(0).lines == expected
    uneven = lab.spawn("salloc", "-Q", "-N2", "--gpus=3", *trun, env=env).expect(0)
    assert len(uneven.lines) == 3


def test_slurms_signals_reach_the_ranks_and_leave_the_grace(lab):
    env = start_slurm(lab)
    script = (
        "trap 'echo warned' USR1; trap 'sleep 6; echo saved; exit' TERM; echo job $SLURM_JOB_ID"
    )
    script += "; while :; do sleep 0.05; done"
    job = [lab.trun, "--max-restarts=1", "sh", "-c", script]
    run = lab.spawn("salloc", "-Q", "-N2", *job, env=env).wait_for("] job ", 2)
    # With cgroups, Slurm signals only a step's task, which is the agent.
    for number, text in ((signal.SIGUSR1, "warned"), (signal.SIGTERM, "saved")):
        for node in lab.nodes:
            os.kill(node.pid_of("trun"), number)
        run.wait_for(text, 2)
    assert "SIGTERM from Slurm" in run.expect(143).err and "restarting" not in run.err


def test_an_interactive_step_and_a_container_without_srun(lab, terminal):
    env = start_slurm(lab)
    shell = lab.spawn("srun", "-N2", "--pty", "sh", env=env, **terminal.streams)
    terminal.type(f"{lab.trun} sh -c 'echo on $(hostname)'; exit\n")
    terminal.wait_for("on node2")
    shell.expect(0)
    inside = {
        "SLURM_JOB_NODELIST": "node1",
        "SLURM_JOB_NUM_NODES": "1",
        "SLURM_JOB_ID": "1",
        "PATH": "/none",
    }
    lab.run("-n2", "/bin/true", env=inside)
    inside |= {"SLURM_JOB_NODELIST": "node[1-2]", "SLURM_JOB_NUM_NODES": "2"}
    assert "--standalone" in lab.run("/bin/true", env=inside, status=125).err


def test_via_exec_tries_again_while_a_pod_is_away(local):
    local.write(
        "enter", '#!/bin/sh\necho >>tries; [ $(wc -l <tries) -gt 3 ] || exit 1; shift; exec "$@"'
    )
    assert local.run("-H", "pod", "--via-exec", "./enter {host}", "echo", "in").out == "in\n"


def test_via_exec_enters_namespaces(local, lab):
    for node in lab.nodes:
        node.stop_sshd()
        (local.folder / f"ns {node.name}").symlink_to(f"/proc/{node.holder.pid}/ns")
    enter = f"nsenter '--mount={local.folder}/ns {{host}}/mnt' "
    enter += "'--uts=ns {host}/uts' '--net=ns {host}/net' --"
    options = ("-H", lab.all, "--via-exec", enter)
    assert local.run(*options, "--prefix=", "hostname").lines == ["node1", "node2"]
    assert local.run("bench", "allreduce", *options, "-e", "8", "--json").json()["world_size"] == 2
    error = local.run("-H", "absent", "--via-exec", enter, "true", status=125).err
    assert "absent: nsenter exited with status 1: nsenter: cannot open" in error
    lab.assert_clean()
