"""The manual: its examples run, its links lead somewhere, and the reference has every option."""

import re
import shutil
from pathlib import Path

import pytest
from support.running import BUILD, ROOT, SANITIZED, TORCH_BIN, TRUN

PAGES = sorted(
    str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
)
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
# The release command runs these, and they would run this test again.
BUILDS_OR_INSTALLS = re.compile(r"^(packaging/|tests/|sh install|sudo apt|pip install).*", re.M)

# What the examples leave to the reader.
PYTHON_START = """
import numpy, trun
config, gradients = {}, numpy.ones(4)
load = initial_weights = average = train = fit = lambda *_, **__: 1
"""
PYTHON_LOADER = """
w = trun.Worker()
loader = trun.ShuffleLoader(w, "data/*.jsonl", batch_size=32)
"""
CPP_FRAGMENT = """
#include <trun/trun.hpp>
void train(const std::vector<std::string_view>&) {{}}
int main() {{ trun::Worker worker; {} }}
"""
WORKER = "#!/bin/sh\necho rank $RANK of $WORLD_SIZE; trun barrier; exit $((RANK * 7))\n"
CHANGING = re.compile(
    r"\b[0-9a-f]{10}\b|\b[0-9a-f]{8}\b|(?<=pid )\d+|(?<=generation )\d+|[\d.]+m?s\b|\d+\.\d+"
    r"|(?<= sum -1 )\d+"  # A long time in a benchmark's row has no decimals.
)
# The walk goes on from one example to the next, and begins in an empty folder.
WALK = "docs/getting-started.md"


def examples(*languages):
    return [
        pytest.param(text, id=f"{page}-{number}")
        for page in PAGES
        if page != WALK
        for number, (language, text) in enumerate(FENCE.findall((ROOT / page).read_text()))
        if language in languages and BUILDS_OR_INSTALLS.sub("", text).strip()
    ]


@pytest.fixture
def shell(lab):
    """Runs a script in a project folder on the launch host."""
    lab.cwd += "/demo"
    lab.write("demo/hosts.toml", 'hosts = ["node[1-2]"]')
    path = {"PATH": f"{lab.folder}:{TORCH_BIN}:/usr/bin:/bin"}
    return lambda script, status=0: lab.spawn("sh", "-ec", script, env=path).expect(status, 180)


def test_every_example_is_of_a_kind_that_runs():
    languages = {kind for page in PAGES for kind, _ in FENCE.findall((ROOT / page).read_text())}
    assert languages <= {"", "sh", "console", "python", "cpp", "toml", "json"}


@pytest.mark.parametrize("text", examples("sh"))
def test_commands(lab, shell, text):
    lab.write("demo/train.py", "print('training')")
    lab.write("demo/simulate", "#!/bin/sh\necho $2")
    lab.write("demo/seeds.txt", "1\n2\n")
    if "--sync-python" in text or "submit" in text:
        lab.shell("python3 -m venv --without-pip .venv")  # It is far smaller than PyTorch's.
        text = ". .venv/bin/activate\n" + text
    assert shell(BUILDS_OR_INSTALLS.sub("", text)).out


def check_session(shell, text):
    """Each line shown must be printed. One that ends in "..." is only the start of a line."""

    def plain(line):
        return CHANGING.sub("N", " ".join(line.split()))

    for step in re.split(r"^\$ ", text, flags=re.M)[1:]:
        command, *shown = step.splitlines()
        printed = list(map(plain, shell(f"({command}\n) 2>&1 || true").out.splitlines()))
        for line in map(plain, shown):
            starts = [each for each in printed if each.startswith(line.removesuffix("..."))]
            assert starts if line.endswith("...") else line in printed, (line, printed)
        assert shown or not printed


@pytest.mark.parametrize("text", examples("console"))
def test_sessions_print_what_is_shown(lab, shell, text):
    lab.write("demo/worker", WORKER)
    shell("trun init torch")
    check_session(shell, text)


def test_the_walk_from_an_empty_folder(shell):
    shell("rm hosts.toml")
    check_session(shell, "".join(text for _, text in FENCE.findall((ROOT / WALK).read_text())))


@pytest.mark.skipif(SANITIZED, reason="only the static binary holds the C++ library's words")
def test_troubleshooting_quotes_what_trun_says():
    quoted = re.findall(r"^\| `(.*?)`", (ROOT / "docs/troubleshooting.md").read_text(), re.M)
    binaries = TRUN.read_bytes() + Path(shutil.which("ssh")).read_bytes()
    assert quoted and [words for words in quoted if words.encode() not in binaries] == []


@pytest.mark.parametrize("text", examples("python"))
def test_python(lab, shell, text):
    lab.write("demo/data/a.jsonl", "{}\n" * 100)
    lab.write("demo/train.bin", bytes(100_000))
    is_fragment = "loader." in text and "Worker" not in text
    lab.write("demo/example.py", PYTHON_START + PYTHON_LOADER * is_fragment + text)
    shell(f"trun {'pool' if 'run_pool' in text else 'run'} -n 2 example.py")


@pytest.mark.skipif(SANITIZED, reason="links against the release build")
@pytest.mark.parametrize("text", examples("cpp"))
def test_cpp(lab, shell, text):
    lab.write("demo/data/a.csv", "x,y\n" + "1,2\n" * 100)
    lab.write("demo/example.cpp", text if "main(" in text else CPP_FRAGMENT.format(text))
    shutil.copytree(ROOT / "worker/include", lab.shared / "include")
    shutil.copy(BUILD / "lib/libtrun.so.1", lab.shared)
    shell(f"g++ -std=c++17 -I{lab.shared}/include example.cpp {lab.shared}/libtrun.so.1")
    shell(f"trun {'pool' if 'run_pool' in text else 'run'} -n 2 ./a.out")


@pytest.mark.parametrize("text", examples("toml"))
def test_host_and_project_files(local, text):
    local.write("hosts.toml", 'hosts = ["a", "b"]')
    local.write("trun.toml" if text.startswith("# trun.toml") else "hosts.toml", text)
    assert local.run("-H", "hosts.toml", "--dry-run", "--offline", "--json").json()["ranks"]


def test_the_reference_lists_every_option(local):
    reference = set(
        re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", (ROOT / "docs/reference.md").read_text())
    )
    for command in re.findall(r"  trun ([a-z]+) +[A-Z]", local.run("--help").out):
        rows = local.run(command, "--describe").out.splitlines()[1:]
        options = {name for row in rows for name in row.split("\t")[1].split(",")}
        assert options and options - reference == set(), command


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    text = FENCE.sub("", (ROOT / page).read_text())
    for name, _, anchor in (link.partition("#") for link in re.findall(r"\]\((.*?)\)", text)):
        target = (ROOT / page).parent / (name or Path(page).name)
        headings = re.findall(r"^#+ (.*)", target.read_text(errors="ignore").lower(), re.M)
        anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
        assert anchor in ["", *anchors], target
