"""Submitting shell scripts to a lab."""

from support.running import wait_until

QUICK = ["--host-timeout=3s", "--connect-timeout=3s", "--grace=0"]
# The variables of an activated .venv in the lab's project.
ACTIVE = {"VIRTUAL_ENV": "/home/lab/project/.venv", "PATH": "/home/lab/project/.venv/bin:/usr/bin"}
AWAIT = 'await() { echo "at $1"; until [ -e ~/$1 ]; do sleep 0.05; done; }\n'


def ready_lab(make_lab, count, keys_on_hosts=False):
    lab = make_lab(count)
    lab.cwd += "/project"
    lab.write("project/.keep", "")
    for node in [] if keys_on_hosts else lab.nodes:
        (node.home / ".ssh/id_ed25519").unlink()
    return lab


def submit(lab, script, *options, hosts=None, env=None):
    """Returns the job's id."""
    command = [*QUICK, *options, "sh", "-c", AWAIT + script]
    return lab.run("submit", "-H", hosts or lab.all, *command, env=env).out.strip()


def run_on(lab, host, *arguments, status=0):
    """Runs trun on another machine than the launch machine."""
    return lab.spawn("ssh", host.name, lab.trun, *arguments).expect(status)


def let_go(lab, name):
    for node in lab.nodes:
        node.write(name, "")
        if node.other_home.exists():
            (node.other_home / name).touch()


def wait_for_file(host, name):
    wait_until((host.home / name).exists, f"{name} on {host.name}")
    return host.home / name
