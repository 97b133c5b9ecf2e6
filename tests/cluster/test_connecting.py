"""SSH: configuration, host keys, logins, and getting the binary onto a host."""

import signal
import stat

import pytest
from support.lab import HOME, UID, call, make_key

both_ways = pytest.mark.parametrize("via", ["libssh", "ssh"])


def watch_ssh(lab):
    """Puts an ssh on PATH that logs the hosts it connects to."""
    lab.write(
        "bin/ssh", '#!/bin/sh\n[ "$1" = -G ] || echo "$@" >>~/ssh.log\nexec /usr/bin/ssh "$@"\n'
    )
    log = lab.write("ssh.log", "")

    def hosts():
        return sorted(line.split(" -- ")[1].split()[0] for line in log.read_text().splitlines())

    return {"PATH": f"{HOME}/bin:/usr/bin:/bin"}, hosts


def fingerprint(key_file):
    return call("ssh-keygen", "-lf", key_file).split()[1]


@both_ways
def test_hosts_differ_in_port_user_and_key(make_lab, via):
    lab = make_lab(3)
    lab[1].start_sshd("Port=2222")
    lab[2].write(".ssh/authorized_keys", make_key(lab.folder / "other", "ecdsa"), 0o600)
    lab[2].start_sshd("AllowUsers=ada")
    lab.write("keys/other", (lab.folder / "other").read_text(), 0o600)
    config = "Host alias\n HostName node3\n Port 22\n User lab\nHost *\n Port 9\n User nobody\n"
    lab.write(".ssh/config", config, 0o600)
    hosts = """hosts = [
      { name = "lab@node1", port = 2222 },
      { name = "node2", port = 22, user = "ada", identity = "~/keys/other" },
      "alias",
    ]"""
    lab.write("hosts.toml", hosts)
    run = lab.run("--via", via, "-H", "hosts.toml", "sh", "-c", "echo $USER@$(hostname)")
    assert run.lines == ["[0 node1] lab@node1", "[1 node2] ada@node2", "[2 alias] lab@node3"]
    lab.assert_clean()


def test_system_ssh_is_used_only_where_needed(lab):
    env, hosts_through_ssh = watch_ssh(lab)
    lab.write(
        ".ssh/config", "Host node2\n HostKeyAlias node1\nHost *\n ServerAliveInterval 5\n", 0o600
    )
    lab.run("-H", lab.all, "true", env=env)
    assert hosts_through_ssh() == ["node2"]


def test_no_ssh_program_is_needed(lab):
    lab.write(".ssh/config", "Host alias\n HostName node2\n", 0o600)
    run = lab.run("-H", "node1,alias", "hostname", env={"PATH": "/none"})
    assert run.lines == ["[0 node1] node1", "[1 alias] node2"]


def test_keys_in_an_agent(lab):
    script = (
        f"ssh-add -q .ssh/id_ed25519 && rm .ssh/id_ed25519 && {lab.trun} --via libssh -H node1 true"
    )
    lab.spawn("ssh-agent", "sh", "-c", script).expect(0)


def test_certificates_go_through_ssh(lab):
    authority = make_key(lab.folder / "ca")
    sign = ("ssh-keygen", "-q", "-s", lab.folder / "ca", "-I", "test")
    call(*sign, "-h", "-n", "node1", lab.folder / "host_key.pub")
    call(*sign, "-n", "lab", lab.folder / "user_key.pub")
    lab[1].start_sshd(f"HostCertificate={lab.folder}/host_key-cert.pub")
    lab[2].write(".ssh/authorized_keys", f"cert-authority {authority}", 0o600)
    lab.write(".ssh/id_ed25519-cert.pub", (lab.folder / "user_key-cert.pub").read_text(), 0o600)
    lab.write(".ssh/known_hosts", f"@cert-authority node1 {authority}\nnode2 {lab.host_key}\n")
    lab.run("-H", lab.all, "true")


def test_hosts_behind_a_jump_host(make_lab):
    lab = make_lab(3)
    for node in lab.nodes[:2]:
        node.firewall(f"ip saddr {lab.head.address} drop")
    lab.write(".ssh/config", "Host node1 node2\n ProxyJump node3\n", 0o600)
    run = lab.run("-H", "node1:2,node2", "sh", "-c", "trun barrier && hostname")
    assert run.lines == ["[0 node1] node1", "[1 node1] node1", "[2 node2] node2"]
    assert lab.status()["state"] == "succeeded"
    lab.assert_clean()


@both_ways
def test_unknown_changed_and_revoked_keys(make_lab, via):
    lab = make_lab(3)
    keys = [make_key(node.folder / "key") for node in lab.nodes]
    for node in lab.nodes:
        node.start_sshd(host_key=node.folder / "key")
    lab.write(".ssh/known_hosts", f"node2 {lab.host_key}\nnode3 {keys[2]}\n@revoked * {keys[2]}\n")
    report = lab.run("--via", via, "-H", lab.all, "true", status=125).err
    for node, word in zip(lab.nodes, ("unknown", "changed", "revoked")):
        (line,) = (line for line in report.splitlines() if f"{node.name}:" in line)
        assert word in line and fingerprint(node.folder / "key") in line
    assert "--accept-new-host-keys" in report and "-R 'node2'" in report

    lab.write(".ssh/config", "StrictHostKeyChecking no\n", 0o600)
    report = lab.run("--via", via, "-H", lab.all, "--accept-new-host-keys", "true", status=125).err
    assert "node1:" not in report and "changed" in report and "revoked" in report
    lab.write(".ssh/config", "", 0o600)
    lab.run("--via", via, "-H", "node1", "true")
    lab.spawn("ssh", "-oBatchMode=yes", "node1", "true").expect(0)


def test_known_key_of_a_less_preferred_type_in_a_second_file(lab):
    key = make_key(lab.folder / "rsa", "rsa")
    lab[1].start_sshd(f"HostKey={lab.folder}/rsa")
    lab.write(".ssh/known_hosts", "")
    lab.write(".ssh/known_hosts2", f"node?,!node2 {key}\n")
    lab.run("--via", "libssh", "-H", "node1", "true")


@both_ways
def test_one_report_for_all_that_is_wrong(make_lab, via):
    lab = make_lab(5)
    lab[1].stop_sshd()
    lab[2].write(".ssh/authorized_keys", "", 0o600)
    lab[3].firewall("tcp dport 22 drop")
    lab[5].write("bin/job", "#!/bin/sh\ntouch ~/ran\n")
    options = ("--via", via, "-H", f"{lab.all},nowhere", "--connect-timeout", "4")
    report = lab.run(*options, f"{HOME}/bin/job", status=125).err.lower()
    for host, words in {
        "node1": ["refused", "22"],
        "node2": ["user lab", "port 22", "id_ed25519"],
        "node3": ["timed out"],
        "node4": ["cannot find the program"],
        "nowhere": ["resolve"],
    }.items():
        (line,) = (line for line in report.splitlines() if line.startswith(f"trun:   {host}:"))
        assert all(word in line for word in words), line
    assert not (lab[5].home / "ran").exists()
    lab.assert_clean()


@both_ways
@pytest.mark.parametrize("fault", ["drop", "stall"])
def test_busy_sshd_is_tried_again(lab, via, fault):
    lab[1].stop_sshd()
    busy = f"""
import socket, subprocess
server = socket.create_server(("", 22))
print("listening", flush=True)
first = server.accept()[0]
{"first.close()" if fault == "drop" else ""}
second = server.accept()[0]
sshd = ["/usr/sbin/sshd", "-i", "-f/dev/null", "-h{lab.folder}/host_key"]
subprocess.run(sshd, stdin=second, stdout=second)
"""
    lab.spawn_as_root(lab[1], "/usr/bin/python3", "-c", busy).wait_for("listening")
    assert (
        lab.run("--via", via, "-H", "node1", "--connect-timeout", "6", "hostname").out == "node1\n"
    )


@pytest.mark.parametrize("shell", ["bash", "dash", "zsh", "tcsh", "fish"])
def test_login_shell_and_its_noise_change_nothing(lab, shell):
    lab[1].set_shell(f"/usr/bin/{shell}")
    for name in (".bashrc", ".zshenv", ".tcshrc", ".config/fish/config.fish"):
        lab[1].write(name, "seq 50\nprintf noise\nsh -c 'echo noise >&2'\n")
    words = ["a b", "I'm 72\" tall", '{"k": [1]}', "", "$HOME", "*", "a\nb", "--hosts", "!!"]
    script = 'printf "<%s>" "$@" "$VALUE"; exit 5'
    for _ in ("upload", "cached"):
        options = ("-q", "-H", "node1", "-x", f"VALUE={''.join(words)}")
        run = lab.run(*options, "sh", "-c", script, "sh", *words, status=5)
        assert run.out == "".join(f"<{word}>" for word in [*words, "".join(words)])
        assert "noise" not in run.err


def test_binary_is_uploaded_once_into_a_private_folder(lab):
    assert lab.run("-H", "node1", "sh", "-c", "umask").out == "0022\n"
    (binary,) = lab[1].tmp.glob(f".trun-{UID}/*")
    assert stat.S_IMODE(binary.parent.stat().st_mode) == 0o700
    first = binary.stat()
    lab.run("-H", "node1", "true")
    assert binary.stat().st_ino == first.st_ino
    binary.write_bytes(binary.read_bytes()[:5000])
    lab.run("-H", "node1", "true")
    assert binary.stat().st_size == first.st_size


@pytest.mark.parametrize(
    "obstacle",
    [
        f"mkdir -m 777 /tmp/.trun-{UID}",
        f"ln -s {HOME} /tmp/.trun-{UID}",
        "mount -t tmpfs -o noexec none /tmp",
        "mount -t tmpfs -o size=1m none /tmp",
    ],
)
def test_unfit_folder_is_passed_over(lab, obstacle):
    lab[1].write(".bashrc", f"export TMPDIR=/tmp XDG_RUNTIME_DIR={HOME}/run\n")
    lab[1].write("run/keep", "")
    lab[1].as_root(f"{obstacle}; mount --bind -o ro /var/tmp /var/tmp")
    run = lab.run("-H", "node1", "sh", "-c", "readlink -f $(command -v trun)")
    assert run.out.startswith(f"{HOME}/run/.trun-{UID}/")


def test_other_cpu_type(lab):
    lab[1].write("bin/uname", "#!/bin/sh\necho Linux riscv64\n")
    lab[1].write(".bashrc", "PATH=~/bin:$PATH\n")
    assert "node1: it is Linux riscv64" in lab.run("-H", lab.all, "true", status=125).err
    lab.assert_clean()


def test_peer_that_sends_junk(lab):
    lab[1].write(
        ".bashrc",
        r"printf '\ntrun-agent ready\n'; head -c1 >/dev/null; "
        r"printf '\377\377\377\0'; cat >/dev/null",
    )
    report = lab.run("-H", lab.all, "true", status=125).err
    assert "node1: it broke the protocol: a frame is over the limit" in report


def test_interrupt_while_connecting(lab):
    lab[2].firewall("tcp dport 22 drop")
    run = lab.start("-H", lab.all, "--connect-timeout", "10m", "true")
    run.wait_for("still connecting to ").wait_for("node2\n")  # A slow node1 is named too.
    run.process.send_signal(signal.SIGINT)
    run.expect(130)
    lab.assert_clean()
