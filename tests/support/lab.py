"""A throwaway SSH cluster in network namespaces. Needs root, iproute2 and openssh-server.

Host 0, `head`, launches; the others are node1, node2 and so on. Each has its own address, name,
home, /etc/hosts, /tmp and /dev/shm, and a real sshd. No host has a route off the lab's bridge.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from support.running import TRUN, Machine, Run, alive, wait_until, write_file

UID = 4242
HOME = "/home/lab"

HOLD_NAMESPACES = """
hostname "$1"
for file in hosts resolv.conf passwd group; do mount --bind "$2/$file" "/etc/$file"; done
mount --bind "$2/home" /home
mount --bind "$2/tmp" /tmp
mount -t tmpfs -o size=64m shm /dev/shm
echo ready
exec cat
"""


def available():
    return os.geteuid() == 0 and shutil.which("ip") and Path("/usr/sbin/sshd").exists()


def call(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def make_key(path, kind="ed25519"):
    """Returns the public key as "TYPE BASE64"."""
    call("ssh-keygen", "-q", "-t", kind, "-N", "", "-f", path)
    return " ".join(Path(f"{path}.pub").read_text().split()[:2])


class Host:
    def __init__(self, lab, index):
        self.lab = lab
        self.name = f"node{index}" if index else "head"
        self.address = f"10.77.{index // 200}.{index % 200 + 10}"
        self.netns = f"{lab.name}-{index}"
        self.port = f"port{index}"
        self.folder = lab.folder / self.name
        self.home = self.folder / "home/lab"
        self.other_home = self.folder / "home/bob"
        self.tmp = self.folder / "tmp"
        self.holder = None
        self.sshd = None

    def boot(self):
        self.tmp.mkdir(parents=True)
        self.tmp.chmod(0o1777)
        self.write(".ssh/id_ed25519", (self.lab.folder / "user_key").read_text(), 0o600)
        self.write(".ssh/authorized_keys", self.lab.user_key, 0o600)
        known = [f"{host.name},{host.address} {self.lab.host_key}\n" for host in self.lab.hosts]
        self.write(".ssh/known_hosts", "".join(known), 0o600)
        names = [f"{host.address} {host.name}\n" for host in self.lab.hosts]
        self.set_etc("hosts", "127.0.0.1 localhost\n" + "".join(names))
        self.set_etc("resolv.conf", "nameserver 127.0.0.1\n")
        self.set_etc("group", Path("/etc/group").read_text() + f"lab:x:{UID}:\n")
        self.set_shell("/bin/bash")
        call("ip", "netns", "add", self.netns)
        self.connect("eth0", f"{self.address}/16", self.port)
        self.holder = subprocess.Popen(
            ["ip", "netns", "exec", self.netns, "unshare", "--uts", "--ipc"]
            + ["sh", "-ec", HOLD_NAMESPACES, "sh", self.name, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout.readline() == b"ready\n"
        self.start_sshd()

    def connect(self, interface, address, port, bridge="br0"):
        peer = f"peer name {interface} netns {self.netns}"
        self.lab.switch(f"link add {port} type veth {peer}", f"link set {port} master {bridge} up")
        setup = f"link set lo up\naddr add {address} dev {interface}\nlink set {interface} up\n"
        call("ip", "-n", self.netns, "-batch", "-", input=setup)

    def start_sshd(self, *options, host_key=None):
        """Replaces the running sshd; `options` are like "Port=2222"."""
        self.stop_sshd()
        pid_file = self.folder / "sshd.pid"
        pid_file.unlink(missing_ok=True)
        options += (f"HostKey={host_key or self.lab.folder / 'host_key'}", f"PidFile={pid_file}")
        options += ("LogLevel=ERROR", "UsePAM=no", "UseDNS=no", "PasswordAuthentication=no")
        options += ("SetEnv=TRUN_CHECK_INVARIANTS=1",)
        command = ["/usr/sbin/sshd", "-D", "-f", "/dev/null", "-e"]
        self.sshd = subprocess.Popen(
            self.entering(*command, *(f"-o{option}" for option in options)),
            stdin=subprocess.DEVNULL,
        )
        wait_until(pid_file.exists, f"sshd on {self.name}")

    def stop_sshd(self):
        if self.sshd:
            self.sshd.kill()
            self.sshd.wait()
            self.sshd = None

    def entering(self, *command):
        return ["nsenter", "-t", str(self.holder.pid), "-m", "-n", "-u", "-i", *map(str, command)]

    def as_root(self, script):
        return call(*self.entering("sh", "-ec", script))

    def set_etc(self, name, text):
        write_file(self.folder / name, text, 0o644)

    def set_shell(self, shell):
        accounts = "".join(f"{user}:*:{UID}:{UID}::{HOME}:{shell}\n" for user in ("lab", "ada"))
        self.set_etc("passwd", Path("/etc/passwd").read_text() + accounts)

    def write(self, name, text, mode=0o755):
        path = write_file(self.home / name, text, mode)
        for owned in (path, *path.parents):
            if owned.is_relative_to(self.home):
                os.chown(owned, UID, UID)
        return path

    def firewall(self, rule):
        chain = "chain in { type filter hook input priority 0; " + rule + "; }"
        call(*self.entering("nft", "-f", "-"), input=f"table inet lab {{\n{chain}\n}}\n")

    def cut(self):
        """Drops the link without a reset."""
        self.lab.switch(f"link set {self.port} nomaster")

    def heal(self):
        self.lab.switch(f"link set {self.port} master br0")

    def throttle(self, rate):
        """Limits both directions, with the 200 ms of queue that a home router has."""
        queue = f"root tbf rate {rate} burst 16k latency 200ms".split()
        call("tc", "-n", self.lab.name, "qdisc", "replace", "dev", self.port, *queue)
        call("tc", "-n", self.netns, "qdisc", "replace", "dev", "eth0", *queue)

    def unthrottle(self):
        call("tc", "-n", self.lab.name, "qdisc", "replace", "dev", self.port, "root", "noqueue")
        call("tc", "-n", self.netns, "qdisc", "replace", "dev", "eth0", "root", "noqueue")

    def mount_small_disk(self, folder, size):
        """Mounts it under the user's home, and returns the path at which tests can reach it."""
        self.write(f"{folder}/.keep", "")
        self.as_root(f"mount -t tmpfs -o size={size},uid={UID},mode=700 disk {HOME}/{folder}")
        return Path(f"/proc/{self.holder.pid}/root{HOME}/{folder}")

    def hide(self, *paths):
        """Makes folders look empty, and files unusable, on this host alone."""
        for path in filter(os.path.exists, map(os.path.realpath, paths)):
            how = "-t tmpfs empty" if os.path.isdir(path) else "--bind /dev/null"
            self.as_root(f"mount {how} {path}")

    def bytes_sent(self):
        links = json.loads(call("ip", "-n", self.netns, "-s", "-j", "link", "show", "eth0"))
        return links[0]["stats64"]["tx"]["bytes"]

    @property
    def store(self):
        return self.home / ".local/share/trun/store-v1"

    @property
    def work_folder(self):
        (folder,) = (self.home / ".local/share/trun/projects").iterdir()
        return folder

    def pid_of(self, name):
        """Returns the pid of a live process of this name, such as trun or rank-keeper, or None."""
        for pid in self.pids():
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text().strip() == name and alive(pid):
                    return pid
        return None

    def crash(self):
        """Ends every process at once, sshd too, as a loss of power would."""
        self.cut()
        self.stop_sshd()
        victims = [pid for pid in self.pids() if pid != self.holder.pid]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in victims:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
        wait_until(lambda: not any(map(alive, victims)), f"the end of {self.name}")
        for scratch in self.tmp.glob(".trun-job-*"):
            shutil.rmtree(scratch)

    def recover(self):
        self.start_sshd()
        self.heal()

    def pids(self):
        return [int(pid) for pid in call("ip", "netns", "pids", self.netns).split()]

    def job_processes(self):
        """The names of the processes here, less the lab's own."""
        names = []
        for pid in self.pids():
            with contextlib.suppress(OSError):
                name = Path(f"/proc/{pid}/comm").read_text().strip()
                if pid != self.holder.pid and not name.startswith("sshd") and alive(pid):
                    names.append(name)
        return names

    @property
    def shared_memory(self):
        return Path(f"/proc/{self.holder.pid}/root/dev/shm")

    def leftovers(self):
        """Processes and temporary files, less the binary that trun keeps."""
        files = [str(path) for path in self.tmp.glob(".trun*") if not path.name[6:].isdigit()]
        files += [str(path) for path in self.tmp.glob(".trun-*/upload*")]
        return self.job_processes() + files + os.listdir(self.shared_memory)

    def shut_down(self):
        if not Path("/run/netns", self.netns).exists():
            return
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.stop_sshd()
        if self.holder:
            self.holder.communicate()
        call("ip", "netns", "del", self.netns)


class Lab(Machine):
    """Commands run on head, as the user `lab`. Use it as a context manager."""

    def __init__(self, count):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(prefix="trun-lab-", dir="/var/tmp"))
        self.folder.chmod(0o755)
        self.name = self.folder.name
        self.shared = self.folder / "shared"  # At the same path on every host, like NFS.
        self.shared.mkdir()
        os.chown(self.shared, UID, UID)
        # The checkout may be in a folder that the hosts hide or that their user cannot enter.
        self.trun = shutil.copy(TRUN, self.folder)
        self.user_key = make_key(self.folder / "user_key")
        self.host_key = make_key(self.folder / "host_key")
        self.hosts = [Host(self, index) for index in range(count + 1)]
        self.head, *self.nodes = self.hosts
        self.all = f"node[1-{count}]"
        self.cwd = HOME

    def __enter__(self):
        try:
            Path("/run/sshd").mkdir(exist_ok=True)
            call("ip", "netns", "add", self.name)
            self.add_bridge("br0")
            for host in self.hosts:
                host.boot()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def __getitem__(self, index):
        return self.hosts[index]

    def add_other_user(self):
        """Gives every node the user bob, as whom the launch machine's key can log in too."""
        for node in self.nodes:
            keys = write_file(node.other_home / ".ssh/authorized_keys", self.user_key, 0o600)
            for path in (keys, *keys.parents[:2]):
                os.chown(path, UID + 1, UID)
            with (node.folder / "passwd").open("a") as accounts:
                accounts.write(f"bob:*:{UID + 1}:{UID}::/home/bob:/bin/bash\n")

    def switch(self, *commands):
        call("ip", "-n", self.name, "-batch", "-", input="\n".join(commands) + "\n")

    def add_bridge(self, name):
        self.switch(f"link add {name} type bridge", f"link set {name} up")

    def add_second_network(self):
        self.add_bridge("br1")
        for number, node in enumerate(self.nodes, 1):
            node.connect("fast0", f"10.88.0.{number}/24", f"fast{number}", "br1")

    def wrap(self, command, env):
        env = {"HOME": HOME, "USER": "lab", "PATH": "/usr/local/bin:/usr/bin:/bin", **env}
        env["TRUN_CHECK_INVARIANTS"] = "1"
        user = ["setpriv", "--reuid", UID, "--regid", UID, "--clear-groups"]
        variables = [f"{name}={value}" for name, value in env.items()]
        return self.head.entering(*user, "env", "-i", "-C", self.cwd, *variables, *command), {}

    def spawn_as_root(self, host, *command):
        self._runs.append(Run(host.entering(*command)))
        return self._runs[-1]

    def write(self, name, text, mode=0o755):
        return self.head.write(name, text, mode)

    def shell(self, script, **options):
        return self.spawn("sh", "-ec", script, **options).expect(0)

    def assert_clean(self):
        def leftovers():
            return {host.name: left for host in self.hosts if (left := host.leftovers())}

        wait_until(lambda: not leftovers(), lambda: f"the end of {leftovers()}", timeout=20)

    def close(self):
        super().close()
        for host in self.hosts:
            host.shut_down()
        subprocess.run(["ip", "netns", "del", self.name], check=False)
        shutil.rmtree(self.folder)
