"""Hosts that are reached without SSH: Slurm's, and containers."""

import os
import signal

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
StateSaveLocation=/tmp
SlurmdSpoolDir=/tmp
SlurmctldPidFile=/tmp/slurmctld.pid
SlurmdPidFile=/tmp/slurmd.pid
NodeName=node[1-2] CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


def start_slurm(lab):
    (lab.shared / "slurm.conf").write_text(SLURM)
    (lab.shared / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    env = {"SLURM_CONF": f"{lab.shared}/slurm.conf"}
    for host in lab.hosts:
        host.stop_sshd()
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
