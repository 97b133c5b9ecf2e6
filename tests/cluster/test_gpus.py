"""Planning on hosts with GPUs: sick ones, missing ones, and the variables that ranks get."""

import pytest
from support.gpus import with_gpus

SHOW = ("sh", "-c", "echo $TRUN_ATTEMPT $TRUN_HOST $CUDA_VISIBLE_DEVICES")
RESET = "STAND_IN_VALUE=1:gpu_recovery_action=Reset"


@pytest.fixture
def gpus(lab):
    return [*with_gpus(lab.shared, 2), "--prefix="]


def state_of(lab, host):
    return lab.shared / f"stand-ins/{host}.state"


def failing_once(lab, change):
    """In attempt 0, rank 1 changes its host's GPUs and fails."""
    script = f"""if [ $TRUN_ATTEMPT = 1 ]; then {SHOW[2]}; exit; fi
[ $RANK = 1 ] || exec sleep 600
echo {change} >{state_of(lab, "$TRUN_HOST")}; exit 1"""
    return "sh", "-c", script


def test_a_host_with_a_lost_gpu_is_unfit(lab, gpus):
    state_of(lab, "node2").write_text("STAND_IN_LOST=1")
    words = "it has NVIDIA devices, but nvidia-smi failed: Unable to determine the device handle"
    assert f"node2: {words}" in lab.run("-H", lab.all, *gpus, *SHOW, status=125).err
    assert words in lab.run("check", "-H", lab.all, *gpus[:-1], "--json", status=125).out
    run = lab.run("-H", lab.all, *gpus, "--min-hosts=1", *SHOW)
    assert run.lines == ["0 node1 0,1"] * 2 and f"going on without node2: {words}" in run.err


def test_only_devices_make_a_failing_nvidia_smi_matter(lab, gpus):
    state_of(lab, "node1").write_text("STAND_IN_SMI=no-driver")
    assert "so trun sees 0 GPUs" in lab.run("-H", "node1", *gpus, "true").err
    lab[1].as_root(
        "mkdir /tmp/dev; mount -t tmpfs dev /tmp/dev; cp -a /dev/null /dev/zero /tmp/dev\n"
        "cp -a /dev/urandom /tmp/dev\n"
        "mkdir /tmp/dev/shm; cp -a /dev/null /tmp/dev/nvidia0; mount --move /tmp/dev /dev"
    )
    assert "it has NVIDIA devices" in lab.run("-H", "node1", *gpus, "true", status=125).err


@pytest.mark.parametrize(
    "value",
    [
        "gpu_recovery_action=Drain and Reset",
        "remapped_rows.failure=Yes",
        "fabric.state=In Progress",
        "compute_mode=Prohibited",
    ],
)
def test_an_unfit_gpu_gets_no_rank(lab, gpus, value):
    state_of(lab, "node1").write_text(f"STAND_IN_VALUE='0:{value}'")
    run = lab.run("-H", "node1:2", *gpus, *SHOW)
    assert run.lines == ["0 node1 1"] and "GPU 0 is unfit, and gets no rank" in run.err
    assert "GPU 0 is unfit" in lab.run("check", "-H", "node1", *gpus[:-1], status=125).out


def test_a_host_with_only_unfit_gpus_is_no_cpu_host(lab, gpus):
    state_of(lab, "node1").write_text("STAND_IN_GPUS=1 STAND_IN_VALUE=0:gpu_recovery_action=Reboot")
    run = lab.run("-H", lab.all, *gpus, *SHOW)
    assert run.lines == ["0 node2 0,1"] * 2 and "without node1: it has 0 usable GPUs" in run.err


def test_a_spare_makes_up_for_an_unfit_gpu_at_the_start(lab, gpus):
    state_of(lab, "node1").write_text(RESET)
    run = lab.run("-H", "node[1-2]:2", "-n2", *gpus, *SHOW)
    assert run.lines == ["0 node1 0", "0 node2 0"]


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ("STAND_IN_VALUE=1:ecc.errors.uncorrected.volatile.total=2", "had 2 uncorrected memory"),
        ("STAND_IN_VALUE=1:clocks_event_reasons.active=0x44", "is slowed down by heat"),
        ("STAND_IN_SMI=old STAND_IN_VALUE=1:clocks_throttle_reasons.active=0x80", "is slowed"),
        ("STAND_IN_VALUE=1:pcie.link.width.current=4", "uses 4 of its 16 PCIe lanes"),
    ],
)
def test_a_weak_gpu_is_used_with_a_warning(lab, gpus, state, words):
    state_of(lab, "node1").write_text(state)
    run = lab.run("-H", "node1", *gpus, *SHOW)
    assert len(run.lines) == 2 and run.err.count("GPU") == 1 and words in run.err
    assert words in lab.run("check", "-H", "node1", *gpus[:-1]).out


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (RESET, "has become unfit: the driver asks for 'Reset'"),
        ("STAND_IN_LOST=1", "may have vanished; nvidia-smi: Unable to determine"),
        ("STAND_IN_GPUS=1", "has vanished"),
    ],
)
def test_a_gpu_that_fails_is_named_and_a_spare_takes_over(lab, gpus, change, words):
    options = ["-H", "node[1-2]:2", "-n2", "--max-restarts=1", *gpus]
    run = lab.run(*options, *failing_once(lab, change))
    assert run.lines == ["1 node2 0,1"] * 2 and "going on without node1" in run.err
    reason = lab.status()["attempts"][0]["failure"]["reason"]
    assert reason.splitlines()[1].startswith(f"GPU 1, of rank 1 on node1, {words}")


def test_without_a_spare_only_min_hosts_lets_the_job_shrink(lab, gpus):
    job = ["-H", "node1", "--max-restarts=1", *gpus, *failing_once(lab, "STAND_IN_GPUS=1")]
    assert "it has 1 usable GPU, and its ranks had 2" in lab.run(*job, status=2).err
    state_of(lab, "node1").unlink()
    assert lab.run("--min-hosts=1", *job).lines == ["1 node1 0"]


def test_infiniband_ports_that_were_cabled_are_named(lab, gpus):
    lab[1].as_root("""mount -t tmpfs class /sys/class
port() { d=/sys/class/infiniband/$1/ports/1; mkdir -p $d/counters
  echo "$2" >$d/state; echo $3 >$d/counters/link_downed; }
port good '4: ACTIVE' 3; port unused '1: DOWN' 0; port failed '1: DOWN' 1; port new '2: INIT' 0""")
    notes = lab.run("-H", "node1", *gpus, "true").err
    assert "of failed has gone down" in notes and "of new has a link, but is not active" in notes
    assert notes.count("InfiniBand") == 2


def test_one_rank_can_have_all_gpus(local):
    gpus = with_gpus(local.tmp, 4)
    run = local.run(*gpus, *SHOW)
    assert run.out == "0 localhost 0\n" and run.err.count("--gpus-per-rank") == 1
    run = local.run(
        *gpus, "--gpus-per-rank=all", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES $TRUN_GPUS"
    )
    assert (run.out, run.err) == ("0,1,2,3 0,1,2,3\n", "")


def test_each_rank_sees_only_its_own_mig_device(local):
    code = """import os, trun
w = trun.Worker()
print(os.getenv("CUDA_VISIBLE_DEVICES"), w.device, w.backend)"""
    options = [*with_gpus(local.tmp, 1), "-x", "CUDA_VISIBLE_DEVICES=MIG-a,MIG-b", "--prefix="]
    run = local.run(*options, "-n2", "python3", "-c", code)
    assert run.lines == ["MIG-a 0 cpu", "MIG-b 0 cpu"]


def test_the_sites_nccl_conf_wins(lab):
    lab[1].write(".nccl.conf", "NCCL_SOCKET_IFNAME=ib\n")
    lab[2].write(".nccl.conf", "#NCCL_SOCKET_IFNAME=ib\nNCCL_DEBUG=WARN\n")
    run = lab.run("-H", lab.all, "sh", "-c", "echo ${NCCL_SOCKET_IFNAME-unset}")
    assert run.lines == ["[0 node1] unset", "[1 node2] =eth0"]


def test_cudas_settings_are_forwarded_but_not_the_launch_machines_own(lab):
    settings = {"CUDA_DEVICE_MAX_CONNECTIONS", "CUBLAS_WORKSPACE_CONFIG", "NVTE_FUSED_ATTN"}
    own = {"CUDA_VISIBLE_DEVICES", "CUDA_HOME", "CUDA_DEVICE_ORDER", "TRITON_CACHE_DIR"}
    run = lab.run("-H", "node1", "env", env=dict.fromkeys(settings | own, "1"))
    assert {line.split("=")[0] for line in run.lines} & (settings | own) == settings


def test_pairs_name_the_gpu_whose_rail_is_slow(make_lab):
    lab = make_lab(3)
    options = ["-H", lab.all, *with_gpus(lab.shared, 2), "-x", "STAND_IN_FAULT=3:slow-link"]
    options += ["-x", "STAND_IN_PACED=1"]
    state_of(lab, "node3").write_text("STAND_IN_GPUS=1")
    report = lab.run("bench", "--pairs", "-e", "256K", "--json", *options).json()
    assert report["slow_gpus"] == [{"host": "node2", "local_rank": 1}]
    assert report["slow_hosts"] == ["node2"] and len(report["pairs"]) == 6
    assert [len(rail["pairs"]) for rail in report["rails"]] == [6, 6]
