"""trun(1), in roff."""

import re
from pathlib import Path

from .commands import Command, Option

REFERENCE = Path(__file__).resolve().parents[2] / "docs/reference.md"


def escaped(text: str) -> str:
    return "\\&" + text.replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq")


def item(head: str, body: str) -> list[str]:
    return [".TP", head, escaped(body)]


def option_item(option: Option) -> list[str]:
    names = ", ".join(f"\\fB{escaped(name)}\\fR" for name in option.names)
    return item(f"{names} \\fI{option.value}\\fR" if option.value else names, option.help)


def sections_of(command: Command) -> dict[str, list[Option]]:
    sections: dict[str, list[Option]] = {}
    for option in command.options:
        if command.name == "run" or "--help" not in option.names:
            sections.setdefault(option.section, []).append(option)
    return sections


def command_section(command: Command, run: Command) -> list[str]:
    lines = [f".SH TRUN {command.name.upper()}"]
    for line in command.description:
        is_example = line.startswith(" ")
        lines += [".nf", escaped(line), ".fi"] if is_example else [escaped(line)]
    sections = sections_of(command)
    of_run = {} if command is run else sections_of(run)
    shared = [
        title for title in sections if title != "Options" and sections[title] == of_run.get(title)
    ]
    if shared:
        lines += [".PP", escaped(f"It takes these options of trun run: {'; '.join(shared)}.")]
    for title, options in sections.items():
        if title not in shared:
            lines += [] if title == "Options" else [f'.SS "{title}"']
            lines += [line for option in options for line in option_item(option)]
    return lines


def reference_table(heading: str) -> list[str]:
    """The first table under a heading of the reference."""
    section = REFERENCE.read_text().split(f"\n## {heading}\n\n")[1]
    table = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", section.split("\n\n")[0]).replace("`", "")
    rows = (row.strip("| ").split(" | ") for row in table.splitlines()[2:])
    return [line for head, body in rows for line in item(f"\\fB{escaped(head)}\\fR", body)]


def man_page(commands: list[Command], version: str) -> str:
    lines = [f'.TH TRUN 1 "" "{version}"', ".nh", ".ad l", ".SH NAME"]
    lines += ["trun \\- run distributed training on machines that you can SSH into"]
    lines += [".SH SYNOPSIS", ".nf", *(escaped(command.usage) for command in commands), ".fi"]
    for command in commands:
        lines += command_section(command, commands[0])
    lines += [".SH EXIT STATUS", *reference_table("Exit status")]
    lines += [".SH ENVIRONMENT", "Each rank gets:", *reference_table("A rank's environment")]
    lines += [
        ".SH SEE ALSO",
        "The full manual, in share/doc/trun under the prefix that holds trun.",
    ]
    return "\n".join(lines) + "\n"
