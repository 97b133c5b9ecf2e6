"""What a person would see: a shell in tmux, at 80 columns."""

import subprocess

from support.running import wait_until


class Screen:
    def __init__(self, local, **env):
        self._tmux = ["tmux", "-S", str(local.tmp.parent / "tmux"), "-f", "/dev/null"]
        env = {**local.env, "PS1": "$ ", "LANG": "C.UTF-8", **env}
        env["PATH"] = f"{local.trun.parent}:{env['PATH']}"
        session = ["new-session", "-d", "-x", "80", "-y", "24", "bash", "--norc"]
        subprocess.run([*self._tmux, *session], env=env, cwd=local.folder, check=True)

    def _ask(self, *command):
        return subprocess.check_output([*self._tmux, *command], text=True)

    def press(self, *keys):
        self._ask("send-keys", *keys)

    def type(self, line):
        self.press(line, "Enter")

    def text(self, *options):
        return self._ask("capture-pane", "-p", *options)

    def wait_for(self, *pieces):
        def shown():
            text = self.text()
            return all(piece in text for piece in pieces) and text

        return wait_until(shown, self.text)

    def close(self):
        self._ask("kill-server")
