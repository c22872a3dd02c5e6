"""Damaged, foreign and mutated files end in a result or in one message. QOELAB_FUZZ sets the mutations of each file."""

import gzip
import io
import json
import os
import re
import struct
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qoelab import InputError, cli, network, physio, playback, predict, sem

TESTS = Path(__file__).parents[1]
EXAMPLES = TESTS.parent / "examples"
MUTATION_COUNT = int(os.environ.get("QOELAB_FUZZ", 20))
LAVAAN_MODEL = EXAMPLES / "questionnaire.lav"
ANSWERS = EXAMPLES / "simulated_answers.csv"
MODEL, SEM_MODEL, EEG_MODEL = (
    TESTS / name for name in ("predict/stored/format1.qoe", "sem/stored/format1.qoe", "physio/stored/format1_trees.qoe")
)
CLIP = EXAMPLES / "clips/simulated.mp4"
#: Every argument by which a command reads a file; @ stands for its name.
COMMAND_LINES = [
    *(f"predict {name} @.csv --target mos" for name in ("fit", "compare", "holdout")),
    *(f"predict {name} @.qoe {ANSWERS}" for name in ("score", "explain")),
    f"predict score {MODEL} @.csv",
    "predict export @.qoe model.onnx",
    "predict diagnose @.qoe --below 2",
    "validate @.csv --target mos",
    "plan @.qoe --reach 4 --minimize x",
    *(
        f"{name} @.csv"
        for name in ("ratings", "ratings compare", "ratings effects --factors a", "ratings design", "video pairs")
    ),
    *(
        f"{name} @.csv"
        for name in ("video bd-rate", "video bands", "scale conjoint", "scale difference", "scale pairs")
    ),
    f"scale joint @.csv {EXAMPLES / 'simulated_votes.csv'}",
    f"scale joint {EXAMPLES / 'simulated_pairs.csv'} @.csv",
    *(f"sem {name} @.csv --model {LAVAAN_MODEL}" for name in ("fit", "compare", "direction")),
    f"sem fit {ANSWERS} --model @.lav",
    f"sem predict @.qoe {ANSWERS}",
    f"sem predict {SEM_MODEL} @.csv",
    *(f"{name} --model @.lav" for name in ("sem simulate", "sem power")),
    f"video @.mp4 {CLIP}",
    f"video {CLIP} @.y4m",
    "encode search @.mp4 --reach vmaf=93",
    "encode ladder @.mp4",
    f"encode ladder {CLIP} --traces @.csv",
    "network send @.mp4",
    "demo --clip @.mp4",
    *(f"network {name} @.toml" for name in ("simulate", "sweep", "playout")),
    *(f"network analyze @.{suffix}" for suffix in ("pcap", "tr")),
    *(f"playback {name} @.csv" for name in ("features", "score", "timeline", "simulate")),
    "playback features @.json",
    "playback compare @.csv --variant cdn",
    "playback simulate 900 --ladder @.csv",
    f"playback score {EXAMPLES / 'simulated_log.csv'} --model @.qoe",
    *(f"physio {name} @.csv" for name in ("features", "evaluate", "compare", "ablate", "fit")),
    f"physio score {EEG_MODEL} @.edf",
    f"physio score @.qoe {ANSWERS}",
    "physio stream @.qoe --sample-rate 128",
    *(f"study {name} @.toml" for name in ("check", "serve", "simulate", "export", "report")),
    "study delete @.toml s001",
]
WRONG_FILES = {
    "empty": b"",
    "a header alone": b"stimulus,mos\n",
    "a picture": b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4,
    "a truncated model": MODEL.read_bytes()[:3000],
    "a truncated gzip": gzip.compress(ANSWERS.read_bytes())[:500],
    "deep JSON": b"[" * 100_000,
}


@pytest.mark.parametrize("line", COMMAND_LINES, ids=lambda line: re.sub(r"/\S+/", "", line))
def test_a_file_of_the_wrong_kind_gets_one_message(qoe, line):
    for content in WRONG_FILES.values():
        words = [word.replace("@", "bad") for word in line.split()]
        Path(next(word for word in words if word.startswith("bad."))).write_bytes(content)
        message = qoe(*words, status=2).err
        assert (message.count("\n"), "bad." in message) == (1, True), message


def generate_mutations(data, rng):
    """Yield `data` truncated, with a range duplicated, with an extreme number, or with random bytes."""
    for _ in range(MUTATION_COUNT):
        mutated = bytearray(data)
        first, second = np.sort(rng.integers(len(data), size=2))
        mutation_kind = rng.integers(4)
        numbers = list(re.finditer(rb"\d+(\.\d+)?", data[:3000]))
        if mutation_kind == 0:
            del mutated[first:]
        elif mutation_kind == 1:
            mutated[first:first] = data[second : second + rng.integers(40)]
        elif mutation_kind == 2 and numbers:
            start, end = numbers[rng.integers(len(numbers))].span()
            mutated[start:end] = str(rng.choice(["0", "-1", "1e308", "nan", "inf", "9" * 25, "", "1e-300"])).encode()
        else:
            for offset in rng.integers(min(len(data), rng.choice([100, 10**9])), size=3):
                mutated[offset] = rng.choice([0, 255, rng.integers(256)])
        yield bytes(mutated)


def ends_in_result_or_message(compute_result):
    try:
        return bool(compute_result().to_json())
    except InputError as error:
        return "\n" not in str(error)


def build_capture():
    packets = []
    for index in range(30):
        udp = struct.pack(">4H2BH2I", 5000, 5002, 40, 0, 0x80, 96, index, 3000 * index, 7) + bytes(20)
        frame = (
            bytes(12)
            + struct.pack(">H2B3H2BH2I", 0x800, 0x45, 0, 60, index, 0, 64, 17, 0, 0x7F000001, 0x7F000001)
            + udp
        )
        packets.append(struct.pack("<4I", 1, 33_333 * index, len(frame), len(frame)) + frame)
    return struct.pack("<I2H4I", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1) + b"".join(packets)


NS2 = "".join(
    f"{event} {index / 10 + offset} 0 1 cbr 1000 ------- 1 0.0 1.0 {index} {index}\n"
    for index in range(9)
    for event, offset in zip("+-r", (0, 0.01, 0.05), strict=True)
)
CMCD = "time,url\n" + "".join(
    f"{index}.5,/{index}?CMCD=bl%3D{4000 * (index > 0)}%2Cbr%3D900%2C{'bs%2C' * (index == 3)}d%3D4000%2Csid%3D%22a%22\n"
    for index in range(6)
)
P1203 = {
    "I13": {"segments": [{"start": 0, "duration": 9, "bitrate": 900, "resolution": "640x360"}]},
    "I23": {"stalling": [[2, 1]]},
}
PARSERS = {
    "model.lav": (
        LAVAAN_MODEL.read_bytes() + b"z1 ~~ z4\nVideo ~~ 0*Haptics\n",
        lambda path: sem.simulate(path, subjects=10),
    ),
    "capture.pcap": (build_capture(), network.analyze),
    "ns2.tr": (NS2.encode(), network.analyze),
    "pensieve": (b"0 1.5\n1.2 0.4\n2 3\n7 0\n9 1\n", lambda path: playback.simulate(path, playbacks=2, seconds=20)),
    "mahimahi": (b"3\n7\n7\n12\n30\n31\n", network.analyze),
    "cmcd.csv": (CMCD.encode(), playback.score),
    "log.csv": (
        (EXAMPLES / "simulated_log.csv").read_bytes()[:1200].rpartition(b"\n")[0],
        lambda path: playback.score(path, by="hour"),
    ),
    "p1203.json": (json.dumps(P1203).encode(), playback.score),
}


@pytest.mark.parametrize("name", PARSERS)
def test_parsers_handle_mutated_files(write_file, name):
    data, read = PARSERS[name]
    assert read(write_file(data, name)).to_json()
    for mutated in generate_mutations(data, np.random.default_rng(0)):
        assert ends_in_result_or_message(lambda: read(write_file(mutated, name))), mutated


def replace_member(model, name, content):
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(model) as source_archive,
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target_archive,
    ):
        for member in source_archive.namelist():
            target_archive.writestr(member, content if member == name else source_archive.read(member))
    return buffer.getvalue()


SAMPLES = 10 * np.sin(np.arange(2560).reshape(2, -1) ** 1.5)
SCORERS = {
    MODEL: lambda path: predict.score(path, TESTS / "predict/stored/format1_scored.csv"),
    SEM_MODEL: lambda path: sem.predict(
        path, pd.read_csv(SEM_MODEL.with_name("format1_filled.csv")).drop(columns="z4")
    ),
    **dict.fromkeys(
        (EEG_MODEL, EEG_MODEL.with_name("format1_convlstm.qoe")),
        lambda path: physio.score(path, SAMPLES, rate=128, names="O1,O2"),
    ),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # a weight of 1e308 under a right checksum gives nulls
@pytest.mark.parametrize("model", SCORERS, ids=lambda path: f"{path.parts[-3]} {path.stem}")
def test_mutated_model_files_are_handled(write_file, model):
    rng = np.random.default_rng(0)
    with zipfile.ZipFile(model) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert SCORERS[model](model).to_json()
    for name in ("model.json", rng.choice(list(members)[1:])):
        for mutated in generate_mutations(members[name], rng):
            assert ends_in_result_or_message(
                lambda: SCORERS[model](write_file(replace_member(model, name, mutated), "m.qoe"))
            ), mutated[:4000]
    with pytest.raises(InputError, match="Upgrade qoelab"):
        SCORERS[model](
            write_file(
                replace_member(model, "model.json", members["model.json"].replace(b'"version": ', b'"version": 9')),
                "m.qoe",
            )
        )
    with pytest.raises(InputError, match="more than a model file may"):
        SCORERS[model](write_file(replace_member(model, "model.json", b" " * (2**25 + 1)), "m.qoe"))


def test_every_command_that_reads_a_file_is_listed():
    commands_without_input = {
        "ratings simulate",
        "ratings power",
        "scale design",
        "scale simulate",
        "scale bias",
        "compile",
        "physio simulate",
        "study init",
    }
    names = {" ".join(words) for words in cli.iterate_commands()} - commands_without_input
    assert not [name for name in names if not any(line.startswith(name) for line in COMMAND_LINES)]
