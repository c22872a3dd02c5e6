import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import qoelab

CLIP = Path(__file__).parents[2] / "examples/clips/simulated.mp4"
QOE_COMMAND = [sys.executable, "-m", "qoelab"]


def test_fit_writes_every_output_and_keeps_the_contract(qoe, study_files, study_fit):
    output = qoe(
        "predict",
        "fit",
        study_files.table,
        "--target",
        "MOS",
        "--save",
        "m.qoe",
        "--report",
        "r.html",
        "--out",
        "o.xlsx",
        "--json",
    )
    assert output.json["cv"].keys() >= {"rmse", "mae", "pcc", "srocc", "coverage"}
    assert output.json["cv"]["rmse"] == study_fit.cv.rmse
    assert qoelab.predict.load("m.qoe").cv == study_fit.cv
    assert len(qoelab.read_table("o.xlsx")) == 192
    assert "qoe predict fit " in Path("r.html").read_text()


def test_fit_lists_its_features_and_joins(qoe, study_table):
    study_table.drop(columns="vmaf").to_csv("ratings.csv", index=False)
    study_table[["stimulus", "vmaf"]][1:].to_csv("metrics.csv", index=False, sep=";", decimal=",")
    options = "--join", "metrics.csv", "--on", "stimulus", "--monotone", "vmaf=up,stall_s=down", "--scale", "1:5"
    output = qoe("predict", "fit", "ratings.csv", "--target", "mos", *options)
    assert "vmaf" in output.out.split("Features used")[1].split("Columns not used")[0]
    assert "row 2 ('simulated_clip01_1')" in output.err


def test_score_compare_validate_and_plan_keep_the_contract(qoe, study_files):
    rows = qoe(
        "predict", "score", study_files.model, study_files.table, "--json", "--out", "s.csv", "--report", "s.html"
    ).json["rows"]
    assert rows[0].keys() >= {"prediction", "low", "high", "extrapolated"}
    assert pd.read_csv("s.csv")["prediction"].tolist() == pytest.approx([row["prediction"] for row in rows])
    models = qoe("predict", "compare", study_files.table, "--target", "mos", "--models", "ridge", "--json").json[
        "models"
    ]
    assert models[0].keys() >= {"model", "rmse", "pcc", "srocc"}
    scores = qoe("validate", "s.csv", "--target", "mos", "--scores", "prediction,vmaf", "--ci", "ci", "--json").json[
        "scores"
    ]
    assert scores[0].keys() >= {"name", "pcc", "srocc", "rmse", "rmse_star", "outlier_ratio"}
    options = "--fix", "stall_s=0", "--vary", "height=720,1080", "--vary", "codec", "--bands", "good=4,fair=3"
    plan = qoe("plan", study_files.model, "--reach", 4, "--minimize", "bitrate_kbps", *options, "--json").json
    assert plan["feasible"] is True
    assert plan["best"].keys() >= {"bitrate_kbps", "height", "codec", "stall_s", "prediction", "probability"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict fit absent.csv --target mos", "absent.csv: there is no such file"),
        ("predict fit TABLE", "--target"),
        ("predict fit TABLE --target mos --colour red", "--colour"),
        ("predict fit TABLE --target moss --json", "Did you mean 'mos'"),
        ("predict fit TABLE --target mos --seed x", "--seed"),
        ("predict fit TABLE --target mos --scale 5", "--scale 1:5"),
        ("predict fit TABLE --target mos --save m.qoe --out TABLE", "also an input"),
        ("predict fit TABLE --target mos --save m.qoe --out o.doc", "must name a table format"),
        ("predict fit TABLE --target mos --save m.qoe --report r.pdf", "ends in .html"),
        ("predict fit TABLE --target mos --save o.csv --out o.csv", "two outputs"),
        ("predict fit TABLE --target mos --save no/m.qoe", "does not exist"),
        ("predict fit TABLE --target mos --save m.qoe --figures TABLE", "cannot be an output directory"),
        ("predict score TABLE MODEL", "is a model file, where a table is expected"),
        ("plan MODEL --reach 4 --minimize height --fix codec", "NAME=VALUE"),
    ],
)
def test_invalid_usage_gives_one_line_and_writes_nothing(qoe, study_files, arguments, message):
    output = qoe(
        *({"TABLE": study_files.table, "MODEL": study_files.model}.get(word, word) for word in arguments.split()),
        status=2,
    )
    assert message in output.err
    assert (output.out, output.err.count("\n"), list(Path().iterdir())) == ("", 1, [])


def test_table_is_read_from_standard_input(study_files):
    arguments = ["validate", "-", "--target", "mos", "--scores", "vmaf", "--json"]
    output = subprocess.run(
        QOE_COMMAND + arguments, input=study_files.table.read_bytes(), capture_output=True, check=True
    )
    assert json.loads(output.stdout)["n"] == 192


@pytest.mark.parametrize(
    ("arguments", "unused_modules"),
    [
        ("--help", "numpy pandas scipy numba sklearn matplotlib pyarrow"),
        ("predict fit --help", "numpy pandas scipy numba sklearn matplotlib pyarrow"),
        ("validate TABLE --target mos", "numba sklearn matplotlib jinja2 pyreadstat xlsxwriter"),
        ("predict score MODEL TABLE", "sklearn matplotlib jinja2 scipy.optimize"),
        ("video CLIP CLIP --metrics psnr", "numba scipy joblib matplotlib"),
        ("predict fit TABLE --target mos", "sklearn matplotlib jinja2 scipy.stats"),
    ],
)
def test_a_command_imports_only_what_it_uses(study_files, arguments, unused_modules):
    words = [
        str({"TABLE": study_files.table, "MODEL": study_files.model, "CLIP": CLIP}.get(word, word))
        for word in arguments.split()
    ]
    script = "import sys, qoelab.cli; assert qoelab.cli.run(sys.argv[1:]) == 0; print(*sys.modules, file=sys.stderr)"
    output = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True, check=True)
    assert not set(output.stderr.split()) & set(unused_modules.split())


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_first_run_reports_compilation_and_ctrl_c_exits_cleanly(study_files, tmp_path):
    arguments = ["predict", "fit", study_files.table, "--target", "mos", "--jobs", "2", "--save", tmp_path / "m.qoe"]
    with subprocess.Popen(
        QOE_COMMAND + arguments,
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    ) as process:
        assert "Compiling" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("Interrupted.\n", 130)
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]


def test_the_sem_commands_keep_the_contract(qoe):
    Path("m.lav").write_text("A =~ a1 + a2 + a3\nB =~ b1 + b2 + b3\nB ~ A\n")
    qoe("sem", "simulate", "--model", "m.lav", "--out", "a.csv")
    common_arguments = (
        "a.csv",
        "--model",
        "m.lav",
        "--subject",
        "subject",
        "--condition",
        "condition",
        "--chains",
        2,
        "--draws",
        200,
    )
    fit = qoe("sem", "fit", *common_arguments, "--save", "s.qoe", "--json").json
    assert fit["loadings"][0].keys() >= {"construct", "item", "std", "ci_low", "ci_high", "ess", "rhat"}
    assert fit["paths"][0].keys() >= {"from", "to", "std", "ci_low", "ci_high", "ess", "rhat"}
    assert all(isinstance(fit[key], float) for key in ("dic", "waic", "ppp"))
    edge = qoe("sem", "direction", *common_arguments, "--acts-on", "A", "--json").json["edges"][0]
    assert (edge["a"], edge["b"], edge["verdict"], edge["probability"] > 0.9) == ("A", "B", "a->b", True)
    assert qoe("sem", "compare", *common_arguments, "--json").json["equivalent"] == [["m", "CFA"]]
    assert len(qoe("sem", "predict", "s.qoe", "a.csv", "--hide", "B", "--json").json["cells"]) == 630
    assert "another kind of model" in qoe("predict", "score", "s.qoe", "a.csv", status=2).err
