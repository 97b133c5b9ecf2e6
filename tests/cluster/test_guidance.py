"""A newcomer's mistakes, and what trun says to them."""


def test_a_mistyped_command_is_no_job(local):
    assert "did you mean trun status?" in local.run("stauts", status=127).err
    assert local.run("status", "--json").json()["jobs"] == []
    assert "goes before its options" in local.run("-H", "localhost", "status", status=127).err
    assert "nor is it in the current folder" in local.run("trian.py", status=127).err


def test_help_is_a_word_too(local):
    assert local.run("help").out == local.run("help", "hostname").out == local.run("--help").out
    assert local.run("help", "logs").out.startswith("Usage: trun logs")


def test_an_unused_host_file_is_pointed_out(local):
    assert "add --hosts hosts.toml" in local.run("init", "torch").out
    assert "only this machine" in local.run("check").err
    assert "it is the program's" in local.run("echo", "--hosts", "hosts.toml").err


def test_logs_mention_earlier_attempts(local):
    local.run("--max-restarts=1", "sh", "-c", "[ $TRUN_ATTEMPT = 1 ]")
    assert "--attempt 0 shows the first" in local.run("logs").err


def test_modules_that_were_not_copied_or_are_old(lab):
    lab.cwd += "/project"
    lab.write("project/train.py", "import util")
    lab.write("project/util.py", "")
    job = ("-H", lab.all, "train.py")
    assert "for your own module, add --sync" in lab.run(*job, status=1).err
    assert "earlier copies" not in lab.run("--sync", *job).err
    assert "earlier copies stay as they were: util.py" in lab.run(*job).err


def test_an_environment_that_the_hosts_lack(lab):
    lab.write("venv/pyvenv.cfg", "")
    missing = {"VIRTUAL_ENV": "/home/lab/venv"}
    job = ("-H", lab.all, "python3", "-c", "import os; print(os.environ)")
    run = lab.run(*job, env=missing)
    assert "node1, node2: your Python environment /home/lab/venv is missing" in run.err
    assert "venv" not in run.out
    assert "--sync-python sends it" in lab.run("check", "-H", lab.all, env=missing).out
    assert "Python" not in lab.run("-H", lab.all, "true", env=missing).err
    assert "Python" not in lab.run(*job, env={"VIRTUAL_ENV": str(lab.shared)}).err


def test_a_move_of_rank_0_is_announced(lab):
    limits = ("--max-restarts=1", "--min-hosts=1", "--host-timeout=3", "--grace=0")
    run = lab.start(
        "-H", lab.all, *limits, "sh", "-c", "echo up; [ $TRUN_ATTEMPT = 1 ] || sleep 600"
    )
    run.wait_for("up", 2)
    lab[1].crash()
    assert "rank 0 moves from node1 to node2" in run.expect(0).err
