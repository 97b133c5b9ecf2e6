"""How a command line is read, judged by what trun then does. The wording of errors may change."""

import re
import shlex

import pytest

ODD_WORDS = [
    *("[a,b]", "[]", "[[a]]", "[a", "{}", "--", "-", "-x", "--help", "-1", "%%", "++", "=", "=a"),
    *("a=b=c", "a,b", "a;b", "a b", " a ", '"a"', "'a'", "`a`", 'a"b', "a\\n", "/a", "true", "é"),
]
SHOW_ARGUMENTS = '#!/bin/sh\nfor word; do printf "<%s>" "$word"; done\necho " $WORLD_SIZE"\n'


def plan(local, *words):
    return local.run("--dry-run", "--offline", "--json", *words).json()


def hosts_of(local, *words):
    return [rank["host"] for rank in plan(local, *words)["ranks"]]


@pytest.fixture
def show(local):
    """Runs trun with `show` on its PATH, and returns the ranks' distinct lines."""
    for name in ("show", "status", "run", "help", "-n", "++", "%%", "[a,b]", "-", "--"):
        local.write(f"bin/{name}", SHOW_ARGUMENTS)
    env = {"PATH": f"{local.folder}/bin:{local.env['PATH']}"}

    def run(*words):
        lines = local.run(*words, env=env).lines
        (line,) = {re.sub(r"^\[\d+ localhost\] ", "", line) for line in lines}
        return line

    return run


@pytest.mark.parametrize(
    "line",
    [
        *("-n 4", "-n4", "-n=4", "-np 4", "-qn4", "-qn=4", "-qn 4", "-qqn4", "-n 4 --", "-n4 -q"),
        *("--nproc 4", "--nproc=4", "--nproc-per-node 4", "--nproc-per-node=4"),
        *("--nproc_per_node 4", "--nproc_per_node=4", "--nproc_per-node=4"),
        *("-H a:4", "-Ha:4", "-H=a:4", "-qHa:4", "--hosts=a:4", "-q -q --quiet -n4"),
        "--no_python --max_restarts=1 --rdzv_backend c10d --use_env -n4",
        "--fold --fold --json --dry_run -n4",
    ],
)
def test_ways_to_write_an_option(local, line):
    assert plan(local, *line.split())["world_size"] == 4


def test_combined_switches_all_count(local):
    assert local.run("-H", "localhost", "--gpus-per-rank=0", "-qmn1", "this").out.startswith("The")


@pytest.mark.parametrize("value", ["", "a\nb", "a_b", "-np", *ODD_WORDS])
def test_a_value_arrives_as_it_is(local, value):
    script = 'printf "<%s><%s><%s><%s>" "$ROLE_NAME" "$TORCHELASTIC_RUN_ID" "$A_A" "$B"'
    options = ["--role", value, f"--rdzv_id={value}", f"-xA_A={value}", "--env", f"B={value}"]
    assert local.run(*options, "sh", "-c", script).out == f"<{value}>" * 4


def test_an_empty_value_does_not_take_the_next_word(local):
    for words in (["--prefix="], ["--prefix", ""]):
        assert local.run("-n2", *words, "echo", "a").lines == ["a", "a"]
    assert plan(local, "--local-ranks-filter=", "-n2")["world_size"] == 2
    for word in ("--name=", "--workdir=", "--timeout=", "-n="):
        assert word[:-1] in local.run(word, "1", "true", status=2).err


def test_brackets_and_commas_are_left_to_the_option(local):
    assert hosts_of(local, "-H", "n[1,3],m") == ["n1", "n3", "m"]
    assert hosts_of(local, "-H", "[::1]") == ["::1"]
    assert hosts_of(local, "-H", "n[1-4]", "--exclude", "n[1,3]") == ["n2", "n4"]
    assert "[A,B]" in local.run("-x", "[A,B]", "true", env={"A": "1", "B": "2"}, status=2).err
    assert local.run("--prefix", "[{rank},{host}]", "echo", "a").out == "[0,localhost]a\n"


@pytest.mark.parametrize("before", ["", "--", "run", "run --", "-q", "-x A=1", "--exclude a --"])
def test_what_follows_the_program_is_its_own(show, before):
    words = ["-n", "2", "", "--version", "-h", "-np", "status", "--a_b=", "-qn4", *ODD_WORDS, "--"]
    hosts = ["-H", "a,localhost"] * ("--exclude" in before)
    line = show(*hosts, *before.split(), "show", *words)
    assert line == "".join(f"<{word}>" for word in words) + " 1"


@pytest.mark.parametrize("first", ["--", "++", "%%", "", "--help", "-n", "[a,b]", "run"])
def test_the_first_argument_is_the_programs_too(show, first):
    assert show("-n2", "show", first, "-q") == f"<{first}><-q> 2"
    assert show("-n2", "--", "show", first) == f"<{first}> 2"


def test_a_pools_program_keeps_its_arguments(local):
    local.write("show", SHOW_ARGUMENTS)
    local.write("tasks", "a\n")
    words = ["--", "-n", "2", "", "--tasks", "--help", "++", "%%", "[a,b]"]
    for end in ([], ["--"]):
        result = local.run("pool", "-n1", "--tasks=tasks", *end, "./show", *words).json()
        assert result["stdout"] == "".join(f"<{word}>" for word in [*words, "a"]) + " \n"


@pytest.mark.parametrize(
    "line",
    [
        *("-- status", "run status", "run -- status", "-q status", "-n 1 status", "run run"),
        *("-- run", "-- help", "run help", "-- -n", "-- --", "++", "%%", "[a,b]", "-q ++", "-"),
    ],
)
def test_a_program_may_be_named_like_something_of_truns(show, line):
    assert show(*line.split(), "--json") == "<--json> 1"


def test_repeatable_options_add_up(local):
    hosts = [("a", 1, 1), ("b", 1, 2), ("c", 2, 2), ("d", 2, 1)]
    entry = '[[hosts]]\nname = "{}"\nlabels = {{ x = "{}", y = "{}" }}\n'
    local.write("hosts.toml", "".join(entry.format(*host) for host in hosts))
    for line, expected in {
        "--select x=1 --select=y=2": ["b"],
        "--select x=1,2 --select y=1": ["a", "d"],
        "--exclude a --exclude b,c": ["d"],
        "--prefer x=2 --prefer y=1 -n1": ["d"],
    }.items():
        assert hosts_of(local, "-H", "hosts.toml", *line.split(), "true") == expected, line
    options = ["-x", "A=1", "--env=B=2", "-xC", "-x=A=4"]
    assert local.run(*options, "sh", "-c", "echo $A$B$C", env={"C": "3"}).out == "423\n"


@pytest.mark.parametrize(
    "name", ["[a,b]", "[]", "{}", "%%", "++", "--", "-", "-x", "a=b", '"a"', "run"]
)
def test_a_word_that_is_no_option_arrives_as_it_is(local, name):
    local.run("--name", name, "true")
    end = ["--"] * (name.startswith("-") and name != "-")
    assert local.run("status", "--json", *end, name).json()["name"] == name


def test_options_may_stand_on_either_side_of_a_word(local):
    local.run("-n2", "--name", "job", "sh", "-c", "echo early; echo late $RANK")
    for line in ("job --json", "--json job", "--json -- job", "job --json --", "--json job --json"):
        assert local.run("status", *line.split()).json()["name"] == "job"
    for line in ("job --tail 1 --show-ranks 1", "--tail=1 job -f --show_ranks=1"):
        (shown,) = local.run("logs", *line.split()).lines
        assert shown.endswith("late 1")
    for line in ("allreduce -b 16 -e 64 -f 4 -np 3", "-b16 -n3 allreduce -e=64 --stepfactor=4"):
        report = local.run("bench", *line.split(), "--iters=1", "--warmup_iters=0", "--json").json()
        assert report["world_size"] == 3 and [row["bytes"] for row in report["results"]] == [16, 64]


@pytest.mark.parametrize(
    ("line", "name"),
    [("a --timeout 1ms", "a"), ("--timeout=1ms ++", "++"), ("--timeout 1ms -- -x", "-x")],
)
def test_a_barrier_gets_its_name_and_its_timeout(local, line, name):
    script = f"[ $RANK = 1 ] && exec sleep 600; trun barrier {line}"
    assert f"'{name}'" in local.run("-n2", "sh", "-c", script, status=124).err


@pytest.mark.parametrize(
    ("line", "named"),
    [
        # An option is given twice.
        ("-n 1 -n 1 true", "-n"),
        ("-n 1 -np 2 true", "-n"),
        ("-H localhost --hosts localhost true", "--hosts"),
        ("--nproc 1 --nproc_per_node 1 true", "--nproc"),
        ("--role a --role b true", "--role"),
        ("logs --tail 1 last --tail 1", "--tail"),
        # A switch is given a value.
        ("--quiet=true true", "--quiet"),
        ("--quiet=false true", "--quiet"),
        ("--quiet= true", "--quiet"),
        ("--dry-run=1", "--dry-run"),
        ("-q=1 true", "="),
        ("status --json=0", "--json"),
        # A value is missing, or the next word is taken for it.
        ("-n", "-n"),
        ("-np", "-n"),
        ("-qn", "-n"),
        ("-x", "-x"),
        ("-n -- true", "'--'"),
        ("-n -q true", "'-q'"),
        ("-n -1 true", "'-1'"),
        ("-n '[4]' true", "'[4]'"),
        ("logs last --tail", "--tail"),
        # An option is unknown.
        ("--hots a true", "--hosts"),
        ("--hots=a true", "--hosts"),
        ("--max_restart 1 true", "--max-restarts"),
        ("status --jsn", "--json"),
        ("--dry true", "--dry"),
        ("--QUIET true", "--QUIET"),
        ("-Z true", "-Z"),
        ("-qZ true", "-Z"),
        ("-1 true", "-1"),
        ("---n true", "---n"),
        ("--=a true", "--"),
        ("status last --bogus", "--bogus"),
        ("status -n 1", "-n"),
        # There are too many words, or too few.
        ("status last extra", "extra"),
        ("status -- last --json", "--json"),
        ("logs last extra", "extra"),
        ("barrier a extra", "extra"),
        ("bench allreduce extra", "extra"),
        ("broadcast extra", "extra"),
        ("check extra", "extra"),
        ("clean extra", "extra"),
        ("stop", "trun stop"),
        ("bench", "allreduce"),
        *((line, "PROGRAM") for line in ("", "run", "--", "-n 1", "-n 1 --", "''", "pool")),
    ],
)
def test_a_bad_line_starts_nothing_and_names_the_fault(local, line, named):
    run = local.run(*shlex.split(line), status=2)
    assert run.out == "" and run.err.startswith("trun: ") and named in run.err
    assert not local.jobs.exists()


def test_a_misspelt_command_gets_a_suggestion(local):
    assert "trun status" in local.run("stauts", status=127).err


def test_version(local):
    assert re.fullmatch(r"trun \d+\.\d+\.\d+\S*\n", local.run("--version").out)


@pytest.mark.parametrize("line", ["help run", "-n 2 --help", "-qh", "--help true"])
def test_help_goes_to_stdout_and_starts_nothing(local, line):
    run = local.run(*line.split())
    assert run.out == local.run("run", "--help").out and run.err == ""
    assert not local.jobs.exists()


def test_help_after_a_word_and_description_without_a_command(local):
    assert local.run("status", "last", "--help").out == local.run("help", "status").out
    assert local.run("--describe").out == local.run("run", "--describe").out
