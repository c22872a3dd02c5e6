"""The schema of a sweep file. The field names are stored in sweep directories."""

import os
from typing import Annotated

from pydantic import Field, field_validator

from qoelab.core.io.config import Config
from qoelab.network import _options
from qoelab.network._options.fields import ANY_CASE, Probability

#: The axes that need a new encode for each value.
ENCODING_AXES = ("codec", "bitrate_kbps", "gop", "b_frames")

_LIST_FIELDS = ("clips", *ENCODING_AXES, "networks", "loss", "buffer_ms", "seeds", "metrics")
_NOT_EMPTY = Field(min_length=1)


class SweepConfig(Config):
    """The axes of a sweep, each a list or one value, and the settings that all runs share."""

    clips: list[str] = Field(default=[])
    codec: Annotated[list[Annotated[str, ANY_CASE]], _NOT_EMPTY] = Field(default=[_options.DEFAULT_CODEC])
    bitrate_kbps: Annotated[list[float], _NOT_EMPTY] = Field(default=[_options.DEFAULT_BITRATE_KBPS])
    gop: Annotated[list[int], _NOT_EMPTY] = Field(default=[_options.DEFAULT_GOP])
    b_frames: Annotated[list[int], _NOT_EMPTY] = Field(default=[_options.DEFAULT_B_FRAMES])
    networks: Annotated[list[str], _NOT_EMPTY] = Field(default=[_options.DEFAULT_SEND_SCENARIO])
    loss: list[Probability] = Field(default=[])
    buffer_ms: Annotated[list[Annotated[float, Field(ge=0)]], _NOT_EMPTY] = Field(default=[_options.DEFAULT_BUFFER_MS])
    seeds: Annotated[list[int], _NOT_EMPTY] = Field(default=[0])
    metrics: list[str] = Field(default=[*_options.DEFAULT_METRICS])
    size: str | None = None
    frames: int | None = None
    payload_bytes: int = _options.DEFAULT_PAYLOAD_BYTES
    slices: int | None = None
    display: str | None = None
    vmaf_model: str | None = None

    @field_validator(*_LIST_FIELDS, mode="before")
    @classmethod
    def _convert_to_list(cls, value: object) -> list[object]:
        items = value if isinstance(value, list | tuple) else [value]
        return [str(item) if isinstance(item, os.PathLike) else item for item in items]

    @field_validator(*_LIST_FIELDS)
    @classmethod
    def _check_distinct(cls, values: list[object]) -> list[object]:
        if len(set(values)) < len(values):
            raise ValueError("a value is listed twice. Keep one")
        return values
