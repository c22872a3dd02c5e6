"""Parameter references in messages, and notes as data."""

import copy
import pickle
import shlex

import pytest

from qoelab import InputError, cli
from qoelab.cli.flags import Invocation
from qoelab.core.messages import Message, Option, format_message
from qoelab.core.notes import define_note, merge_notes


@define_note("test.late_flows", merge="flows")
def note_late_flows(*, flows, delay_ms):
    return t"{', '.join(flows)} are {delay_ms} ms late. Set {Option('buffer_ms', delay_ms)}."


@define_note("test.empty_file")
def note_empty_file(*, name):
    return f"{name} is empty."


@pytest.mark.parametrize(
    ("option", "expected_keyword", "expected_flag"),
    [
        (Option("position_bias"), "`position_bias`", "--position-bias"),
        (Option("position_bias", True), "position_bias=True", "--position-bias"),
        (Option("scale", (-3.0, 3.0)), "scale=(-3.0, 3.0)", "--scale=-3,3"),
        (
            Option("missing", {"my item": 99}, "open_table"),
            "open_table(..., missing={'my item': 99})",
            "--missing 'my item=99'",
        ),
        (Option("stimuli", ["a", "b"]), "stimuli=['a', 'b']", "--columns a,b"),
    ],
)
def test_option_is_spelled_for_each_interface(option, expected_keyword, expected_flag):
    message = Message(t"{option}")
    assert message == expected_keyword
    assert format_message(message, Invocation(cli.app, ("scale", "difference")).format_flag) == expected_flag


def test_user_text_in_a_flag_stays_one_shell_word():
    flag = Invocation(cli.app, ("ratings",)).format_flag(Option("score", "$(x); 'y'"))
    assert shlex.split(flag) == ["--score", "$(x); 'y'"]


def test_wrapped_error_keeps_its_parameters_across_processes():
    cause = InputError(t"Set {Option('scale', (0, 10))}.")
    error = pickle.loads(pickle.dumps(InputError(t"a.csv: {cause.message}")))
    assert str(error) == "a.csv: Set scale=(0, 10)."
    assert error.parameters == {"scale": (0, 10)}


def test_repeats_of_a_code_merge_into_one_note():
    notes = [note_late_flows(flows=[name], delay_ms=5) for name in "aba"] + [
        note_empty_file(name=index) for index in range(9)
    ]
    late_flows, empty_files = merge_notes(copy.deepcopy(notes))
    assert (late_flows.code, late_flows.values) == ("test.late_flows", {"flows": ["a", "b"], "delay_ms": 5})
    assert late_flows.options == (Option("buffer_ms", 5),)
    assert empty_files.code == "test.empty_file"
    assert "6 further cases" in empty_files
