"""Spells the parameters in errors, notes and reports as command-line flags.

The flag of a parameter is its name with hyphens. Where a command uses another flag, its function or option class
declares the parameter under its Python name with ``Parameter(name="--other-flag")``, and `Invocation` finds it there.
"""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from cyclopts import App

from qoelab.core.messages import Option


@dataclass(frozen=True)
class Invocation:
    """One run of the command: the root application and the arguments as typed."""

    app: App
    arguments: tuple[str, ...]

    @property
    def command_line(self) -> str:
        """The command as it can be pasted into a shell."""
        return shlex.join(["qoe", *self.arguments])

    def format_flag(self, option: Option) -> str:
        """Format `option` so that it can be pasted into a shell, as in ``--missing trust1=99``."""
        flag = _format_default_flag(option.name)
        if option.function is None:
            flag = self._renamed_flags.get(option.name, flag)
        if option.value is None or option.value is True:
            return flag
        value = _format_value(option.value)
        separator = "=" if value.startswith("-") else " "
        return f"{flag}{separator}{shlex.quote(value)}"

    @cached_property
    def _renamed_flags(self) -> dict[str, str]:
        """The flags of the invoked command that differ from the default, by Python parameter name."""
        _, apps, _ = self.app.parse_commands(list(self.arguments))
        if apps[-1].default_command is None:
            return {}
        return {
            argument.field_info.name: argument.name
            for argument in apps[-1].assemble_argument_collection()
            if argument.name.startswith("--") and argument.name != _format_default_flag(argument.field_info.name)
        }


def _format_default_flag(parameter: str) -> str:
    return "--" + parameter.replace("_", "-")


def _format_value(value: object) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{name}={_format_value(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return ",".join(map(_format_value, value))
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(value)
