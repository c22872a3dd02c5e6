"""Configuration from a TOML or JSON file, validated against a pydantic model."""

import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pydantic

from qoelab.core.errors import InputError
from qoelab.core.io.files import FilePath, decode_text, translate_read_errors
from qoelab.core.validation import format_suggestion

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

MAX_CONFIG_BYTES = 2**20


class Config(pydantic.BaseModel):
    """A frozen group of settings that rejects an unknown key and suggests the most similar one."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: object) -> object:
        if isinstance(values, Mapping):
            known_keys = [field.alias or name for name, field in cls.__pydantic_fields__.items()]
            for key in values:
                if key not in known_keys:
                    raise ValueError(f"there is no key {key!r}. {format_suggestion(str(key), known_keys, 'keys')}")
        return values


def load_config[M: Config](source: FilePath | Mapping[str, object], model: type[M], noun: str) -> M:
    """Validate a file or a mapping against `model`. Messages call the configuration `noun`, as in "scenario"."""
    values: object
    if isinstance(source, Mapping):
        source_name = f"the {noun}"
        values = source
    elif isinstance(source, str | os.PathLike):
        source_name = str(source)
        values = _parse_config_file(source_name, noun)
    else:
        raise InputError(f"A {noun} must be a path or a dict, not {type(source).__name__}.")
    try:
        return model.model_validate(values)
    except pydantic.ValidationError as error:
        raise InputError(_format_validation_error(source_name, error.errors()[0])) from None


def _parse_config_file(path: str, noun: str) -> object:
    with translate_read_errors(path, f"a {noun}", "Correct it there; it is TOML or JSON."):
        with Path(path).open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
        if len(data) > MAX_CONFIG_BYTES:
            raise InputError(f"{path} is over {MAX_CONFIG_BYTES >> 20} MB, the limit for a {noun}. Name another file.")
        text = decode_text(data, path, None)
        return json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)


def _format_validation_error(source_name: str, details: ErrorDetails) -> str:
    """Format one pydantic error as ``file, flows[2].rate_bps: problem.``, with list items counted from 1."""
    key_path = ""
    for part in details["loc"]:
        if isinstance(part, int):
            key_path += f"[{part + 1}]"
        elif "[" not in part:  # pydantic names the members of a union by their type, as in list[float]
            key_path += f".{part}"
    location = f"{source_name}, {key_path.lstrip('.')}" if key_path else source_name

    problem = details["msg"].removeprefix("Value error, ").rstrip(".")
    if details["type"] == "missing":
        problem = "it is missing. Add it"
    elif details["type"] != "value_error" and not isinstance(details["input"], dict):
        problem = f"{problem[0].lower()}{problem[1:]}, not {str(details['input'])[:40]!r}"
    return f"{location}: {problem}" if problem.endswith("?") else f"{location}: {problem}."
