"""Encoding of a clip into coded units that a decoder can use independently, and their packetization."""

import itertools
import re
from dataclasses import dataclass

import av
import numpy as np

from qoelab.core.arrays import IntArray
from qoelab.core.errors import InputError
from qoelab.core.io.encoder import EncoderConfig, VideoEncoder, convert_frame_rate
from qoelab.network._algorithms.packets import FrameLayout, PacketTrace
from qoelab.network._kernels.statistics import B_FRAME, I_FRAME, P_FRAME
from qoelab.network._options.encoding import EncodingConfig
from qoelab.network._options.scenario import HEADER_BYTES
from qoelab.video._shared import FrameStream

_ENCODER_NAMES = {"h264": "libx264", "h265": "libx265", "mpeg4": "mpeg4"}
_H264_START_CODE = b"\0\0\1"
_H264_NAL_TYPE_MASK = 0x1F
_H264_SLICE_NAL_TYPES = (1, 5)
#: A start code or a resynchronization marker: 16 or more zero bits that begin on a byte boundary.
_MPEG4_MARKER = re.compile(b"(?=\0\0[\2-\xff])")


@dataclass(frozen=True, eq=False)
class EncodedClip:
    """A bitstream in transmission order. A frame has one or more units: slices, or MPEG-4's video packets."""

    codec: str
    fps: float
    size: tuple[int, int]
    header: bytes  #: the parameter sets, which are sent out of band
    data: bytes
    unit_ends: IntArray  #: offsets in `data`
    unit_frames: IntArray  #: the frame index of each unit
    display_indices: IntArray  #: for each frame
    frame_types: IntArray

    @property
    def bitrate_kbps(self) -> float:
        """The mean rate of the coded frames."""
        return len(self.data) / 125 / len(self.frame_types) * self.fps


def encode_clip(source: FrameStream, config: EncodingConfig) -> EncodedClip:
    """Encode `source` reproducibly, in closed groups of pictures with a fixed pattern and a one-second rate buffer."""
    frames = source.frames()
    first_frame = next(frames)
    size = (first_frame.width, first_frame.height)
    encoder = VideoEncoder(_build_encoder_config(config, source.fps))
    units: list[bytes] = []
    unit_counts = []
    display_indices = []
    frame_types = []
    max_display_index = -1
    try:
        for packet in encoder.encode_frames(itertools.chain([first_frame], frames)):
            assert packet.pts is not None
            frame_units = _split_units(bytes(packet), config.codec)
            units += frame_units
            unit_counts.append(len(frame_units))
            display_indices.append(packet.pts)
            is_reordered = packet.pts < max_display_index
            frame_types.append(I_FRAME if packet.is_keyframe else B_FRAME if is_reordered else P_FRAME)
            max_display_index = max(max_display_index, packet.pts)
    except av.FFmpegError as error:
        raise InputError(
            f"{source.name} cannot be encoded as {config.codec} at {size[0]}x{size[1]} and {config.bitrate_kbps:g} "
            f"kbit/s ({error.strerror}). Change the size or the bitrate."
        ) from None
    return EncodedClip(
        codec=config.codec,
        fps=source.fps,
        size=size,
        header=encoder.header,
        data=b"".join(units),
        unit_ends=np.cumsum([len(unit) for unit in units]),
        unit_frames=np.repeat(np.arange(len(unit_counts)), unit_counts),
        display_indices=np.array(display_indices),
        frame_types=np.array(frame_types, np.int8),
    )


def _build_encoder_config(config: EncodingConfig, fps: float) -> EncoderConfig:
    bitrate_bps = round(1000 * config.bitrate_kbps)
    options = {"maxrate": str(bitrate_bps), "bufsize": str(bitrate_bps), "flags": "+global_header+cgop+bitexact"}
    is_mpeg4 = config.codec == "mpeg4"
    return EncoderConfig(
        encoder=_ENCODER_NAMES[config.codec],
        frame_rate=convert_frame_rate(fps),
        options=options | (_build_mpeg4_options(config) if is_mpeg4 else {"preset": "veryfast"}),
        parameters={} if is_mpeg4 else _build_native_parameters(config),
        bitrate_bps=bitrate_bps,
        forced_keyframe_interval=config.gop,  # without it, the MPEG-4 encoder shortens its closed groups
    )


def _build_mpeg4_options(config: EncodingConfig) -> dict[str, str]:
    """Build the options that fix the frame pattern and the size of the units."""
    return {
        "ps": str(config.payload_bytes * 3 // 4),  # a video packet ends only after it has exceeded this size
        "sc_threshold": "1000000000",  # no scene-cut detection
        "g": "600",  # the maximum; the I frames are forced
        "bf": str(config.b_frames),
    }


def _build_native_parameters(config: EncodingConfig) -> dict[str, str]:
    """Build the parameters of x264 or x265 that fix the frame pattern and the size of the units."""
    pattern = {"keyint": str(config.gop), "min-keyint": str(config.gop), "bframes": str(config.b_frames)}
    pattern |= {"scenecut": "0", "b-adapt": "0", "b-pyramid": "0", "open-gop": "0", "ref": "1"}
    if config.codec == "h265":
        return pattern | {"pools": "none", "frame-threads": "1", "wpp": "0", "info": "0"}
    if config.slices:
        return pattern | {"slices": str(config.slices)}
    return pattern | {"slice-max-size": str(config.payload_bytes)}


def _split_units(frame_data: bytes, codec: str) -> list[bytes]:
    """Split a coded frame into the units that the decoder can conceal separately."""
    if codec == "h265":  # FFmpeg's decoder cannot conceal part of a frame
        return [frame_data]
    if codec == "mpeg4":
        return _MPEG4_MARKER.split(frame_data)
    nal_units = frame_data.split(_H264_START_CODE)[1:]
    slices = [unit for unit in nal_units if unit[0] & _H264_NAL_TYPE_MASK in _H264_SLICE_NAL_TYPES]
    return [_H264_START_CODE + unit.rstrip(b"\0") for unit in slices]


def packetize_clip(clip: EncodedClip, payload_bytes: int) -> tuple[PacketTrace, IntArray]:
    """Put each unit in one packet, or in several if it is too long. Return the packets and the unit index of each."""
    unit_bytes = np.diff(clip.unit_ends, prepend=0)
    packet_counts = (unit_bytes + payload_bytes - 1) // payload_bytes
    packet_units = np.repeat(np.arange(len(unit_bytes)), packet_counts)
    size_bytes = np.full(len(packet_units), payload_bytes, np.int32)
    last_packets = np.cumsum(packet_counts) - 1
    size_bytes[last_packets] = unit_bytes - (packet_counts - 1) * payload_bytes
    frame_indices = clip.unit_frames[packet_units]
    frames = FrameLayout(frame_indices, clip.frame_types)
    return PacketTrace(frame_indices / clip.fps, size_bytes + HEADER_BYTES, frames), packet_units
