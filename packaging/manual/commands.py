"""The commands and options of a binary, as `trun COMMAND --describe` prints them."""

import subprocess
from dataclasses import dataclass


@dataclass(frozen=True)
class Option:
    section: str
    names: tuple[str, ...]
    value: str  # Empty for a flag.
    choices: tuple[str, ...]
    help: str

    @property
    def takes_path(self) -> bool:
        return self.value.startswith(("FILE", "DIR"))


@dataclass(frozen=True)
class Command:
    name: str
    usage: str
    words: tuple[str, ...]  # What its first argument may be, where that is known.
    description: tuple[str, ...]
    options: tuple[Option, ...]

    @property
    def takes_program(self) -> bool:
        return "PROGRAM" in self.usage

    @property
    def takes_job(self) -> bool:
        return "JOB" in self.usage


def read_command(trun: str, name: str) -> Command:
    text = subprocess.check_output([trun, name, "--describe"], text=True)
    (usage, words, *description), *rows = (line.split("\t") for line in text.splitlines())
    options = tuple(
        Option(section, tuple(names.split(",")), value, tuple(choices.split()), meaning)
        for section, names, value, choices, meaning in rows
    )
    return Command(name, usage, tuple(words.split()), tuple(description), options)


def read_commands(trun: str) -> list[Command]:
    """`run` comes first, and its words are the names of all."""
    return [read_command(trun, name) for name in read_command(trun, "run").words]
