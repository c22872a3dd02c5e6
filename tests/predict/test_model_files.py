"""Saving and loading of models."""

import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qoelab import InputError, predict
from qoelab.core.io import archive

STORED = Path(__file__).parent / "stored"


def rewrite_archive(source, destination, change):
    with zipfile.ZipFile(source) as file:
        members = {name: file.read(name) for name in file.namelist()}
    document = json.loads(members["model.json"])
    change(document, members)
    with zipfile.ZipFile(destination, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            file.writestr(name, content)
    return destination


def change_tree_array(field, transform):
    def change(document, members):
        name = document["model"]["predictor"]["members"][0][field]["array"]
        buffer = io.BytesIO()
        np.save(buffer, transform(np.load(io.BytesIO(members[name]))))
        members[name] = buffer.getvalue()

    return change


def test_a_new_process_gives_the_same_numbers_without_scikit_learn(study_files, study_fit, study_table):
    script = (
        "import sys; sys.modules['sklearn'] = None; import qoelab;print(qoelab.predict.score(*sys.argv[1:]).to_json())"
    )
    process = subprocess.run(
        [sys.executable, "-c", script, study_files.model, study_files.table], capture_output=True, check=True
    )
    columns = ["prediction", "low", "high"]
    assert_array_equal(
        pd.DataFrame(json.loads(process.stdout)["rows"])[columns], predict.score(study_fit, study_table).rows[columns]
    )


def test_a_file_of_format_1_opens_whole():
    """The file and its numbers date from the release of the format. The tolerance allows for other processors."""
    model = predict.load(STORED / "format1.qoe")
    rows = pd.read_csv(STORED / "format1_scored.csv")
    columns = ["prediction", "low", "high"]
    assert_allclose(predict.score(model, rows).rows[columns], rows[columns], atol=1e-6)
    assert (model.target, model.rows, model.scale) == ("mos", 60, (1, 5))
    assert predict.plan(model, reach=2.5, minimize="bitrate_kbps").feasible


def test_a_file_of_format_2_opens_with_its_units():
    model = predict.load(STORED / "format2.qoe")
    rows = pd.read_csv(STORED / "format2_scored.csv")
    columns = ["prediction", "low", "high"]
    scores = predict.score(model, rows)
    assert_allclose(scores.rows[columns], rows[columns], atol=1e-6)
    assert scores.to_dict()["units"] == {"bitrate": "kbps", "stall": "s"}
    with pytest.raises(InputError, match="trained on kbps"):
        predict.score(model, rows.assign(bitrate="3 Mbps"))


def test_a_new_file_states_the_current_format(study_files):
    with zipfile.ZipFile(study_files.model) as file:
        assert json.loads(file.read("model.json"))["version"] == 2


@pytest.mark.parametrize("model", ["bayes-net", "lm", "random-nn", "lm-plain", "bayes-net-linear"])
def test_each_network_is_saved_scored_and_planned(model, study_table, tmp_path):
    frame = study_table.assign(repeated=study_table["bitrate_kbps"])[
        :64
    ]  # a repeated column, and more weights than rows
    fit = predict.fit(frame, target="mos", model=model, features="bitrate_kbps,repeated,codec,stall_s,height")
    fit.save(tmp_path / "m.qoe")
    assert_allclose(predict.score(tmp_path / "m.qoe", frame).rows["prediction"], fit.model.predict(frame))
    assert "feasible" in predict.plan(tmp_path / "m.qoe", reach=3, minimize="bitrate_kbps").to_dict()
    assert model == "lm-plain" or not fit.cv.is_useless


def test_saving_twice_gives_the_same_bytes_and_no_group_names(study_files, tmp_path):
    predict.load(study_files.model).save(tmp_path / "again.qoe")
    assert (tmp_path / "again.qoe").read_bytes() == study_files.model.read_bytes()
    with zipfile.ZipFile(study_files.model) as file:
        assert not any(b"clip0" in file.read(name) for name in file.namelist())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda document, _: document.update(version=3), "format 3.*Upgrade qoelab"),
        (lambda document, _: document["model"].update(type="os.system"), "cannot be read as a qoelab model"),
        (lambda document, _: document["model"]["features"].pop(), "inconsistent model"),
        (lambda _, members: members.pop("0.npy"), "cannot be read as a qoelab model"),
        (change_tree_array("children", lambda array: array + np.uint32(10**6)), "inconsistent trees"),
        (change_tree_array("column", lambda array: array + np.uint32(50)), "inconsistent trees"),
        (change_tree_array("value", lambda array: array * np.nan), "inconsistent trees"),
        (change_tree_array("value", lambda array: array.astype(object)), "allow_pickle=False"),
    ],
)
def test_damaged_files_are_refused(study_files, tmp_path, change, message):
    with pytest.raises(InputError, match=f"bad.qoe.*{message}"):
        predict.load(rewrite_archive(study_files.model, tmp_path / "bad.qoe", change))


def test_truncated_foreign_and_oversized_files_are_refused(study_files, write_file, monkeypatch):
    for path in (write_file(study_files.model.read_bytes()[:5000], "cut.qoe"), study_files.table):
        with pytest.raises(InputError, match="cannot be read as a qoelab model"):
            predict.load(path)
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="more than a model file may"):
        predict.load(study_files.model)
