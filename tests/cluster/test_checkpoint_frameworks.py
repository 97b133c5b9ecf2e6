"""Real frameworks resume on hosts with separate disks, with no word of trun in their programs."""

import os
import re
import signal

import pytest
from support.running import ROOT, TORCH_BIN, wait_until

TORCH = {"PATH": f"{TORCH_BIN}:/usr/bin:/bin"}
OPTIONS = ["-n2", "--host-timeout=8s", "--connect-timeout=3s", "--grace=1s", "-xDS_ACCELERATOR=cpu"]


@pytest.mark.parametrize("framework", ["in-place", "dcp"])
def test_weights_equal_an_undisturbed_runs(make_lab, framework):
    """The release command runs the other frameworks."""
    crash_and_resume(make_lab, framework)


def crash_and_resume(make_lab, framework):
    lab = make_lab(3)
    lab.cwd += "/project"
    lab.write("project/savers.py", (ROOT / "tests/cluster/savers.py").read_text())
    lab.run("-H", lab.all, "true")
    options = [*OPTIONS, "--checkpoints=out", "savers.py", framework]
    run = lab.start("-H", lab.all, *options, "halt", env=TORCH)
    wait_until(lambda: run.out.count("halted") == 2, run.__str__, timeout=200)
    lab.wait_for_status(lambda job: job["checkpoint"] and job["checkpoint"]["copies"] == 2)
    lab[1].crash()

    wait_until(lambda: run.out.count("halted") == 3, run.__str__, timeout=200)
    os.kill(int(re.findall(r"halted pid (\d+)", run.out)[-1]), signal.SIGKILL)
    run.expect(0, timeout=200)
    assert re.findall(r"begins at (\d+)", run.out) == list("002222"), run
    assert "best effort" not in run.err and "no rank has opened" not in run.err

    undisturbed = ["-x", "TRUN_DATA_DIR=/tmp/afresh", *OPTIONS, "savers.py", framework]
    expected = lab.start("-H", "node[2-3]", *undisturbed, env=TORCH).expect(0, timeout=200)
    assert len(set(re.findall(r"weights (\w+)", run.out + expected.out))) == 1


def test_a_torch_file_that_an_exception_cut_short_is_not_kept(lab):
    lab.cwd += "/project"
    program = """if True:
        import os, sys, time, torch
        def wait(name):
            print(name)
            while not os.path.exists(os.path.expanduser("~/" + name)): time.sleep(0.05)
        class Failing(torch.serialization._open_zipfile_writer_file):
            def __enter__(self): return self
            def write_record(self, name, *rest):
                if name == "data/1": raise KeyboardInterrupt
                self.file_like.write_record(name, *rest)
        os.makedirs("out", exist_ok=True)
        torch.save([torch.ones(3), torch.ones(4)], "out/1.pt")
        wait("first")
        usual = torch.serialization._open_zipfile_writer
        torch.serialization._open_zipfile_writer = Failing
        try: torch.save([torch.ones(3), torch.ones(4)], "out/2.pt")
        except KeyboardInterrupt: torch.serialization._open_zipfile_writer = usual
        torch.save([torch.ones(5)], "out/3.pt")
        wait("second")
    """
    lab.write("project/train.py", program)
    run = lab.start("-H", "node1", "--checkpoints=out", "train.py", env=TORCH).wait_for("first")
    lab.wait_for_status(lambda job: job["checkpoint"])
    lab[1].write("first", "")
    run.wait_for("second")
    lab.wait_for_status(lambda job: job["checkpoint"]["generation"] == 2)
    lab.run("pull", "--to=pulled")
    assert sorted(os.listdir(lab.head.home / "project/pulled/out")) == ["1.pt", "3.pt"]


@pytest.mark.parametrize(
    ("template", "line"), [("torch", "loss.backward()"), ("loader", "step += 1")]
)
def test_the_templates_resume_on_another_host(lab, template, line):
    lab.cwd += "/project"
    lab.write("project/.keep", "")
    lab.run("init", template)
    script = lab.head.home / "project/train.py"
    halt = "(step, os.environ['TRUN_ATTEMPT']) == (70, '0') and os.system('echo halted; sleep 600')"
    script.write_text(script.read_text().replace(line, f"{line}; {halt}"))
    options = [*OPTIONS[1:], "-n1", "--checkpoints=out", "train.py"]
    run = lab.start("-H", lab.all, *options, env=TORCH).wait_for("halted")
    lab.wait_for_status(lambda job: job["checkpoint"])
    lab[1].crash()
    assert re.search("resuming after step (25|50)", run.expect(0, timeout=120).out)
