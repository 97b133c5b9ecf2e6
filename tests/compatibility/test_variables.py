"""The released variables of a rank, and of a pool's driver and workers."""

import re
from pathlib import Path

from compatibility.hosts import local_hosts
from support.running import wait_until

ENDPOINT = r"127\.0\.0\.1:\d+"
OF_A_GANG = r"(LOCAL_|GROUP_|NODE_)?(RANK|WORLD_SIZE)$|MASTER_|ROLE_|TORCHELASTIC_|PMI_|OMPI_|JAX_"


def save(name):
    """A shell command that stores the environment in a file, which appears whole."""
    return f"env -0 >.{name} && mv .{name} {name}"


def saved(local, name):
    wait_until((local.folder / name).exists, name)
    return dict(item.split("=", 1) for item in (local.folder / name).read_text().split("\0")[:-1])


def assert_has(found, patterns):
    wrong = {
        name: found.get(name)
        for name, pattern in patterns.items()
        if name not in found or not re.fullmatch(str(pattern), found[name])
    }
    assert not wrong


def test_ranks_on_two_hosts_after_a_restart(local):
    script = f"[ $TRUN_ATTEMPT = 1 ] && {save('rank$RANK')}"
    hosts = local_hosts(local, "a:1,b:3", gpus=4)
    local.run(*hosts, "--workdir", local.folder, "--max-restarts=2", "sh", "-c", script)
    job, first = local.status()["id"], saved(local, "rank0")
    assert_has(first, {"MASTER_PORT": r"\d+", "JAX_COORDINATOR_BIND_ADDRESS": ENDPOINT})
    places = [(0, 0, 1), (1, 0, 3), (1, 1, 3), (1, 2, 3)]
    for rank, (node, local_rank, ranks_here) in enumerate(places):
        found = saved(local, f"rank{rank}")
        expected = {
            **dict.fromkeys(["RANK", "ROLE_RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK"], rank),
            **dict.fromkeys(["WORLD_SIZE", "ROLE_WORLD_SIZE", "PMI_SIZE"], 4),
            **dict.fromkeys(["LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "TRUN_GPUS"], local_rank),
            **dict.fromkeys(["NODE_RANK", "GROUP_RANK"], node),
            **dict.fromkeys(["TRUN_JOB_ID", "TORCHELASTIC_RUN_ID"], job),
            **dict.fromkeys(["TRUN_ATTEMPT", "TORCHELASTIC_RESTART_COUNT"], 1),
            **dict.fromkeys(["MASTER_ADDR", "TRUN_ADDRESS"], r"127\.0\.0\.1"),
            **dict.fromkeys(["TRUN_RENDEZVOUS", "JAX_COORDINATOR_ADDRESS"], ENDPOINT),
            "LOCAL_WORLD_SIZE": ranks_here,
            "GROUP_WORLD_SIZE": 2,
            "OMPI_COMM_WORLD_SIZE": 4,
            "OMPI_MCA_orte_hnp_uri": rf"0\.0;tcp://{ENDPOINT}",
            "MASTER_PORT": first["MASTER_PORT"],
            "ROLE_NAME": "default",
            "TORCHELASTIC_MAX_RESTARTS": 2,
            "TORCHELASTIC_USE_AGENT_STORE": "True",
            "TORCHELASTIC_SIGNALS_TO_HANDLE": "SIGTERM,SIGINT,SIGHUP,SIGQUIT",
            "PMI_FD": r"\d+",
            "TRUN_HOST": "ab"[node],
            "TRUN_TOKEN": first["TRUN_TOKEN"] or "a secret",
            "CUDA_VISIBLE_DEVICES": ["0", "0,1,2"][node],
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
            "NCCL_SOCKET_IFNAME": "=lo",
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": r"[1-9]\d*",
            "PYTHONUNBUFFERED": 1,
            "TORCH_NCCL_ASYNC_ERROR_HANDLING": 1,
        }
        assert_has(found, expected)


def test_a_rank_with_two_gpus(local):
    options = [*local_hosts(local, "a", gpus=4), "--workdir", local.folder, "--gpus-per-rank=2"]
    local.run(*options, "sh", "-c", save("rank$RANK"))
    assert_has(
        saved(local, "rank1"),
        {"CUDA_VISIBLE_DEVICES": "0,1,2,3", "TRUN_GPUS": "2,3", "JAX_LOCAL_DEVICE_IDS": "2,3"},
    )


def test_flags_and_the_users_own_values_win(local):
    own = {"OMP_NUM_THREADS": "77", "PYTHONUNBUFFERED": "0", "GLOO_SOCKET_IFNAME": "x", "MINE": "1"}
    options = ["--store=rank0", "--master_port=29511", "--role=r", "--rdzv_id=i", "-xMASTER_ADDR=m"]
    local.run(*options, "sh", "-c", save("rank"), env={**own, "PMIX_RANK": "5", "RANK": "5"})
    found = saved(local, "rank")
    assert_has(
        found, {**own, "RANK": 0, "MASTER_PORT": 29511, "MASTER_ADDR": "m", "ROLE_NAME": "r"}
    )
    assert_has(found, {"TORCHELASTIC_RUN_ID": "i", "TORCHELASTIC_USE_AGENT_STORE": "False"})
    assert "PMIX_RANK" not in found


def test_search_paths_lead_to_trun_and_its_library(local):
    paths = {"PYTHONPATH": "/mine", "LD_LIBRARY_PATH": "/mine"}
    local.start("sh", "-c", f"{save('rank')}; exec sleep 600", env=paths)
    found = saved(local, "rank")
    assert Path(found["PATH"].split(":")[0], "trun").exists()
    for name, file in (("PYTHONPATH", "trun/__init__.py"), ("LD_LIBRARY_PATH", "libtrun.so.1")):
        folders = found[name].split(":")
        assert folders[0] == "/mine" and Path(folders[-1], file).exists()


def test_a_pools_driver_and_workers(local):
    """A program keeps the library that it was linked with, which reads the pool's settings here."""
    name = "$TRUN_POOL$TRUN_WORKER-$TRUN_WORKER_GENERATION"
    script = f"{save(name)}; [ {name} = worker1-0 ] || exec sleep 600"
    options = "-q --retries 5 --task-timeout 3 --recycle-after 7 --max-rss 1G --max-gpu-memory 2M"
    hosts = [*local_hosts(local, "a", gpus=2), "--workdir", local.folder]
    local.start("pool", *hosts, *options.split(), "sh", "-c", script, env={"RANK": "5"})
    driver = saved(local, "driver-")
    common = {
        "TRUN_JOB_ID": local.status()["id"],
        "TRUN_ATTEMPT": 0,
        "TRUN_HOST": "a",
        "TRUN_WORKERS": 2,
        "TRUN_DRIVER": ENDPOINT,
        "TRUN_RENDEZVOUS": ENDPOINT,
        "TRUN_TOKEN": driver["TRUN_TOKEN"] or "a secret",
        "TRUN_POOL_RETRIES": 5,
        "TRUN_POOL_TASK_TIMEOUT_MS": 3000,
        "TRUN_POOL_RECYCLE_AFTER": 7,
        "TRUN_POOL_MAX_RSS": 1 << 30,
        "TRUN_POOL_MAX_GPU_MEMORY": 2 << 20,
        "TRUN_POOL_QUIET": 1,
    }
    assert_has(driver, {**common, "TRUN_POOL": "driver", "TRUN_GPUS": ""})
    assert not [name for name in driver if re.match(OF_A_GANG, name)]
    for worker, generation in ((0, 0), (1, 0), (1, 1)):
        found = saved(local, f"worker{worker}-{generation}")
        assert_has(found, {**common, "CUDA_VISIBLE_DEVICES": worker, "TRUN_GPUS": 0})
        assert not [name for name in found if re.match(OF_A_GANG, name)]
