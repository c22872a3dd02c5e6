"""The speed of scoring with the default model, beside a small scikit-learn booster, in CPU time on one thread.

Usage: python benchmarks/scoring.py [row] [rows] [onnx]

Without arguments it runs all parts, on a simulated study and on real ratings in QOELAB_SHARED.
"""

import contextlib
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec

import numpy as np
import pandas as pd
import prediction_tables
from measure import limit_threads, measure_cpu_time, print_table
from sklearn.ensemble import HistGradientBoostingRegressor

from qoelab import predict

SIMULATED_FEATURES = ["codec", "height", "bitrate_kbps", "stall_s", "vmaf", "psnr"]
REAL_TABLES = ("waterloo_sqoe1", "p1203", "inrs_audiovisual", "avt_uhd1", "waterloo_sqoe4", "cloud_gaming")
OUTPUTS = ["prediction", "low", "high"]
CALL_COUNT = 50


@dataclass(frozen=True)
class ScoringCase:
    """The default model and the peer, trained on the same features."""

    name: str
    features: pd.DataFrame
    model: predict.Model
    peer: HistGradientBoostingRegressor

    def draw_rows(self, row_count):
        """Draw training rows, and move each number by up to 2 % of its range, so that none repeats."""
        rng = np.random.default_rng(0)
        rows = self.features.sample(row_count, replace=True, random_state=rng, ignore_index=True)
        for feature in self.model.features:
            if not feature.levels:
                shifts = rng.uniform(0, 0.02 * (feature.high - feature.low), row_count)
                rows[feature.name] += np.where(rows[feature.name] + shifts > feature.high, -shifts, shifts)
        return rows

    def encode_for_peer(self, rows):
        """Encode the categories of `rows`, which the peer's time does not include."""
        return pd.get_dummies(rows).reindex(columns=pd.get_dummies(self.features).columns, fill_value=0).to_numpy(float)


def train_case(name, frame, feature_names, **options):
    model = predict.fit(frame, target="mos", features=feature_names, folds=2, jobs=1, **options).model
    features = frame[feature_names]
    peer = HistGradientBoostingRegressor(max_depth=3, max_iter=100)
    return ScoringCase(name, features, model, peer.fit(pd.get_dummies(features).to_numpy(float), frame["mos"]))


@cache
def train_cases():
    cases = [train_case("simulated", predict.simulate(contents=20, conditions=100, viewers=8), SIMULATED_FEATURES)]
    if prediction_tables.SHARED_DIRECTORY is None:
        print("Skipped the real tables: set QOELAB_SHARED.")
        return cases
    tasks = pd.read_csv(prediction_tables.SHARED_DIRECTORY / "expected/predict/tasks.csv", index_col="task")
    for name, task in tasks.loc[list(REAL_TABLES)].iterrows():
        frame = pd.read_csv(prediction_tables.SHARED_DIRECTORY / "data/predict" / task["file"])
        scale = (task["scale_min"], task["scale_max"])
        cases.append(train_case(name, frame, task["features"].split(), group=task["group"], scale=scale))
    return cases


def measure_call_ms(function):
    return 1000 * measure_cpu_time(lambda: [function() for _ in range(CALL_COUNT)], 3)[1] / CALL_COUNT


def measure_single_row():
    """Milliseconds for one dict, by Model.predict and by score with its interval and flags, and for the peer."""
    records = []
    for case in train_cases():
        rows = case.draw_rows(1)
        row = rows.to_dict("records")[0]
        X = case.encode_for_peer(rows)
        records.append(
            {
                "table": case.name,
                "predict": measure_call_ms(lambda: case.model.predict(row)),
                "score": measure_call_ms(lambda: predict.score(case.model, row)),
                "peer": measure_call_ms(lambda: case.peer.predict(X)),
            }
        )
    print_table(records)


def measure_many_rows():
    """Seconds for score, with its encoding, intervals and flags, and for the peer's predictions from an array."""
    records = []
    for case in train_cases():
        for row_count in (1000, 100_000, 1_000_000):
            rows = case.draw_rows(row_count)
            X = case.encode_for_peer(rows)
            # The two alternate, so that a change in the machine's load affects both.
            functions = (lambda: predict.score(case.model, rows, jobs=1), lambda: case.peer.predict(X))
            seconds, peer_seconds = np.min([[measure_cpu_time(f)[1] for f in functions] for _ in range(2)], axis=0)
            record = {"table": case.name, "features": rows.shape[1], "rows": row_count}
            records.append(record | {"qoelab": seconds, "peer": peer_seconds, "over peer": seconds / peer_seconds})
    print_table(records)


def measure_onnx():
    """The export in onnxruntime: its time for one row and for 20,000, and its largest difference from score."""
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        print("Skipped: install onnx and onnxruntime.")
        return
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    records = []
    for case in train_cases():
        path = predict.export_onnx(case.model, "model.onnx").path
        session = onnxruntime.InferenceSession(path, options)
        rows = case.draw_rows(20_000)
        feed = {f.name: rows[f.name].to_numpy(object if f.levels else float) for f in case.model.features}
        first_row = {name: values[:1] for name, values in feed.items()}
        outputs, seconds = measure_cpu_time(lambda: session.run(OUTPUTS, feed))
        difference = np.abs(np.column_stack(outputs) - predict.score(case.model, rows).rows[OUTPUTS].to_numpy()).max()
        records.append(
            {
                "table": case.name,
                "kB": path.stat().st_size // 1000,
                "ms for one row": measure_call_ms(lambda: session.run(OUTPUTS, first_row)),
                "seconds": seconds,
                "difference": f"{difference:.0e}",
            }
        )
    print_table(records)


PARTS = {"row": measure_single_row, "rows": measure_many_rows, "onnx": measure_onnx}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory), limit_threads():
        for name in sys.argv[1:] or PARTS:
            print(f"\n== {name}: {PARTS[name].__doc__}")
            PARTS[name]()
