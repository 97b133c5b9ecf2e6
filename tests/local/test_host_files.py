"""Other launchers' host files, and Slurm's variables."""

import pytest

PLAN = ["a"] * 2 + ["b"] * 3
FILES = {
    "open-mpi": "// two hosts\nada@a slots = 2 max_slots=4\nb cpu=3 port=2222 # three\n",
    "hydra": "a:2 binding=user:0,1\nb:3 user=ada#three\n",
    "deepspeed": "a slots=2\nb slots=3\n",
    "pbs": "a\nb\na\nb\nb\n",
    "list": "a:2, b:3\n",
    "toml": '# café\n[[hosts]]\nname = "a"\nslots = 2\n[[hosts]]\nname = "b"\nslots = 3\n',
}
SAVED = [
    lambda text: text.encode(),
    lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    lambda text: text.encode("utf-16-be"),
    lambda text: text.replace("\n", "\r").encode(),
    lambda text: ("\n \n" + text.replace(" ", "\t").replace("\n", " \n\n")).rstrip().encode(),
]


def hosts_of(local, *options, env=None):
    plan = local.run(*options, "--dry-run", "--offline", "--json", env=env).json()
    return [rank["host"] for rank in plan["ranks"]]


@pytest.mark.parametrize("kind", FILES)
def test_every_format_as_people_save_it(local, kind):
    for save in SAVED:
        local.write("machines", save(FILES[kind]))
        assert hosts_of(local, "-H", "machines") == PLAN


def test_ranges_addresses_and_ports(local):
    local.write("f", "[::1]:2\nfd00::2 slots=2\nr[1-2]n[09-10]-ib\nx port=1\nx port=2\n")
    racks = [f"r{rack}n{node}-ib" for rack in "12" for node in ("09", "10")]
    assert hosts_of(local, "-H", "f") == ["::1"] * 2 + ["fd00::2"] * 2 + racks + ["x"] * 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a\nb lots=8\n", "f:2: unknown key 'lots'; did you mean 'slots'?"),
        ("a slots=2\nb\na:4\n", "line 1 and line 3"),
        ("hosts = é\n", "f:1: this is not valid TOML"),
        *[
            (f"[[hosts]]\nname = {name}\n", "f:2: this is not valid TOML: a value must be")
            for name in ("gpu1", "node1", "tesla", "10.0.0.1", "4090box", "“gpu1”")
        ],
        ("a slots=0\n", "f:1: slots must be"),
        ("a:2222\n", "looks like a port"),
        ("a b\n", "f:1: unexpected 'b'"),
        ("-oProxyCommand\n", "not a host name"),
        ("# nothing\n", "lists no hosts"),
    ],
)
def test_mistakes(local, text, words):
    local.write("f", text)
    assert words in local.run("-H", "f", "true", status=2).err


def test_an_allocation_gives_the_hosts(local):
    env = {"SLURM_JOB_ID": "1", "SLURM_JOB_NODELIST": "n[1-2],m", "SLURM_NTASKS": "5"}
    env["SLURM_TASKS_PER_NODE"] = "2(x2),1"
    assert hosts_of(local, env=env) == ["n1", "n1", "n2", "n2", "m"]
    assert hosts_of(local, "--standalone", env=env) == ["localhost"]
    env["SLURM_TASKS_PER_NODE"] = "1(x3)"
    assert len(hosts_of(local, "--nproc-per-node=8", env=env)) == 24
    assert (
        "run trun once" in local.run("true", env={**env, "SLURM_STEP_NUM_TASKS": "3"}, status=2).err
    )
