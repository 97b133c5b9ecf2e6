"""Each way to install a release, on a launch host that cannot see the checkout."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support.lab import HOME, UID
from support.projects import C_PROGRAM, CMAKE_PROJECT
from support.running import ROOT, TOOLS, TRUN

DIST = ROOT / "build/dist"
HOSTS = ("-H", "node[1-2]", "--prefix=")
PYTHON_PROGRAM = """
import trun
with trun.Worker() as w:
    print(sum(w.allgather_object(w.rank + 1)))
"""


@pytest.fixture
def lab(make_lab):
    lab = make_lab(2)
    Path(lab.trun).unlink()
    lab.dist = shutil.copytree(DIST, lab.folder / "dist")
    for host in lab.hosts:
        host.as_root(f"mount -t tmpfs empty {ROOT} 2>/dev/null || ! test -e {ROOT}")
    return lab


def shell(lab, script):
    return lab.spawn("sh", "-ec", script).expect(0, 300).out


def prove(lab, trun, hosts=HOSTS):
    lab.trun = trun
    script = "trun barrier; echo $RANK $(hostname)"
    assert lab.run(*hosts, "sh", "-c", script).lines == ["0 node1", "1 node2"]
    bench = lab.run("bench", "allreduce", *hosts, "-e", "1M", "--json").json()
    assert bench["world_size"] == 2 and {row["wrong"] for row in bench["results"]} == {0}
    lab.assert_clean()


def prove_python(lab, environment):
    prove(lab, f"{environment}/bin/trun")
    lab.write("total.py", PYTHON_PROGRAM)
    assert shell(lab, f"{environment}/bin/python total.py") == "1\n"
    assert lab.run(*HOSTS, "total.py").lines == ["3", "3"]


def test_the_checksums_cover_every_file(lab):
    checked = shell(lab, f"cd {lab.dist}; sha256sum -c SHA256SUMS").splitlines()
    assert len(checked) == len(list(DIST.iterdir())) - 1 == 5


def test_the_bare_binary(lab):
    shell(
        lab, f"tar -xzf {lab.dist}/*-linux-*.tar.gz --strip-components=2 --wildcards '*/bin/trun'"
    )
    prove(lab, "./trun")


def test_the_install_script(lab):
    assert "Installed trun" in shell(lab, f"sh {lab.dist}/install.sh")
    assert (lab.head.home / ".local/share/doc/trun/NOTICES").read_text().count("libssh") > 1
    prove(lab, f"{HOME}/.local/bin/trun")


def test_roots_that_hold_only_busybox(lab):
    for host in lab.hosts:
        root = host.folder / "root"
        host.as_root(f"""
            mkdir -p {root} && cd {root} && mkdir bin dev proc && mkdir -m 1777 tmp
            cp {shutil.which("busybox")} bin && chroot . /bin/busybox --install -s /bin
            touch dev/null && mount --bind /dev/null dev/null && mount -t proc proc proc
        """)
        host.set_shell("/bin/sh")
        # sshd wants every folder above a root to be root's alone.
        host.as_root(
            f"mount -t tmpfs -o mode=755 top /mnt; mkdir /mnt/root; mount --rbind {root} /mnt/root"
        )
        host.start_sshd("ChrootDirectory=/mnt/root")
    root = lab.head.folder / "root"
    shutil.copy(TRUN, root / "bin")
    subprocess.run(["cp", "-a", lab.head.home, root / "tmp/home"], check=True)
    inside = ["/usr/sbin/chroot", f"--userspec={UID}:{UID}", root, "env", "-i", "PATH=/bin"]
    inside += ["HOME=/tmp/home", "USER=lab"]
    lab.wrap = lambda command, _: (lab.head.entering(*inside, *command), {})
    hosts = ("-H", ",".join(node.address for node in lab.nodes), "--prefix=")
    prove(lab, "trun", hosts)
    assert lab.run(*hosts, "sh", "-c", "echo /*").lines == ["/bin /dev /proc /tmp"] * 2


def test_the_deb(lab):
    for folder in ("usr", "var/lib/dpkg", "var/log", "var/cache", "etc"):  # Only head gets it.
        upper, work = (lab.folder / name / folder for name in ("upper", "work"))
        layers = f"lowerdir=/{folder},upperdir={upper},workdir={work}"
        lab.head.as_root(f"mkdir -p {upper} {work}; mount -t overlay -o {layers} layers /{folder}")
    lab.head.as_root(f"cd {lab.head.folder}; cp hosts passwd resolv.conf /etc")
    lab.head.as_root(f"dpkg -i {lab.dist}/*.deb")
    prove(lab, "/usr/bin/trun")
    lab.write("main.c", C_PROGRAM)
    assert shell(lab, "cc main.c $(pkg-config --cflags --libs trun); ./a.out") == "1\n"
    lab.head.as_root("dpkg --purge trun; ! test -e /usr/bin/trun")


def test_the_wheel(lab):
    shell(lab, f"python3 -m venv venv; venv/bin/pip install --no-index {lab.dist}/*.whl")
    assert (lab.head.home / "venv/share/man/man1/trun.1").exists()
    prove_python(lab, f"{HOME}/venv")


def test_pip_from_git(lab):
    environment = lab.folder / "venv"  # The lab's hosts cannot download the build back end.
    subprocess.run(["/usr/bin/python3", "-m", "venv", environment], check=True)
    install = [environment / "bin/pip", "install", "-q", f"git+file://{ROOT}"]
    subprocess.run(install, cwd=lab.folder, check=True)
    prove_python(lab, environment)


def test_find_package(lab):
    lab.write("main.c", C_PROGRAM)
    lab.write("CMakeLists.txt", CMAKE_PROJECT)
    shell(lab, f"sh {lab.dist}/install.sh --prefix opt")
    shell(lab, "cmake -B build -DCMAKE_PREFIX_PATH=$PWD/opt; cmake --build build")
    prove(lab, f"{HOME}/opt/bin/trun")
    for program in ("with_trun", "with_trun_static"):
        assert lab.run(*HOSTS, f"build/{program}").lines == ["2", "2"]


def test_the_unpacked_files_run_on_the_oldest_glibc(lab):
    (compiler,) = (TOOLS / "portable/bin").glob("*-conda-linux-gnu-gcc")
    (old,) = (TOOLS / "portable").glob("*-conda-linux-gnu/sysroot/lib64")
    (loader,) = old.glob("ld-linux*")
    shell(lab, f"sh {lab.dist}/install.sh")
    lab.trun = f"{HOME}/.local/bin/trun"
    lab.write("main.c", C_PROGRAM)
    shell(lab, f"{compiler} main.c -I.local/include -L.local/lib -ltrun -o {lab.shared}/main")
    on_old = f"{loader} --library-path {old}:$LD_LIBRARY_PATH"
    assert "version 2.28" in shell(lab, f"{on_old} {old}/libc.so.6")
    assert lab.run(*HOSTS, "sh", "-c", f"{on_old} {lab.shared}/main").lines == ["2", "2"]
    bench = lab.run(*HOSTS, "sh", "-c", f"{on_old} $(command -v trun-bench-nccl)", status=2)
    assert "a part of trun bench" in bench.err


def test_relinking_as_the_notices_say(tmp_path):
    (source,) = DIST.glob("*-source.tar.gz")
    shutil.unpack_archive(source, tmp_path)
    (tree,) = tmp_path.glob("trun-*")
    for name in ("libssh.a", "libc.a"):
        shutil.copy(subprocess.getoutput(f"cc -print-file-name={name}"), tmp_path)
    script = f"""
        cmake --preset release -DLIBSSH_ARCHIVE={tmp_path}/libssh.a \\
            -DGLIBC_FOLDER={tmp_path} -DCMAKE_EXE_LINKER_FLAGS=-Wl,--trace
        cmake --build --preset release --target trun && build/release/trun -n 2 true
    """
    linked = subprocess.check_output(["sh", "-ec", script], cwd=tree, text=True)
    assert f"\n{tmp_path}/libssh.a" in linked and f"\n{tmp_path}/libc.a" in linked
