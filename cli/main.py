"""The `twingym` command. Heavy imports wait until a command is named, so `--help` is quick."""

import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import Any

import click

from ..core.errors import InputError, ModelFailure, Stopped, TwingymError, unknown
from ..core.report.tables import printable
from .commands import BAD_INPUT, COMMANDS, STOPPED


class _Commands(click.Group):
    """Lists every command, and builds only the parser of the one that is named."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            raise unknown("command", cmd_name, COMMANDS)
        from .parser import Parser

        summary, _, configs = COMMANDS[cmd_name]
        return Parser(cmd_name, summary, [pkgutil.resolve_name(name) for name in configs])

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, command.summary) for name, command in COMMANDS.items()])


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": sys.maxsize},
)
@click.version_option(package_name="twingym", message="%(version)s")
def _twingym() -> None:
    """Agent benchmarks and their LLM-simulated twins, checked."""


def parse(argv: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """Return the command that `argv` names, and the settings that it gives.

    Raises:
        InputError: If the line or its `--config` file is wrong.
        SystemExit: After printing help or the version.
    """
    try:
        with _twingym.make_context("twingym", list(argv)) as context:
            given = _twingym.invoke(context)
            return str(context.invoked_subcommand), given
    except click.exceptions.NoArgsIsHelpError as error:
        print(error.format_message())
        raise SystemExit(BAD_INPUT) from None
    except click.exceptions.Exit as done:
        raise SystemExit(done.exit_code) from None
    except click.UsageError as error:
        raise InputError(error.format_message()) from None


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status. An error is one line on standard error."""
    try:
        command, given = parse(sys.argv[1:] if argv is None else argv)
        from .terminal import showing_notices

        # As `python -m` would, so that module:Name-v0 finds a file in this folder.
        sys.path.append(os.getcwd())
        with showing_notices():
            return COMMANDS[command].run(given)
    except KeyboardInterrupt:
        return _fail("Interrupted. The same command resumes.", STOPPED)
    except (Stopped, ModelFailure) as stop:
        return _fail(f"{stop} The same command resumes.", STOPPED)
    except TwingymError as error:
        return _fail(str(error), BAD_INPUT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return STOPPED
    except OSError as error:
        return _fail(f"{error}. Once that is put right, the same command resumes.", STOPPED)


def _fail(message: str, status: int) -> int:
    print(f"twingym: {printable(message)}", file=sys.stderr)
    return status
