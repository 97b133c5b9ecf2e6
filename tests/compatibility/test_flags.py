"""Every released command, flag and choice is still accepted. Lines may be added, never removed."""

import pytest

# A line has a flag's names, and then a value that it takes, or all its choices. A switch has none.
CONNECTIONS = """
    -H,--hosts localhost:2
    --via auto libssh ssh srun
    --via-exec {host}
    --accept-new-host-keys
    --connect-timeout 30
    --host-timeout 10m
"""
PLACEMENT = """
    -n,-np 1
    --nproc,--nproc-per-node 1 gpu cpu auto
    --placement pack spread strict-pack strict-spread
    --select rack=a
    --prefer rack=a
    --exclude other
    --gpus-per-rank 0
    -x,--env K=V
    --network 127.0.0.0/8
"""
JOB = """
    --sync
    --workdir /
    --detach
    --bind numa core none
    --store trun rank0
    --name a
    --timeout 2h
    --stall-timeout 7d
    --grace 500ms
    --barrier-warn 0
    --barrier-timeout 0
    --max-restarts 1
    --no-restart-on 2,40-49
    --min-hosts 1
    --prefix {rank}{host}{local_rank}{node_rank}
    --show-ranks 0
    --stdin 0 none
    --pty auto always never
    --fold
    -q,--quiet
"""
PLAN = """
    --dry-run
    --json
    --offline
"""
TORCHRUN = """
    -m,--module
    --no-python
    --standalone
    --nnodes 1 1:2
    --master-port 29500
    --log-dir logs
    --local-ranks-filter 0
"""
TORCHRUN_HIDDEN = """
    --role a
    --rdzv-id a
    --shutdown-timeout 5
    --node-rank 0
    --master-addr 127.0.0.1
    --rdzv-endpoint localhost:29400
    --rdzv-backend c10d
    --rdzv-conf a=1,b=2
    --monitor-interval 0.1
    --start-method spawn
    --run-path
    --use-env
    --event-log-handler null
    --signals-to-handle SIGTERM,SIGINT
"""
TORCHRUN_REFUSED = """
    --local-addr VALUE
    --print-completion VALUE
    -r,--redirects VALUE
    -t,--tee VALUE
    --logs-specs VALUE
    --duplicate-stdout-filters VALUE
    --duplicate-stderr-filters VALUE
    --log-line-prefix-template VALUE
    --numa-binding VALUE
    --virtual-local-rank
"""
POOL = """
    --tasks tasks
    --results results
    --retries 0
    --task-timeout 5
    --recycle-after 1
    --max-rss 500M
    --max-gpu-memory 1.5G
"""
BENCH = """
    -b,--minbytes 8
    -e,--maxbytes 4K
    -f,--stepfactor 4
    -i,--stepbytes 1M
    --iters 1
    -w,--warmup_iters 0
    -c,--check 1
    -d,--datatype int8 uint8 int32 uint32 int64 uint64 half float double bfloat16 all
    -d float16 float32 float64
    -o,--op sum prod max min avg all
    -r,--root 0
    --backend auto cpu nccl
    --pairs
    --json
"""
FLAGS = {
    "run": PLAN + CONNECTIONS + PLACEMENT + JOB + TORCHRUN,
    "pool": PLAN + CONNECTIONS + PLACEMENT + JOB + POOL,
    "bench": BENCH + CONNECTIONS + PLACEMENT + JOB,
    "check": "--json" + CONNECTIONS + PLACEMENT,
    "clean": "--older-than 7d" + CONNECTIONS,
    "status": "--json\n--watch",
    "logs": "--show-ranks 0\n-f,--follow\n--tail 1\n--attempt 0",
    "stacks": "",
    "stop": "",
    "init": "",
    "barrier": "--timeout 30",
    "broadcast": "--root 0\n--timeout 30",
}
COLLECTIVES = "allreduce allgather reducescatter broadcast reduce alltoall sendrecv barrier"
TEMPLATES = "cpp cuda fedavg loader python torch"
IN_SLURM = {"SLURM_JOB_ID": "1"}


def flags_in(table):
    """Each name, with its values."""
    rows = [line.split() for line in table.splitlines() if line.strip()]
    return [(name, values) for names, *values in rows for name in names.split(",")]


def uses_in(table):
    """The words of each name with each of its values, and of each switch."""
    for name, values in flags_in(table):
        yield from [[name, value] for value in values] or [[name]]


@pytest.mark.parametrize("command", ["run", "pool"])
def test_flags_of_a_job_give_a_plan(local, command):
    defaults = 'defaults = { gpus = [0], labels = { rack = "a" } }'
    local.write("hosts.toml", f'{defaults}\nhosts = [{{ name = "a" }}, {{ name = "other" }}]')
    for words in uses_in(FLAGS[command] + TORCHRUN_HIDDEN * (command == "run")):
        if words[0] == "--results":
            words += ["--tasks", "tasks"]
        if words[-1] == "strict-pack":
            words += ["-n", "1"]
        if words[0] not in ("-H", "--hosts", "--standalone"):
            words += ["--hosts", "hosts.toml"]
        # A switch that took the next word, or an option that left its own, would give no plan.
        run = local.run(command, *words, "--json", "--dry-run", "--offline", "true", env=IN_SLURM)
        assert run.json()["world_size"] >= 1, words


@pytest.mark.parametrize("command", ["bench", "check", "clean"])
def test_flags_are_read_before_the_hosts(local, command):
    """The command gets as far as its host file, which is missing, so that nothing has to run."""
    for words in uses_in(FLAGS[command]):
        hosts = [] if words[0] in ("-H", "--hosts") else ["--hosts", "missing.toml"]
        words = [*words, *hosts] if hosts else [words[0], "missing.toml"]
        run = local.run(command, *words, *["allreduce"] * (command == "bench"), status=2)
        assert "missing.toml" in run.err and "usage:" not in run.err, words


def test_flags_that_read_a_record(local):
    local.run("--name", "job", "echo", "hello")
    for words in uses_in(FLAGS["status"]):
        assert "succeeded" in local.run("status", *words, "job").out, words
    for words in uses_in(FLAGS["logs"]):
        assert "hello" in local.run("logs", *words, "job").out, words


def test_flags_inside_a_rank(local):
    for command in ("barrier", "broadcast"):
        for words in uses_in(FLAGS[command]):
            assert local.run("--", "trun", command, *words).out == "", words


def test_refused_flags_of_torchrun_give_the_command_to_use(local):
    for words in uses_in(TORCHRUN_REFUSED):
        error = local.run(*words, "./train", "1", status=2).err
        advice = error.splitlines()[-1].removeprefix("trun:").strip()
        assert words[0] in error or words[0] in ("-r", "-t")
        assert advice.startswith("trun ") and advice.endswith(" ./train 1"), words
        assert "VALUE" not in advice


def test_ngpus_is_refused_with_the_flag_to_use(local):
    for name in ("-g", "--ngpus"):
        assert "--nproc-per-node" in local.run("bench", "allreduce", name, "1", status=2).err


@pytest.mark.parametrize("command", FLAGS)
def test_an_option_needs_its_value_and_a_switch_takes_none(local, command):
    hidden = (TORCHRUN_HIDDEN + TORCHRUN_REFUSED) * (command == "run")
    tried_with_run = flags_in(CONNECTIONS + PLACEMENT + JOB) * (command != "run")
    for name, values in flags_in(f"{FLAGS[command]}\n{hidden}\n--help"):
        if name.startswith("--") and (name, values) not in tried_with_run:
            assert name in local.run(command, name if values else f"{name}=x", status=2).err


@pytest.mark.parametrize(
    "words",
    [
        *(
            f"run {name}"
            for name in ["--via", "--nproc", "--placement", "--bind", "--store", "--pty"]
        ),
        *(f"bench {name}" for name in ["--datatype", "--op", "--backend"]),
        "bench",
        "init",
    ],
)
def test_another_choice_is_refused(local, words):
    assert "bogus" in local.run(*words.split(), "bogus", status=2).err


@pytest.mark.parametrize("command", FLAGS)
def test_help_and_description_list_the_flags(local, command):
    text = local.run("help", command).out
    assert text == local.run(command, "--help").out == local.run(command, "-h").out
    assert command in text.splitlines()[0] and f"trun {command}" in local.run("help").out

    head, *rows = [line.split("\t") for line in local.run(command, "--describe").out.splitlines()]
    assert head[0] in text.splitlines()[0]
    offered = {"run": " ".join(FLAGS), "bench": COLLECTIVES, "init": TEMPLATES}.get(command, "")
    assert set(offered.split()) <= set(head[1].split())
    described = {name: row for row in rows for name in row[1].split(",")}
    for name, values in flags_in(FLAGS[command] + "\n-h,--help"):
        if name == "-np":
            continue
        assert name in text and bool(described[name][2]) == bool(values), name
        if name in ("--via", "--placement", "--bind", "--store", "--pty", "--backend"):
            assert set(values) <= set(described[name][3].split())


def test_every_collective_is_timed(local):
    for name in [*COLLECTIVES.split(), "all_reduce", "reduce-scatter"]:
        report = local.run("bench", name, "-e", "8", "--iters", "1", "--json").json()
        assert report["collective"] == name.replace("_", "").replace("-", "")


@pytest.mark.parametrize("template", ["", *TEMPLATES.split()])
def test_every_template_is_written(local, template):
    local.run("init", *template.split())
    written = {path.name for path in local.folder.iterdir()}
    assert "hosts.toml" in written and (len(written) > 1) == bool(template)
