import contextlib
import os
import signal
from pathlib import Path

import pytest
from support import lab as lab_module
from support.running import SANITIZED, LocalMachine, Terminal

# Under nohup or in a script's background these are ignored, and trun would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=SANITIZED)
def no_sanitizer_reports():
    """Reports go to files, because a test may never see an agent's or a rank's stderr."""

    def reports():
        return set(Path("/var/tmp").glob("trun-sanitizer.*"))

    earlier = reports()
    yield
    new = "".join(path.read_text(errors="replace") for path in reports() - earlier)
    assert "SUMMARY" not in new and "runtime error" not in new, new


@pytest.fixture
def local(tmp_path):
    with contextlib.closing(LocalMachine(tmp_path)) as machine:
        yield machine


@pytest.fixture
def terminal():
    with contextlib.closing(Terminal()) as opened:
        yield opened


@pytest.fixture
def make_lab():
    if not lab_module.available():
        reason = "the SSH cluster needs root, iproute2 and openssh-server"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    with contextlib.ExitStack() as stack:
        yield lambda count: stack.enter_context(lab_module.Lab(count))


@pytest.fixture
def lab(make_lab):
    return make_lab(2)
