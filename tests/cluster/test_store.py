"""The store, the links between hosts, and --copy."""

import os
import shutil
import signal
import subprocess

import pytest
from support.running import ROOT, wait_until

MB = 1_000_000


def enter_project(lab):
    lab.cwd += "/project"
    lab.write("project/.gitignore", "data\n")
    return lab.head.home / "project"


@pytest.fixture
def project(lab):
    return enter_project(lab)


def stored_bytes(host, part="objects"):
    return sum(path.stat().st_size for path in (host.store / part).rglob("*") if path.is_file())


def sent_during(lab, *arguments):
    before = lab.head.bytes_sent()
    lab.run(*arguments)
    return lab.head.bytes_sent() - before


def overwrite(path, keep_times=False):
    before = path.stat()
    path.write_bytes(b"x" * before.st_size)
    if keep_times:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_byte_leaves_the_launch_machine_once_and_compressed(make_lab):
    lab = make_lab(4)
    project = enter_project(lab)
    lab.write("project/text", os.urandom(10 * MB).hex())
    lab.write("project/data/set", os.urandom(10 * MB))
    assert sent_during(lab, "-H", lab.all, "true") < 4 * 0.6 * os.path.getsize(lab.trun)
    lab.head.throttle("200mbit")
    assert sent_during(lab, "-H", lab.all, "--sync", "--copy=data", "true") < 25 * MB
    for node in lab.nodes:
        for name in ("text", "data/set"):
            assert (node.work_folder / name).read_bytes() == (project / name).read_bytes()
    assert sent_during(lab, "-H", lab.all, "--sync", "--copy=data", "true") < MB / 10
    lab.assert_clean()


def test_hosts_that_cannot_reach_each_other_are_served_by_the_launcher(lab, project):
    content = lab.write("project/big", os.urandom(3 * MB)).read_bytes()
    lab[1].firewall(f"ip saddr {lab[2].address} drop")
    lab[2].firewall(f"ip saddr {lab[1].address} drop")
    run = lab.run("-H", lab.all, "--network=eth0", "--sync", "true")
    assert "(no answer for 3s), so they come from this machine" in run.err
    assert [(node.work_folder / "big").read_bytes() for node in lab.nodes] == [content] * 2


def test_strangers_get_nothing_from_the_file_port(lab, project):
    lab.write("project/big", os.urandom(MB))
    wait = "echo waiting; until [ -e ~/go ]; do sleep 0.05; done"
    run = lab.start("-H", lab.all, "--sync", "--setup", wait, "true").wait_for("waiting", 2)
    listening = lab[1].as_root(f"ss -Hltn src {lab[1].address}").splitlines()
    knock = """if True:
        import socket, ssl, sys
        address = (sys.argv[1], int(sys.argv[2]))
        socket.create_connection(address).sendall(b"junk" * 1000)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        try:
            context.wrap_socket(socket.create_connection(address))
        except OSError:
            print("refused")
    """
    assert len(listening) == 2  # The other port answers probes.
    for line in listening:
        address = line.split()[3].split(":")
        assert lab.spawn("python3", "-c", knock, *address).expect(0).out == "refused\n"
    for node in lab.nodes:
        node.write("go", "")
    run.expect(0)


def test_a_broken_transfer_resumes_and_leaves_no_half_tree(lab, project):
    content = lab.write("project/data/set", os.urandom(30 * MB)).read_bytes()
    lab.write("project/code", "")
    lab.head.throttle("100mbit")
    command = ["-H", "node1", "--sync", "--copy=data", "true"]
    run = lab.start(*command)
    wait_until(lambda: stored_bytes(lab[1], "partial") > 15 * MB, "half of the file")
    run.process.send_signal(signal.SIGKILL)
    lab.assert_clean()
    assert not (lab[1].work_folder / "code").exists()
    lab.head.unthrottle()
    assert sent_during(lab, *command) < 17 * MB
    assert (lab[1].work_folder / "data/set").read_bytes() == content


def test_the_loss_of_a_host_in_the_chain_stops_no_other(make_lab):
    lab = make_lab(3)
    enter_project(lab)
    content = lab.write("project/big", os.urandom(20 * MB)).read_bytes()
    lab.run("-H", lab.all, "true")
    lab.head.throttle("50mbit")
    options = ["--min-hosts=2", "--host-timeout=3s", "--connect-timeout=1s", "-v"]
    run = lab.start("-H", lab.all, "--sync", *options, "true").wait_for("files from the launcher")
    (first,) = [line for line in run.err.splitlines() if "files from the launcher" in line]
    wait_until(lambda: all(stored_bytes(node, "partial") for node in lab.nodes), "the chain")
    others = [node for node in lab.nodes if node.name not in first]
    (source,) = set(lab.nodes) - set(others)
    source.crash()
    run.expect(0)
    assert [(node.work_folder / "big").read_bytes() for node in others] == [content] * 2


def test_a_full_disk_is_named_before_anything_is_sent(lab, project):
    disk = lab[2].mount_small_disk(".local/share/trun", "4m")
    lab.write("project/data/set", os.urandom(5 * MB))
    error = lab.run("-H", lab.all, "--copy=data", "echo", "started", status=125)
    assert "node2: no space left for the job's files" in error.err and error.out == ""
    assert not list(disk.glob("store-v1/partial/*/*")) and not list(disk.glob("projects/*/data"))
    lab.run(
        "-H", "node2", "-x", "TRUN_DATA_DIR=/tmp/other", "--copy=data", "test", "-s", "data/set"
    )


@pytest.mark.parametrize("machine", [0, 1])
def test_a_damaged_stored_file_is_fetched_again(lab, project, machine):
    lab.write("project/code", "right")
    lab.run("-H", "node1", "--sync", "true")
    for path in lab[machine].store.glob("objects/*/*"):
        overwrite(path, keep_times=True)
    shutil.rmtree(lab[1].work_folder if machine else lab[1].store.parent)
    assert lab.run("-H", "node1", "--sync", "cat", "code").out == "right"


def test_data_is_linked_read_only_and_mended(lab, project):
    lab.write("project/data/set", "right", 0o644)
    command = ["-H", "node1", "--copy=data", "cat", "data/set"]
    assert lab.run(*command).out == "right"
    there = lab[1].work_folder / "data/set"
    assert there.stat().st_nlink == 2 and there.stat().st_mode & 0o222 == 0
    assert int(there.stat().st_mtime) == int((project / "data/set").stat().st_mtime)
    overwrite(there)
    assert lab.run(*command).out == "right"
    (project / ".gitignore").unlink()
    lab.run("-H", "node1", "--sync", "sh", "-c", "echo mine >data/set")
    assert b"mine\n" not in [path.read_bytes() for path in lab[1].store.glob("objects/*/*")]


def test_a_terabyte_of_holes_and_many_files(lab, project):
    with lab.write("project/data/sparse", "start").open("r+b") as file:
        file.seek(1 << 40)
        file.write(b"end")
    for number in range(20_000):
        (project / f"data/{number}").write_text(str(number % 17_000))
    script = "head -c5 data/sparse; tail -c3 data/sparse; cat data/19999; ls data | wc -l"
    run = lab.run("-H", lab.all, "--prefix=", "--copy=data", "sh", "-c", script)
    assert run.lines == ["startend299920001"] * 2
    assert (lab[2].work_folder / "data/sparse").stat().st_blocks < 10_000


def test_data_outside_the_folder_and_its_links(lab, project):
    lab.write("cache/blobs/1", "weights")
    lab.write("cache/model/own", "own")
    for name, target in {"outer": "../blobs/1", "inner": "own", "loop": ".."}.items():
        (lab.head.home / "cache/model" / name).symlink_to(target)
    for named in ("/home/lab/cache/model", "../cache/model"):
        run = lab.run("-H", "node1", "--copy", named + "/", "cat", f"{named}/outer", "model/inner")
        assert run.out == "weightsown"
    lab.write("project/model/x", "")
    assert (
        "would both be 'model'" in lab.run("-Hnode1", "--copy=../cache/model", "true", status=2).err
    )
    assert "cannot find 'nothing'" in lab.run("-Hnode1", "--copy=nothing", "true", status=2).err
    assert "--sync" in lab.run("-Hnode1", "--copy=.", "true", status=2).err


def test_hosts_that_share_a_store_fetch_once(lab, project):
    lab.write("project/data/set", os.urandom(5 * MB))
    lab.run("-H", lab.all, "true")
    options = ["-x", f"TRUN_DATA_DIR={lab.shared}", "--sync", "--copy=data"]
    assert sent_during(lab, "-H", lab.all, *options, "test", "-s", "data/set") < 6 * MB
    assert len(list(lab.shared.glob("projects/*/data/set"))) == 1


def test_clean_frees_only_what_nothing_uses(lab, project):
    lab.write("project/code", os.urandom(MB))
    lab.write("project/data/set", os.urandom(2 * MB))
    command = ["-H", "node1", "--sync", "--copy=data", "true"]
    lab.run(*command)
    assert (
        "node1: removed 0 Python environments and 2 stored files" in lab.run("clean", "-Hnode1").out
    )
    assert (stored_bytes(lab[1]), stored_bytes(lab.head)) == (2 * MB, 0)
    assert "(unchanged)" in lab.run(*command).err


def test_a_store_of_format_1_is_used_as_it_is(lab, project):
    """The fixture has the content of `data/set`, which has a hole."""
    with lab.write("project/data/set", "").open("r+b") as file:
        file.seek(2 << 20)
        file.write(b"format 1")
    lab[1].write(".local/share/trun/.keep", "")
    subprocess.run(
        ["tar", "-xf", ROOT / "tests/fixtures/store-v1.tar.gz"], cwd=lab[1].store.parent, check=True
    )
    (stored,) = lab[1].store.glob("objects/*/*")
    inode = stored.stat().st_ino
    assert lab.run("-H", "node1", "--copy=data", "tail", "-c8", "data/set").out == "format 1"
    assert (lab[1].work_folder / "data/set").stat().st_ino == inode
