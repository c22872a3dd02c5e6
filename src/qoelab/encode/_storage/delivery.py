"""Writing of a scored encode to its destination, together with the source's audio. No packet is encoded again."""

import heapq
import io
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream

from qoelab.core.errors import InputError
from qoelab.core.io.encoder import open_output_container
from qoelab.core.io.files import FilePath, check_output_path, write_atomically
from qoelab.core.messages import Option
from qoelab.encode._options import Codec
from qoelab.encode._readers.source import Source
from qoelab.encode._storage.encodes import find_lost_metadata

_CONTAINER_FORMATS = {".mp4": "mp4", ".mkv": "matroska", ".webm": "webm"}
_WEBM_CODECS = ("vp9", "av1")


def check_delivery(source: Source, codec: Codec, path: FilePath) -> None:
    """Raise `InputError` unless the file `path` can hold an encode with all of the audio and metadata of `source`."""
    check_output_path(path, [source.path])
    extension = Path(path).suffix.lower()
    if extension not in _CONTAINER_FORMATS or (extension == ".webm" and codec.name not in _WEBM_CODECS):
        raise InputError(f"{path}: give the encode a name that ends in .mp4 or .mkv, or in .webm for vp9 and av1.")
    check_metadata(source, codec)
    if audio_codec := _find_unsupported_audio(source, extension):
        advice = "Convert the audio first." if extension == ".mkv" else "Give it a name that ends in .mkv."
        raise InputError(f"{path} cannot hold the {audio_codec} audio of {source.name}. {advice}")


def check_metadata(source: Source, codec: Codec) -> None:
    """Raise `InputError` if an encode with `codec` would lack HDR metadata of `source`."""
    lost_metadata = find_lost_metadata(source.hdr, codec)
    if lost_metadata is None:
        return
    advice = t"Set {Option('codec', 'h265')}."
    if source.hdr.dynamic_format:
        advice = t"Leave {Option('save')} unset, and use the CRF in an encoder that retains it."
    raise InputError(t"{source.name} has {lost_metadata} metadata, which a {codec.name} encode would lose. {advice}")


def select_extension(source: Source) -> str:
    """Select ``.mp4``, or ``.mkv`` if only that can hold the audio of `source`."""
    for extension in (".mp4", ".mkv"):
        audio_codec = _find_unsupported_audio(source, extension)
        if audio_codec is None:
            return extension
    raise InputError(f"Neither MP4 nor Matroska can hold the {audio_codec} audio of {source.name}. Convert it first.")


def _find_unsupported_audio(source: Source, extension: str) -> str | None:
    """Return the codec of the first audio stream of `source` that a file with `extension` cannot hold, if any."""
    with ExitStack() as stack:
        container = _open_audio_container(source, stack)
        for stream in container.streams.audio if container else ():
            try:
                with av.open(io.BytesIO(), "w", _CONTAINER_FORMATS[extension]) as output:
                    _copy_stream(output, stream)
                    output.start_encoding()
            except ValueError, av.FFmpegError:
                return stream.cctx.name if stream.cctx else "unknown"
    return None


def deliver_encode(source: Source, encode_path: Path, path: FilePath) -> None:
    """Copy the packets of `encode_path` and of every audio stream of `source` to `path`, atomically."""
    container_format = _CONTAINER_FORMATS[Path(path).suffix.lower()]
    options = {"fflags": "+bitexact"} | ({"movflags": "+faststart"} if container_format == "mp4" else {})
    with ExitStack() as stack:
        temporary_path = stack.enter_context(write_atomically(path, [source.path]))
        output = stack.enter_context(open_output_container(temporary_path, container_format, options))
        encode = stack.enter_context(av.open(f"file:{encode_path}"))
        video_stream = encode.streams.video[0]
        output_video = _copy_stream(output, video_stream)
        # AV1 has no pixel aspect ratio in its bitstream, so its decoder has set that of the template to 1.
        output_video.cctx.sample_aspect_ratio = source.pixel_aspect
        if video_stream.cctx.name == "hevc" and container_format == "mp4":
            output_video.cctx.codec_tag = "hvc1"  # Apple's players refuse FFmpeg's default, hev1.
        audio_container = _open_audio_container(source, stack)
        start_s = _find_start_time(source, audio_container)
        packet_iterators = [_iterate_packets(encode, {video_stream.index: output_video}, start_s - source.start_s)]
        if audio_container and audio_container.streams.audio:
            audio_streams = {stream.index: _copy_stream(output, stream) for stream in audio_container.streams.audio}
            packet_iterators.append(_iterate_packets(audio_container, audio_streams, start_s))
        # Merging by time keeps the interleaving buffer of the muxer small.
        for _, packet in heapq.merge(*packet_iterators, key=lambda timed_packet: timed_packet[0]):
            output.mux(packet)


def _open_audio_container(source: Source, stack: ExitStack) -> InputContainer | None:
    if source.is_raw:
        return None
    return stack.enter_context(av.open(f"file:{source.path}", container_options={"protocol_whitelist": "file"}))


def _find_start_time(source: Source, container: InputContainer | None) -> float:
    """Find the timestamp of `source` that becomes 0. MP4 would hide any audio before it."""
    start_times_s = [source.start_s]
    for stream in container.streams.audio if container else ():
        if stream.start_time is not None and stream.time_base:
            # Audio before 0 only primes the decoder.
            start_times_s.append(max(float(stream.start_time * stream.time_base), 0))
    return min(start_times_s)


def _copy_stream[S: Stream](output: OutputContainer, template: S) -> S:
    stream = output.add_stream_from_template(template, opaque=True)
    stream.metadata.update({key: value for key, value in template.metadata.items() if key in ("language", "title")})
    stream.disposition = template.disposition
    return stream


def _iterate_packets(
    container: InputContainer, output_streams: Mapping[int, Stream], start_s: float
) -> Iterator[tuple[float, av.Packet[Any]]]:
    """Yield each packet, assigned to its output stream and with `start_s` as time 0, after its decoding time."""
    time_s = 0.0
    for packet in container.demux(*(container.streams[index] for index in output_streams)):
        if not packet.size:
            continue
        offset = round(start_s / packet.time_base)
        if packet.pts is not None:
            packet.pts -= offset
        if packet.dts is not None:
            packet.dts -= offset
            time_s = float(packet.dts * packet.time_base)
        packet.stream = output_streams[packet.stream_index]
        yield time_s, packet
