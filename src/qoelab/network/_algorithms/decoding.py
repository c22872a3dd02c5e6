"""Decoding of a bitstream from which units are missing, with error concealment."""

from collections.abc import Iterator
from typing import cast

import av
import numpy as np

from qoelab.core.arrays import BoolArray
from qoelab.network._algorithms.encoding import EncodedClip
from qoelab.network._kernels.statistics import find_decodable_frames

_DECODER_NAMES = {"h264": "h264", "h265": "hevc", "mpeg4": "mpeg4"}
#: More frames than a decoder reorders. With more than this pending, an earlier frame will not be output any more.
_MAX_PENDING_FRAMES = 8
_MID_GREY = 128


def decode_received_frames(
    clip: EncodedClip, is_unit_received: BoolArray, repeated_indices: set[int]
) -> Iterator[av.VideoFrame]:
    """Yield one picture for every frame of `clip`, in display order.

    A frame that yields no picture repeats the previous one, or is grey before the first. Its display index is added to
    `repeated_indices`.
    """
    frame_count = len(clip.frame_types)
    picture = _create_grey_frame(*clip.size)
    pending: dict[int, av.VideoFrame] = {}
    display_index = 0
    for step, decoded_frames in enumerate(_decode_packets(clip, is_unit_received)):
        pending |= {
            frame.pts: frame for frame in decoded_frames if frame.pts is not None and frame.pts >= display_index
        }
        is_flushed = step == frame_count
        # After a loss the decoder may output frames out of order, so a missing frame is not given up at once.
        while display_index < frame_count:
            if display_index in pending:
                picture = pending.pop(display_index)
            elif is_flushed or len(pending) > _MAX_PENDING_FRAMES:
                repeated_indices.add(display_index)
            else:
                break
            yield picture
            display_index += 1


def _create_grey_frame(width: int, height: int) -> av.VideoFrame:
    return av.VideoFrame.from_ndarray(np.full((height * 3 // 2, width), _MID_GREY, np.uint8), "yuv420p")


def _decode_packets(clip: EncodedClip, is_unit_received: BoolArray) -> Iterator[list[av.VideoFrame]]:
    """Yield the decoder's output after each transmitted frame, and once more after flushing it."""
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(_DECODER_NAMES[clip.codec], "r"))
    decoder.extradata = clip.header
    decoder.thread_count = 1  # slice threads disable concealment
    decoder.options = {"flags2": "+showall", "flags": "+bitexact"}  # showall outputs frames before the first I frame
    for frame_data, display_index in zip(_assemble_frames(clip, is_unit_received), clip.display_indices, strict=True):
        if not frame_data:
            yield []
            continue
        packet = av.Packet(frame_data)
        packet.pts = int(display_index)
        yield _decode_packet(decoder, packet)
    yield _decode_packet(decoder, None)


def _decode_packet(decoder: av.VideoCodecContext, packet: av.Packet[av.stream.Stream] | None) -> list[av.VideoFrame]:
    try:
        return decoder.decode(packet)
    except av.FFmpegError:  # a damaged frame may be undecodable, and the next one is tried
        return []


def _assemble_frames(clip: EncodedClip, is_unit_received: BoolArray) -> Iterator[bytes]:
    """Yield the received units of each frame, or no bytes if the decoder cannot use them."""
    frame_count = len(clip.frame_types)
    first_units = np.searchsorted(clip.unit_frames, np.arange(frame_count + 1)).tolist()
    # An H.264 slice is decodable alone. MPEG-4 needs the frame header, which is in the first unit.
    is_usable = np.ones(frame_count, bool) if clip.codec == "h264" else is_unit_received[first_units[:-1]]
    if clip.codec == "h265":  # the decoder would substitute grey for a missing reference frame
        is_usable = find_decodable_frames(is_usable, clip.frame_types)
    offsets = [0, *clip.unit_ends.tolist()]
    is_received = is_unit_received.tolist()
    for frame_index in range(frame_count):
        units = range(first_units[frame_index], first_units[frame_index + 1]) if is_usable[frame_index] else ()
        yield b"".join(clip.data[offsets[unit] : offsets[unit + 1]] for unit in units if is_received[unit])
