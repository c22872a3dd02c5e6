"""Times the table reader against `pandas.read_csv` on clean, simulated CSV files."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from measure import print_table

import qoelab

REPEAT_COUNT = 5
ROW_COUNTS = (1000, 50_000, 1_000_000)
#: The rows and columns of wide tables: a column for each subject of a crowd, and a long questionnaire.
WIDE_SHAPES = ((30, 5000), (500, 1000), (5000, 100), (50_000, 100))
WIDE_NUMERIC_SHAPE = (2000, 200)


def simulate_mixed_table(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    """Simulate one row for each vote, with labels, integers and decimals."""
    return pd.DataFrame(
        {
            "subject": np.char.add("s", rng.integers(0, 500, row_count).astype(str)),
            "stimulus": np.char.add("clip_", rng.integers(0, 2000, row_count).astype(str)),
            "bitrate_kbps": rng.integers(100, 20_000, row_count),
            "height": rng.choice([360, 720, 1080], row_count),
            "vmaf": rng.uniform(0, 100, row_count).round(3),
            "stall_s": rng.exponential(1, row_count).round(2),
            "residual": rng.normal(size=row_count),
            "score": rng.integers(1, 6, row_count),
        }
    )


def simulate_tables(rng: np.random.Generator) -> Iterator[tuple[str, pd.DataFrame]]:
    """Simulate each kind of table in each size."""
    for row_count in ROW_COUNTS:
        mixed_table = simulate_mixed_table(rng, row_count)
        yield "votes", mixed_table[["subject", "stimulus", "score"]]
        yield "mixed", mixed_table
        yield "numeric", pd.DataFrame(rng.normal(0, 5, (row_count, 8)).round(4)).add_prefix("channel")
    for shape in WIDE_SHAPES:
        yield "wide", pd.DataFrame(rng.integers(1, 6, shape)).add_prefix("user")
    yield "wide numeric", pd.DataFrame(rng.normal(0, 5, WIDE_NUMERIC_SHAPE).round(4)).add_prefix("feature")


def read_arrays_with_pandas(path: Path) -> list[object]:
    """Read each column as floats or as codes and labels, which is what an analysis needs."""
    columns = (column for _, column in pd.read_csv(path).items())
    return [column.to_numpy(float) if column.dtype.kind in "if" else pd.factorize(column) for column in columns]


def read_arrays_with_qoelab(path: Path) -> list[object]:
    """Do as `read_arrays_with_pandas`."""
    table = qoelab.open_table(path)
    return [
        table.read_numbers(column) if table.get_column_kind(column) == "number" else table.factorize_column(column)
        for column in table.columns
    ]


def measure_speedup(read_peer: Callable[[Path], object], read: Callable[[Path], object], path: Path) -> list[float]:
    """Return the least CPU time and wall time of `read_peer`, each divided by that of `read`."""
    times = np.empty((REPEAT_COUNT, 2, 2))
    for repeat, reader_index in np.ndindex(REPEAT_COUNT, 2):
        start_times = np.array([time.process_time(), time.perf_counter()])
        (read_peer, read)[reader_index](path)
        times[repeat, reader_index] = [time.process_time(), time.perf_counter()] - start_times
    return list(np.divide(*times.min(axis=0)))


def main() -> None:
    """Print the speed of reading a DataFrame, and of reading arrays, as multiples of that of pandas."""
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "table.csv"
        for name, frame in simulate_tables(np.random.default_rng(0)):
            frame.to_csv(path, index=False)
            pd.testing.assert_frame_equal(qoelab.read_table(path), pd.read_csv(path))
            speedups = measure_speedup(pd.read_csv, qoelab.read_table, path)
            speedups += measure_speedup(read_arrays_with_pandas, read_arrays_with_qoelab, path)
            headings = ["read_table CPU", "read_table wall", "arrays CPU", "arrays wall"]
            row = {"table": name, "rows": frame.shape[0], "columns": frame.shape[1]}
            rows.append(row | dict(zip(headings, speedups, strict=True)))
    print_table(rows)


if __name__ == "__main__":
    main()
