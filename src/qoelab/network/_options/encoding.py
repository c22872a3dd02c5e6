"""The schema of the encoder's settings."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from qoelab.core.io.config import Config
from qoelab.network._options import (
    DEFAULT_B_FRAMES,
    DEFAULT_BITRATE_KBPS,
    DEFAULT_CODEC,
    DEFAULT_GOP,
    DEFAULT_PAYLOAD_BYTES,
    Codec,
)
from qoelab.network._options.fields import ANY_CASE


class EncodingConfig(Config):
    """How a clip is encoded and packetized."""

    codec: Annotated[Codec, ANY_CASE] = DEFAULT_CODEC
    bitrate_kbps: Annotated[float, Field(ge=10, le=1e6)] = DEFAULT_BITRATE_KBPS
    gop: Annotated[int, Field(ge=1, le=10_000)] = DEFAULT_GOP
    b_frames: Annotated[int, Field(ge=0, le=8)] = DEFAULT_B_FRAMES
    payload_bytes: Annotated[int, Field(ge=100, le=65_000)] = DEFAULT_PAYLOAD_BYTES
    slices: Annotated[int, Field(ge=1, le=256)] | None = None

    @model_validator(mode="after")
    def _check_slices(self) -> Self:
        if self.slices and self.codec != "h264":
            raise ValueError(f"slices applies to h264 only. Omit it for {self.codec}")
        return self
