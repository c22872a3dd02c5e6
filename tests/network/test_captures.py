"""RTP statistics from captures that the tests build, whose loss and jitter are known by construction."""

import struct
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qoelab import InputError, network
from qoelab.core.notes import find_note

ETHERNET, RAW_IP, LINUX_SLL, LINUX_SLL2 = 1, 101, 113, 276
ETHERTYPES = {4: b"\x08\x00", 6: b"\x86\xdd"}
INTERVAL_S = 0.02
TICKS_PER_PACKET = 160


class Packet(NamedTuple):
    time_s: float
    number: int
    timestamp: int
    payload_type: int = 0
    payload_bytes: int = 100
    ssrc: int = 7


def build_rtp(packet):
    fields = (0x80, packet.payload_type, packet.number % 2**16, packet.timestamp % 2**32, packet.ssrc)
    return struct.pack(">BBHII", *fields) + bytes(packet.payload_bytes)


def build_udp(payload, port=5000):
    return struct.pack(">HHHH", port, 6000, 8 + len(payload), 0) + payload


def build_ip(payload, version=4, *, datagram_id=0, offset=0, has_more=False, host=1):
    if version == 4:
        fields = (0x45, 0, 20 + len(payload), datagram_id, has_more << 13 | offset // 8, 64, 17, 0)
        return struct.pack(">BBHHHBBH", *fields) + bytes([10, 0, 0, host, 10, 0, 0, 2]) + payload
    next_header = 17
    if offset or has_more:
        next_header = 44
        payload = struct.pack(">BBHI", 17, 0, offset | has_more, datagram_id) + payload
    return struct.pack(">IHBB", 6 << 28, len(payload), next_header, 64) + host.to_bytes(16) + (2).to_bytes(16) + payload


def build_ip_packet(packet, version=4):
    return build_ip(build_udp(build_rtp(packet)), version)


def build_gtp(inner, extension=b""):
    flags = 0x34 if extension else 0x30
    return build_udp(struct.pack(">BBHI", flags, 255, len(extension + inner), 9) + extension + inner, port=2152)


def build_pcap(frames, link_type=RAW_IP, max_bytes=None):
    """Build a big-endian pcap with nanosecond times from pairs of a time and a frame."""
    records = [struct.pack(">IHHIIII", 0xA1B23C4D, 2, 4, 0, 0, 65535, link_type)]
    for time_s, frame in frames:
        seconds, nanoseconds = divmod(round(1e9 * time_s), 10**9)
        captured = frame[:max_bytes]
        records.append(struct.pack(">IIII", 9 + seconds, nanoseconds, len(captured), len(frame)) + captured)
    return b"".join(records)


def build_pcapng(frames, link_type, interface_count=1):
    """Build a pcapng with a resolution of 2**-20 s from triples of an interface, a time and a frame."""

    def build_block(block_type, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<II", block_type, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    blocks = [build_block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))]
    blocks += [build_block(1, struct.pack("<HHIHHI", link_type, 0, 0, 9, 1, 128 + 20))] * interface_count
    for interface, time_s, frame in frames:
        blocks.append(build_block(6, struct.pack("<5I", interface, 0, round(time_s * 2**20), len(frame), 200) + frame))
    return b"".join(blocks)


def create_audio(numbers, **fields):
    """Create evenly spaced packets with consecutive timestamps, whatever their sequence numbers."""
    return [
        Packet(INTERVAL_S * index, number, TICKS_PER_PACKET * index, **fields) for index, number in enumerate(numbers)
    ]


def create_impaired_audio():
    """Create 100 packets with random delays, and lose 4 of them."""
    delays_s = np.random.default_rng(0).uniform(0, 0.015, 100)
    packets = create_audio(range(100))
    return [p._replace(time_s=p.time_s + delays_s[p.number]) for p in packets if p.number not in (10, 11, 50, 70)]


def create_video(frame_sizes, first_number=0, **fields):
    """Create 25 frames a second at 90 kHz, with the given packet count in each."""
    frame_indices = np.repeat(np.arange(len(frame_sizes)), frame_sizes).tolist()
    return [
        Packet(frame / 25, first_number + index, 3600 * frame, payload_type=96, **fields)
        for index, frame in enumerate(frame_indices)
    ]


def compute_reference_jitter_ms(packets, clock_hz=8000):
    """Compute the mean of the running estimate as RFC 3550's section 6.4.1 states it."""
    estimates = [0.0]
    for step_s in np.diff([packet.time_s - packet.timestamp / clock_hz for packet in packets]):
        estimates.append(estimates[-1] + (abs(step_s) - estimates[-1]) / 16)
    return 1000 * np.mean(estimates[1:])


@pytest.fixture(scope="module")
def analyze_bytes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("captures")

    def analyze(capture, **options):
        path = directory / "call.pcap"
        path.unlink(missing_ok=True)  # an earlier result may still map the file
        path.write_bytes(capture)
        return network.analyze(path, **options)

    return analyze


@pytest.fixture(scope="module")
def analyze_packets(analyze_bytes):
    def analyze(packets, **options):
        frames = [(packet.time_s, build_ip_packet(packet)) for packet in sorted(packets, key=lambda p: p.time_s)]
        return analyze_bytes(build_pcap(frames), **options)

    return analyze


def get_counts(result):
    (counts,) = result.streams[["packets", "missing", "duplicates", "reordered"]].to_numpy().tolist()
    return counts


def get_jitter_ms(result):
    return result.streams["mean_jitter_ms"].item()


def assert_matches_impaired_audio(result):
    assert get_counts(result) == [96, 4, 0, 0]
    assert result.streams["udp_payload_bytes"].item() == 96 * 112
    assert get_jitter_ms(result) == pytest.approx(compute_reference_jitter_ms(create_impaired_audio()), abs=1e-3)


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize(
    ("link_type", "header"),
    [
        (ETHERNET, bytes(12) + b"TT"),
        (ETHERNET, bytes(12) + b"\x81\0\0\5TT"),
        (LINUX_SLL, bytes(14) + b"TT"),
        (LINUX_SLL2, b"TT" + bytes(18)),
        (RAW_IP, b""),
        (0, bytes(4)),
    ],
)
def test_link_types_and_file_formats(analyze_bytes, link_type, header, version):
    header = header.replace(b"TT", ETHERTYPES[version])
    frames = [(p.time_s, header + build_ip_packet(p, version)) for p in create_audio([65534, 65535, 0, 1])]
    result = analyze_bytes(build_pcap(frames, link_type, max_bytes=len(frames[0][1]) - 100) + b"cut")
    row = result.streams.iloc[0]
    assert row["src"] == {4: "10.0.0.1:5000", 6: "[::1]:5000"}[version]
    assert (row["lost"], row["udp_payload_bytes"]) == (0, 448)
    assert row["max_jitter_ms"] == pytest.approx(0, abs=1e-6)
    assert find_note(result.notes, "network.truncated_capture")

    frames = [(0, p.time_s, header + build_ip_packet(p, version)) for p in create_audio([1, 2, 2, 3])]
    row = analyze_bytes(build_pcapng(frames, link_type)).streams.iloc[0]
    assert row[["lost", "missing", "duplicates"]].tolist() == [-1, 0, 1]
    assert row["duration_s"] == pytest.approx(0.06, abs=1e-5)


def wrap_turn_channel(rtp):
    return build_udp(struct.pack(">HH", 0x4001, len(rtp)) + rtp)


def wrap_turn_indication(rtp):
    attributes = struct.pack(">HH8xHH", 0x0012, 8, 0x0013, len(rtp)) + rtp
    return build_udp(struct.pack(">HHI12x", 0x0017, len(attributes), 0x2112A442) + attributes)


def wrap_ipv6_options(rtp):
    headers = bytes([60, 0, 1, 4, 0, 0, 0, 0]) + bytes([17, 1]) + bytes(14)  # hop-by-hop, then destination options
    packet = build_ip(headers + build_udp(rtp), 6)
    return packet[:6] + b"\0" + packet[7:]


ENCAPSULATIONS = {
    "turn_channel": lambda rtp: ETHERTYPES[4] + build_ip(wrap_turn_channel(rtp)),
    "turn_indication": lambda rtp: ETHERTYPES[4] + build_ip(wrap_turn_indication(rtp)),
    "gtp": lambda rtp: ETHERTYPES[4] + build_ip(build_gtp(build_ip(build_udp(rtp)))),
    "gtp_5g": lambda rtp: ETHERTYPES[4] + build_ip(build_gtp(build_ip(build_udp(rtp), 6), b"\0\0\0\x85\1\0\x09\0")),
    "turn_in_gtp": lambda rtp: ETHERTYPES[6] + build_ip(build_gtp(build_ip(wrap_turn_channel(rtp))), 6),
    "pppoe": lambda rtp: b"\x88\x64\x11\0\0\1\0\0\0\x21" + build_ip(build_udp(rtp)),
    "pppoe_in_vlan": lambda rtp: b"\x81\0\0\7\x88\x64\x11\0\0\1\0\0\0\x57" + build_ip(build_udp(rtp), 6),
    "ipv6_options": lambda rtp: ETHERTYPES[6] + wrap_ipv6_options(rtp),
}


@pytest.mark.parametrize("name", ENCAPSULATIONS)
def test_encapsulation_does_not_change_statistics(analyze_bytes, name):
    frames = [(p.time_s, bytes(12) + ENCAPSULATIONS[name](build_rtp(p))) for p in create_impaired_audio()]
    assert_matches_impaired_audio(analyze_bytes(build_pcap(frames, ETHERNET)))


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("is_tunneled", [False, True])
@pytest.mark.parametrize("lost_fragment", [None, 0, 1, 2])
def test_datagram_needs_every_fragment(analyze_bytes, version, is_tunneled, lost_fragment):
    frames = []
    for packet in create_audio(range(50), payload_bytes=220):
        datagram = build_gtp(build_ip_packet(packet)) if is_tunneled else build_udp(build_rtp(packet))
        for index in (2, 0, 1):
            if not (index == lost_fragment and packet.number % 10 == 5):
                part = datagram[96 * index : 96 * (index + 1)]
                fields = {"datagram_id": packet.number, "offset": 96 * index, "has_more": index < 2}
                frames.append((packet.time_s, build_ip(part, version, **fields)))
    result = analyze_bytes(build_pcap(frames))
    assert get_counts(result) == ([50, 0, 0, 0] if lost_fragment is None else [45, 5, 0, 0])
    assert get_jitter_ms(result) == pytest.approx(0, abs=1e-6)


def test_stream_of_incomplete_datagrams_is_all_lost(analyze_bytes):
    frames = [
        (p.time_s, build_ip(build_udp(build_rtp(p))[:64], datagram_id=p.number, has_more=True))
        for p in create_audio(range(9))
    ]
    result = analyze_bytes(build_pcap(frames))
    assert result.to_dict()["streams"][0]["loss"] == 1
    assert find_note(result.notes, "network.only_first_fragments")


LINK_HEADERS_BY_COPY = {
    LINUX_SLL2: lambda copy: ETHERTYPES[4] + struct.pack(">HI12x", 0, 2 + copy),
    LINUX_SLL: lambda copy: bytes(14) + ETHERTYPES[4],
    ETHERNET: lambda copy: bytes(12) + struct.pack(">HH", 0x8100, 10 + copy) + ETHERTYPES[4],
}


@pytest.mark.parametrize("copy_count", [1, 2, 4])
@pytest.mark.parametrize("link_type", LINK_HEADERS_BY_COPY)
def test_capture_copies_count_once_and_duplicates_remain(analyze_bytes, link_type, copy_count):
    def analyze_copies(packets):
        frames = [
            (packet.time_s + 5e-6 * copy, LINK_HEADERS_BY_COPY[link_type](copy) + build_ip_packet(packet))
            for packet in packets
            for copy in range(copy_count)
        ]
        return analyze_bytes(build_pcap(frames, link_type))

    packets = create_impaired_audio()
    assert_matches_impaired_audio(analyze_copies(packets))
    packets.insert(31, packets[30]._replace(time_s=packets[30].time_s + 0.001))
    assert get_counts(analyze_copies(packets)) == [97, 4, 1, 0]


def test_pcapng_interfaces_may_overlap_and_be_unsorted(analyze_bytes):
    packets = create_impaired_audio()
    frames = [(1, p.time_s, build_ip_packet(p)) for p in packets[40:]]
    frames += [(0, p.time_s, build_ip_packet(p)) for p in packets[:60]]
    assert_matches_impaired_audio(analyze_bytes(build_pcapng(frames, RAW_IP, interface_count=2)))


@pytest.mark.parametrize("event_bytes", [4, 14])
@pytest.mark.parametrize("event_length", [10, 70])
def test_telephone_events_add_no_jitter_or_loss(analyze_packets, event_length, event_bytes):
    packets = create_audio(range(100))
    for index in range(20, 20 + event_length):
        packets[index] = Packet(INTERVAL_S * index, index, 20 * TICKS_PER_PACKET, 101, event_bytes)
    result = analyze_packets(packets)
    assert get_counts(result) == [100, 0, 0, 0]
    assert result.streams[["payload_type", "clock_hz"]].to_numpy().tolist() == [[0, 8000]]
    assert get_jitter_ms(result) == pytest.approx(0, abs=1e-6)


@given(st.integers(0, 2**16 - 1), st.integers(150, 2**16 - 20), st.sampled_from([0, 10**9, -(10**6)]))
def test_restart_is_not_loss(analyze_packets, first_number, jump, timestamp_jump):
    packets = create_audio(range(first_number, first_number + 200))
    packets[120:] = [p._replace(number=p.number + jump, timestamp=p.timestamp + timestamp_jump) for p in packets[120:]]
    del packets[150]
    result = analyze_packets(packets)
    assert get_counts(result) == [199, 1, 0, 0]
    assert get_jitter_ms(result) == pytest.approx(0, abs=1e-6)
    assert find_note(result.notes, "network.sequence_restarts")


def test_video_restart_from_the_same_initial_values_is_not_loss(analyze_packets):
    first_run = create_video([3] * 100)
    second_run = [packet._replace(time_s=packet.time_s + 4) for packet in first_run]
    result = analyze_packets(first_run + second_run)
    assert get_counts(result) == [600, 0, 0, 0]
    assert get_jitter_ms(result) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("lost_count", [150, 5000, 40_000, 70_000, 140_000])
def test_outage_is_loss(analyze_packets, lost_count):
    numbers = [*range(50), *range(50 + lost_count, 100 + lost_count)]
    result = analyze_packets([Packet(INTERVAL_S * number, number, TICKS_PER_PACKET * number) for number in numbers])
    assert get_counts(result) == [100, lost_count, 0, 0]
    assert not result.notes


def test_lost_key_frame_is_loss(analyze_packets):
    packets = create_video([10] * 20 + [180] + [10] * 20)
    assert get_counts(analyze_packets(packets[:200] + packets[380:])) == [400, 180, 0, 0]


def test_late_burst_is_reordering_and_stall_is_jitter(analyze_packets):
    packets = create_audio(range(600))
    packets[100:105] = [packet._replace(time_s=packet.time_s + 3.001) for packet in packets[100:105]]
    packets[400:480] = [packet._replace(time_s=packets[480].time_s) for packet in packets[400:480]]
    result = analyze_packets(packets)
    assert get_counts(result) == [600, 0, 0, 5]
    expected_ms = compute_reference_jitter_ms(sorted(packets, key=lambda packet: packet.time_s))
    assert get_jitter_ms(result) == pytest.approx(expected_ms)
    assert result.streams["mean_jitter_without_holds_ms"].item() == pytest.approx(expected_ms)


def test_stray_sequence_number_is_excluded(analyze_packets):
    result = analyze_packets(create_audio([*range(30), 40_000, *range(30, 60)]))
    assert get_counts(result) == [60, 0, 0, 0]
    assert find_note(result.notes, "network.stray_packets").values["packet_count"] == 1


@pytest.mark.parametrize("clock_hz", [12_000, 16_000, 22_050, 44_100, 48_000, 96_000])
@pytest.mark.parametrize("hold_s", [1, 10, 300])
def test_holds_do_not_change_the_clock_rate(analyze_packets, clock_hz, hold_s):
    packets = [
        Packet(INTERVAL_S * index + hold_s * (index // 100), index, clock_hz // 50 * index, payload_type=111)
        for index in range(300)
    ]
    result = analyze_packets(packets)
    assert result.streams["clock_hz"].item() == clock_hz
    assert get_counts(result) == [300, 0, 0, 0]
    assert get_jitter_ms(result) == pytest.approx(compute_reference_jitter_ms(packets, clock_hz))
    assert result.streams["mean_jitter_without_holds_ms"].item() == pytest.approx(0, abs=1e-6)


def test_clock_option_leaves_other_streams_their_rates(analyze_packets):
    opus = [Packet(INTERVAL_S * index, index, 960 * index, payload_type=111, ssrc=2) for index in range(50)]
    result = analyze_packets(create_audio(range(50), ssrc=1) + opus + create_video([2] * 25), clock_hz=90_000)
    assert result.streams["clock_hz"].tolist() == [8000, 48_000, 90_000]
    assert result.streams["mean_jitter_ms"].max() == pytest.approx(0, abs=1e-6)


def test_conclusion_names_the_worst_stream(analyze_packets):
    audio = [packet for packet in create_audio(range(100), ssrc=0xBAD) if packet.number % 4 != 1]
    result = analyze_packets(create_video([8] * 50) + audio)
    assert "0x00000bad" in result.conclusion
    assert result.tables["summary"]["loss, %"].tolist() == [25, 0]
    assert result.plot().get_title() == "0x00000bad"


def test_other_traffic_is_no_stream(analyze_packets, analyze_bytes):
    random_numbers = np.random.default_rng(0).integers(0, 2**16, 50).tolist()
    for numbers in (random_numbers, [5] * 50):
        with pytest.raises(InputError, match="50 UDP packets"):
            analyze_packets(create_audio(numbers))
    with pytest.raises(InputError, match="0 UDP packets"):
        analyze_bytes(build_pcap([]))


@pytest.mark.parametrize("switch_index", [80, 220])
@pytest.mark.parametrize(
    "codecs",
    [((0, 8000), (111, 48_000)), ((6, 16_000), (8, 8000)), ((111, 48_000), (96, 16_000)), ((0, 8000), (8, 8000))],
)
def test_each_codec_of_a_stream_has_its_own_clock(analyze_packets, codecs, switch_index):
    delays_s = np.random.default_rng(0).uniform(0, 0.004, 300)
    uniform_packets = [p._replace(time_s=p.time_s + delays_s[p.number]) for p in create_audio(range(300))]
    packets = []
    timestamp = 0
    for packet in uniform_packets:
        payload_type, clock_hz = codecs[packet.number >= switch_index]
        packets.append(packet._replace(timestamp=timestamp, payload_type=payload_type))
        timestamp += clock_hz // 50
    result = analyze_packets(packets)
    assert get_counts(result) == [300, 0, 0, 0]
    assert result.streams["clock_hz"].item() == codecs[switch_index < 150][1]
    assert get_jitter_ms(result) == pytest.approx(compute_reference_jitter_ms(uniform_packets), abs=1e-4)


def test_growing_queue_does_not_change_the_clock_rate(analyze_packets):
    packets = [Packet(1.07 * INTERVAL_S * index, index, 960 * index, payload_type=111) for index in range(200)]
    assert analyze_packets(packets).streams["clock_hz"].item() == 48_000


@pytest.mark.parametrize("spacing_s", [1e-5, INTERVAL_S])
def test_late_duplicates_are_no_restart(analyze_packets, spacing_s):
    packets = create_audio(range(400))
    duplicates = [packet._replace(time_s=5.001 + spacing_s * index) for index, packet in enumerate(packets[100:110])]
    assert get_counts(analyze_packets(packets + duplicates)) == [410, 0, 10, 0]


def test_long_silence_hides_no_wrap(analyze_packets):
    packets = create_audio(range(100))
    silence_count = 2**16
    packets[50:] = [
        p._replace(
            time_s=p.time_s + INTERVAL_S * silence_count, timestamp=p.timestamp + TICKS_PER_PACKET * silence_count
        )
        for p in packets[50:]
    ]
    assert get_counts(analyze_packets(packets)) == [100, 0, 0, 0]


def test_files_concatenated_out_of_order_are_no_reordering(analyze_bytes):
    frames = [(packet.time_s, build_ip_packet(packet)) for packet in create_impaired_audio()]
    assert_matches_impaired_audio(analyze_bytes(build_pcap(frames[60:] + frames[:60])))
    stepped_frames = frames[:60] + [(time_s - 0.3, frame) for time_s, frame in frames[60:]]
    assert get_counts(analyze_bytes(build_pcap(stepped_frames))) == [96, 4, 0, 0]


def test_short_snapshot_length_is_named(analyze_bytes):
    frames = [(packet.time_s, build_ip_packet(packet)) for packet in create_audio(range(9))]
    with pytest.raises(InputError, match="snapshot length"):
        analyze_bytes(build_pcap(frames, max_bytes=36))
