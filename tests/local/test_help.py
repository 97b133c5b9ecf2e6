"""The help fits a terminal of 80 by 24."""

import re

import pytest


@pytest.mark.parametrize("word", ["help", "-h", "--help"])
def test_the_overview_is_one_screen_with_every_command(local, word):
    run = local.run(word)
    lines = run.out.splitlines()
    assert run.err == "" and len(lines) < 24 and max(map(len, lines)) <= 80
    commands = local.run("run", "--describe").out.split("\t")[1].split()
    listing, examples = run.out.split("Examples:\n")
    assert sorted(re.findall(r"  trun (\w+)", listing)) == sorted(commands)
    assert len(re.findall("^  trun ", examples, re.M)) == 3


def test_each_command_has_narrow_help_and_an_example_of_itself(local):
    for command in local.run("run", "--describe").out.split("\t")[1].split():
        text = local.run(command, "--help").out
        assert [line for line in text.splitlines() if len(line) > 80] == []
        example = text.split("\nExample:\n")[1]
        assert example.startswith("  trun ") and (command == "run" or f"trun {command}" in example)
