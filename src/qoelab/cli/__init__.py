"""The ``qoe`` command. Each subcommand parses its options, calls the library and prints the result."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches

from cyclopts import App, CycloptsError, Parameter

from qoelab._version import __version__
from qoelab.cli.flags import Invocation
from qoelab.cli.output import FailedResultError, OutputOptions, print_stderr
from qoelab.cli.process import run_as_process
from qoelab.core.errors import InputError
from qoelab.core.io.files import translate_write_errors
from qoelab.core.messages import format_message

app = App(
    name="qoe",
    help="From measurements and ratings to a validated QoE model, and the settings that reach a target.\n\n"
    "Example: `qoe demo`",
    version=__version__,
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)
# Commands are registered by import path, so that only the module of the invoked one is loaded.
COMMAND_PATHS = {
    "compile": "qoelab.cli.compilation:run_compile",
    "demo": "qoelab.cli.demo:run_demo",
    "encode": "qoelab.cli.encode:app",
    "network": "qoelab.cli.network:app",
    "physio": "qoelab.cli.physio:app",
    "plan": "qoelab.cli.predict:plan",
    "playback": "qoelab.cli.playback:app",
    "predict": "qoelab.cli.predict:app",
    "ratings": "qoelab.cli.ratings:app",
    "scale": "qoelab.cli.scale:app",
    "sem": "qoelab.cli.sem:app",
    "study": "qoelab.cli.study:app",
    "validate": "qoelab.cli.predict:validate",
    "video": "qoelab.cli.video:app",
}
for command_name, import_path in COMMAND_PATHS.items():
    app.command(import_path, name=command_name)


def iterate_commands(group: App = app) -> Iterator[list[str]]:
    """Yield the words of every command and command group, without aliases."""
    visited_ids = set()
    for name in group:
        if not name.startswith("-") and id(group[name]) not in visited_ids:
            visited_ids.add(id(group[name]))
            yield [name]
            yield from ([name, *words] for words in iterate_commands(group[name]))


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status: 0, 1 for a failed gate or batch row, or 2 for invalid input."""
    invocation = Invocation(app, tuple(arguments))
    try:
        _check_subcommand_spelling(arguments)
        _dispatch_command(invocation)
    except FailedResultError:
        return 1
    except InputError as error:
        print_stderr(f"Error: {format_message(error.message, invocation.format_flag)}")
        return 2
    except CycloptsError as error:
        print_stderr(f"Error: {error} Add --help to see the options.")
        return 2
    return 0


def main() -> None:
    """Run the command that `sys.argv` names, and exit."""
    run_as_process(run)


def _dispatch_command(invocation: Invocation) -> None:
    command, bound, _ = app.parse_args(list(invocation.arguments), print_error=False, exit_on_error=False)
    bound.apply_defaults()
    output_parameters = [name for name, value in bound.arguments.items() if isinstance(value, OutputOptions)]
    for name in output_parameters:
        bound.arguments[name] = replace(bound.arguments[name], invocation=invocation)
    if command in (app.help_print, app.version_print):
        _load_commands()
        with translate_write_errors("Standard output"):
            command(*bound.args, **bound.kwargs)
    else:
        command(*bound.args, **bound.kwargs)


def _load_commands() -> list[App]:
    """Import every command's module, without which the root help page has no summaries."""
    return [app[name] for name in COMMAND_PATHS]


def _check_subcommand_spelling(arguments: Sequence[str]) -> None:
    """Reject a misspelled subcommand, which ``qoe video`` and ``qoe ratings`` would take for a file name."""
    if len(arguments) < 2 or arguments[0] not in app:
        return
    group = app[arguments[0]]
    word = arguments[1]
    if not word.isalpha() or word in group or os.path.exists(word):  # noqa: PTH110
        return
    similar_names = get_close_matches(word, [words[0] for words in iterate_commands(group)], n=1)
    if similar_names:
        raise InputError(f"There is no command or file {word!r}. Did you mean {similar_names[0]!r}?")
