"""Completion scripts. None offers trun's options once the program's own arguments have begun."""

import re
import shlex

from .commands import Command, Option

BASH = """\
# Completions of trun for bash.
_trun() {
  local current=$2 command=run options valued first at=1 begun='' words word
  # COMP_WORDS would split a host list at each colon.
  read -ra words <<<"${COMP_LINE:0:COMP_POINT}"
  [[ ${COMP_LINE:COMP_POINT-1:1} == ' ' ]] || unset 'words[-1]'
  case ${words[1]-} in @NAMES@) command=${words[1]} at=2 ;; esac
  case $command in
@COMMANDS@
  esac
  for (( ; at < ${#words[@]}; ++at)); do
    word=${words[at]}
    if [[ " $valued " == *" $word "* ]]; then ((++at)); elif [[ $word != -?* ]]; then begun=1; fi
    if [[ $first == PROGRAM && ($begun || $word == --) ]]; then return; fi
  done
  if ((at > ${#words[@]})); then
    case $command:${words[-1]} in
@VALUES@
      *) compopt +o default 2>/dev/null; return ;;
    esac
  elif [[ $current == -* ]]; then
    first=$options
  elif [[ $first == PROGRAM ]]; then
    ((${#words[@]} == 1)) && first='@WORDS@' || first=''
    mapfile -t COMPREPLY < <(compgen -W "$first" -- "$current")
    ((${#COMPREPLY[@]} > 0)) || mapfile -t COMPREPLY < <(compgen -cf -- "$current")
    compopt -o filenames 2>/dev/null
    return
  elif [[ $first == JOB ]]; then
    first="last $(command ls "${XDG_STATE_HOME:-$HOME/.local/state}/trun/jobs" 2>/dev/null)"
  fi
  mapfile -t COMPREPLY < <(compgen -W "$first" -- "$current")
}
complete -o default -F _trun trun
"""

ZSH = """\
#compdef trun
_trun_jobs() { compadd last ${XDG_STATE_HOME:-$HOME/.local/state}/trun/jobs/*(N:t) }
_trun_program() {
  if ((CURRENT > 1)); then
    _normal
  else
    _alternative 'commands:program:_command_names -e' 'files:file:_files'
  fi
}
_trun() {
  local command=run
  if ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then
    _alternative 'subcommands:command:(@WORDS@)' 'files:program:_files'
    return
  elif [[ $words[2] == (@NAMES@) ]]; then
    command=$words[2]
    shift words
    ((CURRENT--))
  fi
  case $command in
@COMMANDS@
  esac
}
_trun "$@"
"""

FISH = """\
# Completions of trun for fish.
function __trun_in --description 'Whether the options of this command may follow'
    set -l words (commandline -opc)[2..]
    set -l command run
    if contains -- "$words[1]" @WORDS@
        set command $words[1]
        set -e words[1]
    end
    test $command = $argv[1]; or return
    set -l valued
    switch $command
@COMMANDS@
        case '*'
            return 0
    end
    while set -q words[1]
        string match -qr -- '^-(-?[^-])' $words[1]; or return
        contains -- $words[1] $valued; and set -e words[1]
        set -e words[1]
    end
    true
end
function __trun_jobs
    set -l state $XDG_STATE_HOME ~/.local/state
    echo last
    command ls $state[1]/trun/jobs 2>/dev/null
end
complete -c trun -n 'test (count (commandline -opc)) = 1' -a '@WORDS@'
"""


def filled(template: str, commands: list[Command], **parts: list[str]) -> str:
    names = [command.name for command in commands]
    texts = {"NAMES": "|".join(names), "WORDS": " ".join(names)}
    texts |= {name: "\n".join(lines) for name, lines in parts.items()}
    return re.sub(r"@([A-Z]+)@", lambda match: texts[match[1]], template)


def names_of(command: Command, valued: bool = False) -> str:
    return " ".join(
        name for each in command.options for name in each.names if each.value or not valued
    )


def bash(commands: list[Command]) -> str:
    cases, values = [], []
    for command in commands:
        first = "PROGRAM" if command.takes_program else "JOB" if command.takes_job else ""
        cases.append(
            f"    {command.name}) first='{first or ' '.join(command.words)}'"
            f" options='{names_of(command)}' valued='{names_of(command, valued=True)}' ;;"
        )
        for option in command.options:
            pattern = "|".join(f"{command.name}:{name}" for name in option.names)
            if option.choices:
                values.append(f"      {pattern}) first='{' '.join(option.choices)}' ;;")
            elif option.takes_path:
                values.append(f"      {pattern}) return ;;")
    return filled(BASH, commands, COMMANDS=cases, VALUES=values)


def zsh_specs(option: Option) -> list[str]:
    meaning = re.sub(r"([][:\\])", r"\\\1", option.help)
    action = (
        f"({' '.join(option.choices)})"
        if option.choices
        else "_files"
        if option.takes_path
        else " "
    )
    if not option.value:
        return [f"{name}[{meaning}]" for name in option.names]
    value = option.value.replace(":", "\\:")
    return [
        f"*{name}{'=' if name.startswith('--') else '+'}[{meaning}]:{value}:{action}"
        for name in option.names
    ]


def zsh(commands: list[Command]) -> str:
    cases = []
    for command in commands:
        specs = [spec for option in command.options for spec in zsh_specs(option)]
        if command.takes_program:
            specs.append("(-)*:::program:_trun_program")
        elif command.takes_job:
            specs.append("1:job:_trun_jobs")
        elif command.words:
            specs.append(f"1:name:({' '.join(command.words)})")
        cases.append(f"    {command.name}) _arguments -S {shlex.join(specs)} ;;")
    return filled(ZSH, commands, COMMANDS=cases)


def fish(commands: list[Command]) -> str:
    cases, rules = [], []
    for command in commands:
        rule = ["complete", "-c", "trun", "-n", f"__trun_in {command.name}"]
        if command.takes_program:
            valued = names_of(command, valued=True)
            cases.append(f"        case {command.name}\n            set valued {valued}")
        else:
            words = "(__trun_jobs)" if command.takes_job else " ".join(command.words)
            rules.append([*rule, "-f", "-a", words])
        for option in command.options:
            words_of_option = [*rule, "-d", option.help]
            for name in option.names:
                words_of_option += ["-l" if name.startswith("--") else "-s", name.lstrip("-")]
            if option.value:
                choices = ["-x", "-a", " ".join(option.choices)]
                words_of_option += ["-rF"] if option.takes_path else choices
            rules.append(words_of_option)
    return filled(FISH, commands, COMMANDS=cases) + "".join(
        shlex.join(rule) + "\n" for rule in rules
    )
