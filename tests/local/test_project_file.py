"""trun.toml."""

import shutil

import pytest
from support.running import ROOT

SHOW = ["--prefix=", "sh", "-c", "echo $WORLD_SIZE $A $B"]
CLEAN = 'version = 1\nn = 2\nenv = ["A=secret", "B=é"]\n'
BAD_NUMBER = "this is not valid TOML: Error while parsing decimal integer"


def test_the_command_line_wins_and_lists_merge(local):
    local.write("trun.toml", CLEAN + "quiet = true\nfold = true\nsetup = 'echo ready'\n")
    run = local.run("-n3", "-xB=mine", "--no-fold", *SHOW)
    assert run.out == "3 secret mine\n" * 3
    assert "using trun.toml" in run.err and "env: A, B" in run.err and "secret" not in run.err
    assert "setup: echo ready" in run.err
    assert local.run("--no-config", *SHOW).out == "1\n"
    assert "contradict" in local.run("--fold", "--no-fold", "true", status=2).err


def test_hosts_and_standalone_replace_each_other(local):
    local.write("trun.toml", 'hosts = ["10.255.255.1", "10.255.255.2"]\n')
    assert len(local.run("--dry-run", "--offline", "--json").json()["ranks"]) == 2
    assert local.run("--standalone", *SHOW).out == "1\n"
    assert local.run("-H", "localhost:3", *SHOW).out == "3\n" * 3
    local.write("trun.toml", "standalone = true\n")
    local.run("-H", "localhost", "true")


def test_it_is_not_read_inside_a_job_or_as_a_host_file(local):
    local.write("trun.toml", "n = 2\n")
    assert local.run("--prefix=", "trun", *SHOW).out == "1\n1\n"
    local.write("trun.toml", '[[hosts]]\nname = "localhost"\nslots = 3\n')
    assert "using" not in local.run("-H", "./trun.toml", "true").err


def test_only_jobs_run_what_it_names(local):
    commands = "setup = 'touch ran'\nnotify = 'touch ran'\nvia-exec = 'touch ran {host}'\n"
    local.write("trun.toml", commands + "hosts = 'localhost'\ncheckpoints = 'out'\nretries = 1\n")
    for command in (["check"], ["hosts"], ["exec", "true"], ["bench", "allreduce", "-e8", "-n2"]):
        assert "using trun.toml" in local.run(*command).err
    assert not local.run("status").err and not (local.folder / "ran").exists()
    local.write("tasks", "a\n")
    local.run("pool", "--tasks=tasks", "echo")
    assert (local.folder / "ran").exists()


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "  # note\n\n").strip().encode(),
    ],
)
def test_any_editors_file_gives_the_same_job(local, saved):
    local.write("trun.toml", saved)
    assert local.run(*SHOW).out == "2 secret é\n" * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("checkpoint = 'out'", "unknown key 'checkpoint'; did you mean 'checkpoints'?"),
        ("max_restarts = 1", "unknown key 'max_restarts'; did you mean 'max-restarts'?"),
        ("n = '4'", "n must be a whole number"),
        ("n = 0", "n: "),
        ("sync = 'yes'", "sync must be true or false"),
        ("checkpoints = 3", "checkpoints must be a string"),
        ("env = { A = 'b' }", "env must be a list"),
        ("timeout = 'soon'", "timeout: "),
        ("retries = true", "retries must be a whole number"),
        ("version = 2", "this trun reads version 1"),
        ("n = ", "this is not valid TOML"),
        ("n = 02", f"{BAD_NUMBER}: leading zeroes"),
        ("name = 007", f"{BAD_NUMBER}: leading zeroes are prohibited; if it is meant as a text"),
        ("name = 4090_box", "this is not valid TOML: a value must be"),
        ("n = " + "9" * 20, f"{BAD_NUMBER}: '{'9' * 20}' is not representable"),
        ("timeout = 10m", "this is not valid TOML: a value must be"),
        ("roles = [{ name = 'a', command = 'x y' }]", "command must be a list"),
        ("roles = [{ name = 'a' }]", "a role needs a name and a command"),
        ("roles = [{ name = 'a b', command = ['x'] }]", "a role's name has"),
        ("roles = [{ name = 'a', command = ['x'], servce = true }]", "unknown key 'servce'"),
        ("roles = [{ name = 'a', command = ['x'], service = true }]", "every role is a service"),
        ("roles = [{ name = 'a', command = ['x'], select = ['a=b'] }]", "role a: select a=b"),
        ("roles = [{name='a-b', command=['x']}, {name='A_B', command=['x']}]", "another role"),
    ],
)
def test_a_mistake_is_named_with_its_line(local, text, message):
    local.write("trun.toml", f"# A comment\n{text}\n")
    assert f"trun.toml:2: {message}" in local.run(status=2).err


def test_the_template_and_the_fixture_of_version_1_work(local):
    local.run("init", "job")
    local.run("true")
    path = local.folder / "trun.toml"
    path.write_text(
        path.read_text()
        .replace("\n# [[", "\n[[")
        .replace("\n# name", "\nname")
        .replace("\n# command", "\ncommand")
    )
    assert "trainer 0" in local.run("--dry-run").out
    shutil.copy(ROOT / "tests/fixtures/trun-v1.toml", path)
    assert local.run().lines == ["[trainer 0 localhost] 2 WARN", "[trainer 1 localhost] 2 WARN"]
