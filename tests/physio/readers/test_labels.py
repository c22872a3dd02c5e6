import pandas as pd
import pytest

from qoelab import InputError, open_table
from qoelab.physio._options import TargetOptions
from qoelab.physio._readers.labels import read_factors


@pytest.mark.parametrize(
    ("cells", "options", "expected_initials"),
    [
        (range(1, 10), {}, "lllmmmhhh"),
        (range(1, 6), {}, "llmhh"),
        ([0, 33, 34, 66, 67, 100], {}, "llmmhh"),
        ([2, 3, 4, 5], {"scale": (1, 9)}, "llmm"),
        (range(1, 6), {"edges": [1, 3]}, "lmmhh"),
        ([1, 2, 3], {}, "123"),
        (["Excellent", "bad", "Fair", "good"], {}, "hlmh"),
    ],
)
def test_ratings_are_binned(cells, options, expected_initials):
    (factor,) = read_factors(open_table(pd.DataFrame({"rating": list(cells)})), TargetOptions(**options), [])
    assert "".join(factor.classes[index][0] for index in factor.class_indices) == expected_initials


def test_numbered_markers_are_classes():
    table = open_table(pd.DataFrame({"label": [1, 2, 3, 4] * 2}))
    (factor,) = read_factors(table, TargetOptions(), [], labels_are_markers=True)
    assert factor.classes == ("1", "2", "3", "4")


def test_missing_code_is_an_error_until_it_is_declared():
    frame = pd.DataFrame({"rating": [1, 9, 5, 6, 7, 8, 2, -1]})
    with pytest.raises(InputError) as error:
        read_factors(open_table(frame), TargetOptions(), [])
    assert "missing" in error.value.parameters
    (factor,) = read_factors(open_table(frame, missing=[-1]), TargetOptions(), [])
    assert factor.class_indices.tolist() == [0, 2, 1, 1, 2, 2, 0, -1]
