"""Parsing and validation of model texts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qoelab import InputError
from qoelab.sem._algorithms.equivalence import compute_equivalence_key
from qoelab.sem._algorithms.structure_builder import build_structure
from qoelab.sem._readers.names import resolve_model_names
from qoelab.sem._readers.syntax import read_model

THREE_CONSTRUCTS = "A =~ a1 + a2 + a3\nB =~ b1 + b2 + b3\nC =~ c1 + c2 + c3\n"
TOKENS = ["A", "B", "a1", "x", "=~", "~", "~~", "+", "0*", "l*", ":=", "==", "l", "2*", "1", "\n", "`", " "]


def parse_structure(model):
    return build_structure(resolve_model_names(read_model(model), None))


def test_a_model_pasted_from_r_equals_a_clean_one(write_file):
    pasted_text = (
        "model <- ' # three\r\n A =~ NA*a1 + a2 +\r\n a3; B = ~ 1*b1 + b2\r\n + b3\r\nC=~c1+c2+`c3`\r\nc ~ a + "
        "b\r\nA ~~ 1*A\r\nA ~ ~B\r\nC ~ 1 '"
    )
    expected = parse_structure(THREE_CONSTRUCTS + "C ~ A + B")
    structure = parse_structure(write_file(pasted_text.encode("utf-16"), "model.lav"))
    assert (structure.items, structure.constructs) == (expected.items, expected.constructs)
    assert compute_equivalence_key(structure) == compute_equivalence_key(expected)


def test_backticks_protect_operators_and_comment_marks():
    structure = parse_structure("A =~ `Q1#1` + `good; very good!` + `a + b ~ c*d`  # a comment")
    assert structure.items == ("Q1#1", "good; very good!", "a + b ~ c*d")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (THREE_CONSTRUCTS + "B ~ A\nC ~ B\nA ~ C", "line 6: .* cycle"),
        (THREE_CONSTRUCTS + "A ~ A", "line 4: .* cycle"),
        (THREE_CONSTRUCTS + "D =~ d1\nD ~ A", "line 4: .* not identified"),
        ("A =~ a1 + a2", "line 1: .* not identified"),
        ("A =~ a + b + c\nB =~ d + e + f\nB ~ A\nA ~~ B", "line 4: .* not identified"),
        ("A =~ a + b + c\nmos ~ A\nA ~~ mos", "line 3: .* not identified"),
        (THREE_CONSTRUCTS + "C ~ b*A + B\nb := 2*b", "line 5: .* new name"),
        (THREE_CONSTRUCTS + "A ~~ B\nB ~~ 0*A", "line 5: .* twice"),
        (THREE_CONSTRUCTS + "C ~ __import__('os').system('x')", "line 4: expected a name"),
        (THREE_CONSTRUCTS + "C ~ A +", "line 4: expected a name, and found nothing"),
        (THREE_CONSTRUCTS + "C A", "line 4: 'C A'"),
        (THREE_CONSTRUCTS + "ind := a*b", "line 4: 'a' is neither"),
        (THREE_CONSTRUCTS + "C ~ a1", "line 4: 'a1' is an item"),
        (THREE_CONSTRUCTS + "A ~~ x", "line 4: 'x'"),
        ("A =~ " + " + ".join(f"a{number}" for number in range(301)), "301 items"),
    ],
)
def test_an_invalid_model_is_refused_with_its_location(text, message):
    with pytest.raises(InputError, match=message):
        parse_structure(text)


@given(st.lists(st.sampled_from(TOKENS), max_size=14))
def test_any_text_gives_a_structure_or_an_error_with_a_line(tokens):
    try:
        is_handled = parse_structure(THREE_CONSTRUCTS + "".join(tokens)).latent_count >= 3
    except InputError as error:
        is_handled = "line" in str(error)
    assert is_handled
