"""The ONNX export, scored by onnxruntime and compared with `score`."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, open_table, predict
from qoelab.core.kernels.trees import Trees
from qoelab.predict._algorithms.learners import catalog
from qoelab.predict._algorithms.learners.predictor import Predictor
from qoelab.predict._algorithms.training_data import SubScores, TrainingData
from qoelab.predict._readers.features import read_feature_matrix

TESTS = Path(__file__).parents[1]
OUTPUTS = ["prediction", "low", "high"]
#: The docs promise 1e-4. An encoded value that rounds to the adjacent float32 moves a 0-100 score by about 1e-6.
TOLERANCE = 1e-5
ROW_COUNT = 90


def simulate_sessions(row_count, seed):
    """Simulate a 0-100 score from every kind of column: linear, with either tail, binary, categorical, constant."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "vmaf": rng.uniform(20, 95, row_count),
            "bitrate": rng.lognormal(7, 1, row_count),
            "ssim": 1 - rng.exponential(0.03, row_count),
            "device": rng.choice(["phone", "tv"], row_count),
            "codec": rng.choice(["h264", "hevc", "vp9"], row_count),
            "fps": 30.0,
        }
    )
    score = frame["vmaf"] / 2 + 6 * np.log(frame["bitrate"]) + 90 * frame["ssim"] - 9 * (frame["device"] == "tv") - 100
    frame["mos"] = (score + 8 * (frame["codec"] == "hevc") + rng.normal(0, 3, row_count)).clip(0, 100)
    return frame


def remove_cells(frame, fraction):
    features = frame.drop(columns="mos")
    return frame.assign(**features.mask(np.random.default_rng(0).random(features.shape) < fraction))


def fit_model(frame, **options):
    features = list(frame.columns.drop("mos"))
    return predict.fit(frame, target="mos", features=features, group="none", folds=2, jobs=1, **options).model


@pytest.fixture(scope="module")
def sessions():
    return remove_cells(simulate_sessions(ROW_COUNT, seed=0), 0.06)


@pytest.fixture(scope="module")
def model(sessions):
    return fit_model(sessions)


@pytest.fixture(scope="module")
def new_rows():
    """Several blocks of rows with missing cells, unknown categories and values far outside the training range."""
    frame = simulate_sessions(600, seed=1)
    frame.loc[::7, "codec"] = "av1"
    frame.loc[::11, ["vmaf", "bitrate", "ssim", "fps"]] *= np.random.default_rng(2).normal(0, 3, (55, 4)) ** 5
    frame.loc[5, ["vmaf", "bitrate"]] = 1e30, -1e30
    frame.loc[6, frame.columns.drop("mos")] = np.nan
    return pd.concat([remove_cells(frame[:300], 0.25), frame[300:]])


@pytest.fixture
def export(tmp_path):
    """Return a function that exports a model, checks the file, and opens a session."""

    def export_model(model, **options):
        path = predict.export_onnx(model, tmp_path / "model.onnx", **options).path
        onnx.checker.check_model(path, full_check=True)
        session_options = onnxruntime.SessionOptions()
        session_options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(path, session_options)

    return export_model


def run_session(session, frame):
    """Feed each input with the column at its position, in the type that the graph declares."""
    dtypes = {"tensor(double)": float, "tensor(string)": object}
    feed = {
        declaration.name: frame.iloc[:, index].to_numpy(dtypes[declaration.type])
        for index, declaration in enumerate(session.get_inputs())
    }
    return np.column_stack(session.run(OUTPUTS, feed))


def assert_equals_score(session, model, frame, **options):
    expected = predict.score(model, frame, **options).rows[OUTPUTS]
    assert_allclose(run_session(session, frame[model.feature_names]), expected, rtol=0, atol=TOLERANCE)


def replace_features(model, **changes):
    """Replace fields of the features that `changes` names."""
    return replace(model, features=tuple(replace(f, **changes.get(f.name, {})) for f in model.features))


def replace_learner(model, frame, name, sub_scores=None):
    """Train the learner `name` once. It borrows the calibration of `model`, which saves a cross-validation."""
    X = read_feature_matrix(open_table(frame), model.features)
    data = TrainingData(X, frame["mos"].to_numpy(), np.arange(len(X)), model.features, model.scale, sub_scores)
    predictor = Predictor.fit(catalog.resolve_models([name])[0].learner, data, np.random.default_rng(0))
    weights = np.full(len(predictor.members), 1 / len(predictor.members))
    return replace(model, predictor=predictor, calibration=replace(model.calibration, weights=weights))


def build_threshold_rows(model, frame):
    """Build rows whose numbers lie on a threshold of the trees, or on one of the nearest doubles."""
    rng = np.random.default_rng(0)
    frame = frame.sample(2000, replace=True, random_state=0, ignore_index=True)
    for trees in (member for member in model.predictor.members if isinstance(member, Trees)):
        for index, column in enumerate(model.predictor.encoder.columns):
            if column.warp is not None and (trees.column == index).any():
                values = column.warp.inverse_transform(rng.choice(trees.threshold[trees.column == index], len(frame)))
                frame[model.feature_names[column.source]] = values + rng.integers(-2, 3, len(frame)) * np.spacing(
                    values
                )
    return frame


@pytest.mark.parametrize("name", catalog.MODEL_NAMES)
def test_every_learner_of_the_catalog_is_exported(export, model, sessions, new_rows, name):
    trained = model if name == model.name else replace_learner(model, sessions, name)
    assert_equals_score(export(trained), trained, pd.concat([new_rows, build_threshold_rows(trained, sessions)]))


@pytest.mark.parametrize("name", ["auto", "bayes-net"])
def test_monotone_features_and_sub_scores_are_exported(export, model, sessions, new_rows, name):
    sharpness = sessions[["mos"]].to_numpy() + sessions[["vmaf"]].to_numpy()
    sub_scores = SubScores(["sharpness"], [[model.feature_names.index("vmaf")]], sharpness)
    monotone_model = replace_features(model, bitrate={"monotone": 1}, vmaf={"monotone": 1})
    trained = replace_learner(monotone_model, sessions, name, sub_scores)
    assert_equals_score(export(trained), trained, new_rows)


@pytest.mark.parametrize("path", sorted(TESTS.glob("predict/stored/*.qoe")), ids=lambda path: path.stem)
def test_stored_files_are_exported(export, path):
    rows = pd.read_csv(path.with_name(f"{path.stem}_scored.csv"))
    stored = predict.load(path)
    X = read_feature_matrix(open_table(rows), stored.features)
    for feature, values in zip(stored.features, X.T, strict=True):
        rows[feature.name] = rows[feature.name] if feature.levels else values
    assert_allclose(run_session(export(path), rows[stored.feature_names]), rows[OUTPUTS], rtol=0, atol=TOLERANCE)


def test_any_number_of_rows_is_scored(export, model, new_rows):
    session = export(model)
    for row_count in (1, 2, 256, 257):
        assert_equals_score(session, model, new_rows[:row_count])
    assert run_session(session, new_rows[:0]).shape == (0, 3)


@pytest.mark.parametrize("level", [0.5, 0.9999])
def test_the_level_selects_the_interval(export, model, new_rows, level):
    assert_equals_score(export(model, level=level), model, new_rows, level=level)


def test_a_row_that_score_refuses_gets_nan(export, model, new_rows):
    session = export(model)
    rows = new_rows[model.feature_names][-4:].assign(bitrate=[-999, np.inf, 1e31, 800])
    assert np.isnan(run_session(session, rows)).all(axis=1).tolist() == [True, True, True, False]
    rows = rows.assign(bitrate=[-999, -5, 0, 800])
    assert np.isnan(run_session(session, rows)).all(axis=1).tolist() == [True, False, False, False]
    with pytest.raises(InputError, match="-999"):
        predict.score(model, rows)
    assert_equals_score(session, model, rows[1:])


def test_labels_match_in_the_spellings_that_score_accepts(export, model, new_rows):
    renamed = replace_features(
        model, device={"levels": ("Télé (4K)+", "12")}, codec={"levels": ("H.264", "Straße", "none")}
    )
    devices = ["TÉLÉ (4k)+", "Te\u0301le\u0301 (4K)+", " 12\xa0", "12.0", "12,00", "12.", "120", "12.5", "\uff11\uff12"]
    codecs = ["h.264", "H.264.", "hx264", "STRASSE", "straße\t", "None", "", "  ", "h.264.."]
    assert_equals_score(export(renamed), renamed, new_rows[-9:].assign(device=devices, codec=codecs))


def test_rare_levels_share_an_effect_and_differ_from_unknown_ones(export):
    rng = np.random.default_rng(0)
    cells = np.append(np.arange(260), rng.integers(20, size=140))
    frame = pd.DataFrame({"cell": [f"cell {cell}" for cell in cells], "load": rng.random(400)})
    frame["mos"] = 2 + (cells < 20) + frame["load"]
    trained = fit_model(frame, model="ridge")
    assert_equals_score(
        export(trained), trained, pd.concat([frame, frame[:3].assign(cell=["cell 999", None, "CELL 7"])])
    )


def test_a_missing_factor_of_a_balanced_design_does_not_depend_on_rounding(export):
    """Its imputed value and a threshold of the forest are both zero."""
    frame = pd.MultiIndex.from_product([[0.1, 0.7], [3, 4, 5], ["a", "b"], [1.1, 2.3, 3.5]], names=list("uvwx"))
    frame = frame.to_frame(index=False).eval("mos = 1 + u + v / 4 + x / 3")
    frame["mos"] += frame["w"] == "a"
    trained = replace_learner(fit_model(frame, model="constant"), frame, "random-forest")
    assert_equals_score(export(trained), trained, remove_cells(frame, 0.4))


def test_inputs_have_the_names_of_the_features(export, model, new_rows):
    names = ["low", "low_input", "débit vidéo (kb/s)", "_0", "prediction", "画質"]
    features = tuple(replace(feature, name=name) for feature, name in zip(model.features, names, strict=True))
    renamed = replace(model, features=features)
    session = export(renamed)
    expected_names = ["low_input_input", *names[1:4], "prediction_input", "画質"]
    assert [declaration.name for declaration in session.get_inputs()] == expected_names
    assert_equals_score(session, renamed, new_rows[model.feature_names].set_axis(names, axis=1))


def test_the_metadata_describe_the_model(export, model, sessions):
    metadata = export(model, level=0.8).get_modelmeta().custom_metadata_map
    assert (metadata["target"], json.loads(metadata["scale"]), float(metadata["level"])) == ("mos", [0, 100], 0.8)
    inputs = {record["feature"]: record for record in json.loads(metadata["inputs"])}
    assert (inputs["vmaf"]["low"], inputs["vmaf"]["high"]) == (sessions["vmaf"].min(), sessions["vmaf"].max())
    assert sorted(inputs["codec"]["categories"]) == ["h264", "hevc", "vp9"]


def test_the_file_holds_no_training_value_but_the_ends_of_a_range(tmp_path, model, sessions):
    content = predict.export_onnx(model, tmp_path / "model.onnx").path.read_bytes()
    values = np.sort(sessions["vmaf"].dropna())
    assert [value for value in values if value.tobytes() in content] == [values[0], values[-1]]


def test_the_command_writes_the_same_file_as_the_library(qoe, study_files):
    output = qoe("predict", "export", study_files.model, "command.onnx", "--json").json
    assert output["outputs"] == OUTPUTS
    assert [record["input"] for record in output["inputs"]] == output["features"]
    assert Path("command.onnx").read_bytes() == predict.export_onnx(study_files.model, "library.onnx").path.read_bytes()


@pytest.mark.parametrize("path", ["sem/stored/format1.qoe", "physio/stored/format1_trees.qoe"])
def test_another_kind_of_model_is_refused(qoe, path):
    assert "another kind of model" in qoe("predict", "export", TESTS / path, "model.onnx", status=2).err
    assert not list(Path().iterdir())


def test_a_file_of_another_type_is_not_overwritten(qoe, study_files, write_file):
    path = write_file("a,b\n")
    qoe("predict", "export", study_files.model, path, status=2)
    assert path.read_text() == "a,b\n"


def test_without_the_extra_the_error_names_the_install_command(model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(InputError, match=r"pip install .*\[onnx\]"):
        predict.export_onnx(model, tmp_path / "model.onnx")


def test_the_guide_scores_the_export_where_qoelab_cannot_be_imported(qoe, study_table):
    guide = (TESTS.parent / "docs/deploy.md").read_text(encoding="utf-8")
    code = next(block for block in re.findall(r"```python\n(.*?)```", guide, re.DOTALL) if "onnxruntime" in block)
    trained = fit_model(study_table[["codec", "height", "bitrate_kbps", "stall_s", "mos"]])
    predict.export_onnx(trained, "model.onnx")
    blocked_imports = "import sys; sys.modules.update(qoelab=None, onnx=None, pandas=None)"
    saved_values = "np.savez('values', outputs=[prediction, low, high], **{k: list(v) for k, v in rows.items()})"
    subprocess.run(
        [sys.executable, "-c", f"{blocked_imports}\n{code}\n{saved_values}"], check=True, capture_output=True
    )
    with np.load("values.npz") as values:
        rows = pd.DataFrame({name: values[name] for name in trained.feature_names})
        assert_allclose(values["outputs"].T, predict.score(trained, rows).rows[OUTPUTS], rtol=0, atol=TOLERANCE)


def test_a_name_with_a_number_matches_with_any_separator(export, model, new_rows):
    trained = replace_features(model, codec={"levels": ("h264", "VP-9", "av1")})
    frame = new_rows[trained.feature_names][-3:]
    expected = predict.score(trained, frame.assign(codec=["h264", "VP-9", "av1"])).rows
    respelled = frame.assign(codec=["H.264", "vp9", "AV 1"])
    assert predict.score(trained, respelled).rows.equals(expected)
    assert_equals_score(export(trained), trained, respelled)


def test_aliases_of_booleans_and_numbers_select_their_level(export, model, new_rows):
    trained = replace_features(model, device={"levels": ("True", "False")}, codec={"levels": ("0.50", "007", "4.1")})
    frame = new_rows[trained.feature_names][-3:]
    expected = predict.score(trained, frame.assign(device=["True", "False", "True"], codec=["0.50", "007", "4.1"])).rows
    aliases = frame.assign(device=["1", "no", "Yes"], codec=["0.5", "7.0", "4.099999904632568"])
    assert_allclose(run_session(export(trained), aliases), expected[OUTPUTS], rtol=0, atol=TOLERANCE)
