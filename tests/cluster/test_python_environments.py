"""--sync-python and --setup."""

import re
import signal
from pathlib import Path

import pytest
from support.gpus import with_gpus
from support.running import TOOLS, wait_until
from support.submitting import ACTIVE

SYSTEM_PYTHON = Path("/usr/bin/python3").resolve()
PACKAGES = f".venv/lib/{SYSTEM_PYTHON.name}/site-packages"
# A host's home has another path than the launch machine's.
ELSEWHERE = ["-x", "TRUN_DATA_DIR=/tmp/a much longer path than the first"]

STANDARD_LIBRARY = """
import ctypes, sqlite3, ssl, zoneinfo
assert ssl.create_default_context().cert_store_stats()["x509_ca"] > 50
print(zoneinfo.ZoneInfo("Europe/Paris"))
"""


@pytest.fixture
def venv(lab):
    lab.cwd += "/project"
    lab.write("project/.gitignore", "")
    lab.shell("python3 -m venv --without-pip .venv")
    return lab.head.home / "project/.venv"


def remove_python(node):
    node.hide(SYSTEM_PYTHON, f"/usr/lib/{SYSTEM_PYTHON.name}", TOOLS)
    node.hide("/usr/share/zoneinfo", "/etc/ssl", *Path("/usr/lib").glob("*/libsqlite3.so.0"))


def send(lab, *arguments, hosts=None, env=ACTIVE, **options):
    return lab.run(
        "-H", hosts or lab.all, "--prefix=", "--sync-python", *arguments, env=env, **options
    )


@pytest.mark.parametrize("kind", ["--symlinks", "--copies"])
def test_a_venv_runs_on_a_host_without_python(lab, kind):
    lab.cwd += "/project"
    lab.write("project/check.py", STANDARD_LIBRARY)
    lab.shell(f"python3 -m venv {kind} .venv")
    remove_python(lab[1])
    assert send(lab, *ELSEWHERE, "check.py", hosts="node1").out == "Europe/Paris\n"
    for command in (
        ["pip"],
        [".venv/bin/python", "-m", "pip"],
        ["/home/lab/project/.venv/bin/pip"],
    ):
        run = send(lab, *ELSEWHERE, *command, "--version", hosts="node1")
        assert "than the first/store-v1/environments/" in run.out
    activated = '. "$VIRTUAL_ENV/bin/activate"; python -c "import sys; print(sys.base_prefix)"'
    assert send(lab, "sh", "-c", activated, hosts="node1").out.endswith("/base\n")


def test_an_editable_install_follows_the_project(lab, venv):
    lab.write("project/src/own.py", "")
    lab.write(f"project/{PACKAGES}/__editable__.own-1.pth", "/home/lab/project/src\n")
    lab.write("other/x.py", "")
    record = '{"dir_info": {"editable": true}, "url": "file:///home/lab/other"}'
    lab.write(f"project/{PACKAGES}/other-1.dist-info/direct_url.json", record)
    run = send(lab, "python", "-c", "import own; print(own.__file__)", hosts="node1")
    assert run.out.endswith(f"/projects/{lab[1].work_folder.name}/src/own.py\n")
    assert "editable install of /home/lab/other lies outside" in run.err
    assert not (lab[1].work_folder / ".venv").exists()


def test_only_new_files_travel_and_running_jobs_keep_theirs(lab, venv):
    lab.write(f"project/{PACKAGES}/package.py", "version = 1")
    show = "python -B -c 'import package; print(\"version\", package.version)'"
    script = f"{show}; until [ -e ~/go ]; do sleep 0.05; done; {show}"
    first = lab.start("-H", "node1", "--sync-python", "sh", "-c", script, env=ACTIVE)
    first.wait_for("version 1")
    lab.write(f"project/{PACKAGES}/package.py", "version = 2")
    run = send(lab, "sh", "-c", show, hosts="node1")
    assert run.out == "version 2\n" and "(11 bytes copied)" in run.err
    assert "(unchanged)" in send(lab, "true", hosts="node1").err
    assert "removed 1 Python environment " in lab.run("clean", "-Hnode1", "--older-than=0").out
    lab[1].write("go", "")
    assert first.expect(0).out == "version 1\n" * 2
    lab.run("clean", "-Hnode1", "--older-than=0")
    assert [path.name for path in lab[1].store.rglob("*") if path.is_file()] == ["lock"]


def test_jobs_that_start_together_build_once_and_damage_is_mended(lab, venv):
    lab.write(f"project/{PACKAGES}/package.py", "print('right')")
    command = ["-H", lab.all, "--prefix=", "--sync-python", "python", "-Bm", "package"]
    runs = [lab.start(*command, env=ACTIVE) for _ in range(3)]
    assert [run.expect(0).lines for run in runs] == [["right"] * 2] * 3
    (built,) = lab[1].store.glob("environments/*/env/lib/*/site-packages/package.py")
    built.write_text("print('wrong')")
    assert lab.run(*command, env=ACTIVE).lines == ["right"] * 2


def test_an_old_glibc_is_named_before_anything_is_sent(lab, venv):
    newer = Path("/bin/true").read_bytes().replace(b"GLIBC_2.34", b"GLIBC_2.99")
    lab.write(f"project/{PACKAGES}/fast.so", newer)
    error = send(lab, "true", status=125).err
    assert re.search(
        r"node1, node2: it has glibc 2\.\d+, and \S+/fast.so .* needs glibc 2.99", error
    )
    assert not lab[1].store.exists()


def test_a_cpu_only_pytorch_gets_a_warning_in_a_gpu_job(lab, venv):
    version = lab.write(f"project/{PACKAGES}/torch/version.py", "cuda: Optional[str] = None\n")
    gpus = with_gpus(lab.shared, 1)
    assert re.search("for CPUs only.*--setup", send(lab, *gpus, "true").err)
    assert "CPUs only" not in send(lab, "true").err
    version.write_text("cuda: Optional[str] = '13.0'\nhip: Optional[str] = None\n")
    assert "CPUs only" not in send(lab, *gpus, "true").err


def test_without_an_environment_the_flags_are_named(lab, venv):
    assert "--sync-python sends it" in lab.run("-H", "node1", "python3", "-V", env=ACTIVE).err
    error = lab.run("-H", "node1", "python3", "-c", "import absent", status=1).err
    assert "add --sync-python or --setup" in error
    lab.cwd = "/home/lab"
    assert "finds no virtual or conda" in send(lab, "true", env={}, status=2).err


def test_setup_runs_once_on_each_host_and_its_venv_is_used(lab, venv):
    setup = "python3 -m venv --without-pip .venv; echo made on $(hostname); echo x >>count"
    script = 'cat count; python -c "import sys; print(sys.prefix)"; [ $TRUN_ATTEMPT = 1 ]'
    options = ["--sync", "--setup", setup, "--max-restarts=1", "--prefix="]
    run = lab.run("-H", lab.all, *options, "sh", "-c", script)
    assert "[setup node2] made on node2\n" in run.err
    assert f"/projects/{lab[1].work_folder.name}/.venv\n" in run.out
    assert (lab[2].work_folder / "count").read_text() == "x\n"
    assert "has written nothing" in lab.run("pull").out


def test_a_failed_setup_starts_no_rank(lab):
    setup = '[ $(hostname) = node1 ] || { echo "no such package" >&2; exit 3; }'
    options = ["--setup", setup, "--min-hosts=1"]
    run = lab.run("-H", lab.all, *options, "echo", "started", status=125)
    assert re.search("node2: the setup command .*3: no such package", run.err) and run.out == ""


@pytest.mark.parametrize("victim", ["launcher", "agent"])
def test_a_setup_command_ends_with_its_job(lab, victim):
    run = lab.start("-H", "node1", "--setup", "sleep 600 & echo busy; sleep 600", "true")
    run.wait_for("busy")
    if victim == "launcher":
        run.process.send_signal(signal.SIGINT)
    else:
        lab[1].as_root(f"kill -9 {wait_until(lambda: lab[1].pid_of('trun'), 'the agent')}")
    run.expect(130 if victim == "launcher" else 125)
    lab.assert_clean()
