"""Several hosts on this machine, without SSH, and with stand-in GPUs if asked."""

import shutil

from support.running import ROOT


def local_hosts(local, hosts, gpus=0):
    """The options that reach each of `hosts` through a command that starts it here."""
    script = local.write("bin/enter", f'#!/bin/sh\nshift\nSTAND_IN_GPUS={gpus} exec "$@"\n')
    shutil.copy(ROOT / "tests/stand_ins/nvidia-smi", script.parent)
    local.env["PATH"] = f"{script.parent}:{local.env['PATH']}"
    return ["--hosts", hosts, "--via-exec", "enter {host}", "--network", "127.0.0.0/8"]
