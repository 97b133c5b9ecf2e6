"""PYTHONPATH=packaging python3 -m manual TRUN FOLDER, where FOLDER is laid out like /usr/share."""

import subprocess
import sys
from pathlib import Path

from .commands import read_commands
from .completions import bash, fish, zsh
from .man_page import man_page

trun, share = sys.argv[1:]
commands = read_commands(trun)
version = subprocess.check_output([trun, "--version"], text=True).strip()
for name, text in {
    "man/man1/trun.1": man_page(commands, version),
    "bash-completion/completions/trun": bash(commands),
    "zsh/site-functions/_trun": zsh(commands),
    "fish/vendor_completions.d/trun.fish": fish(commands),
}.items():
    path = Path(share, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
