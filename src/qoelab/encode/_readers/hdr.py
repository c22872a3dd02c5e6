"""The high dynamic range (HDR) metadata of a frame."""

import struct
from dataclasses import dataclass

import av

#: The transfer characteristics PQ and HLG in ITU-T H.273.
HDR_TRANSFERS = (16, 18)

#: FFmpeg's AVMasteringDisplayMetadata: ten fractions, and two flags that tell which of them are set.
_MASTERING_DISPLAY_LAYOUT = struct.Struct("=22i")
_CONTENT_LIGHT_LAYOUT = struct.Struct("=2I")
_DYNAMIC_METADATA_NAMES = {
    "DYNAMIC_HDR_PLUS": "HDR10+",
    "DOVI_RPU_BUFFER": "Dolby Vision",
    "DOVI_METADATA": "Dolby Vision",
    "DYNAMIC_HDR_VIVID": "HDR Vivid",
}

type Chromaticity = tuple[float, float]


@dataclass(frozen=True)
class MasteringDisplay:
    """The color volume of SMPTE ST 2086. Luminances are in cd/m2."""

    red: Chromaticity
    green: Chromaticity
    blue: Chromaticity
    white_point: Chromaticity
    min_luminance: float
    max_luminance: float


@dataclass(frozen=True)
class HdrMetadata:
    """The metadata that a source has beside its color tags."""

    mastering_display: MasteringDisplay | None
    content_light_levels: tuple[int, int] | None  #: MaxCLL and MaxFALL
    dynamic_format: str | None  #: the name of its per-scene metadata


def read_hdr_metadata(frame: av.VideoFrame) -> HdrMetadata:
    """Read the side data of `frame`, to which the decoder has also copied that of the container."""
    side_data = frame.side_data
    light_data = side_data.get("CONTENT_LIGHT_LEVEL")
    display_data = side_data.get("MASTERING_DISPLAY_METADATA")
    dynamic_formats = [name for key, name in _DYNAMIC_METADATA_NAMES.items() if side_data.get(key) is not None]
    return HdrMetadata(
        mastering_display=None if display_data is None else _parse_mastering_display(bytes(display_data)),
        content_light_levels=None if light_data is None else _CONTENT_LIGHT_LAYOUT.unpack_from(bytes(light_data)),
        dynamic_format=next(iter(dynamic_formats), None),
    )


def _parse_mastering_display(data: bytes) -> MasteringDisplay | None:
    *terms, has_primaries, has_luminance = _MASTERING_DISPLAY_LAYOUT.unpack_from(data)
    if not (has_primaries and has_luminance):
        return None
    values = [numerator / (denominator or 1) for numerator, denominator in zip(terms[::2], terms[1::2], strict=True)]
    red, green, blue, white_point, luminances = zip(values[::2], values[1::2], strict=True)
    return MasteringDisplay(red, green, blue, white_point, *luminances)
