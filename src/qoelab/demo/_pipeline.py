"""The demo's steps, each a public call on files that stay as templates."""

import glob
from pathlib import Path

import numpy as np
import pandas as pd

from qoelab import Report, Result, network, predict, ratings, scaling, sem, write_table
from qoelab.compilation._processes import compile_in_background
from qoelab.core.execution.progress import print_status
from qoelab.core.io.files import FilePath, create_directory, write_text
from qoelab.core.notes import define_note
from qoelab.core.result import Provenance
from qoelab.core.validation import check_seed
from qoelab.demo import _inputs, _viewers
from qoelab.study._shared import CREDIT

STUDY = "simulated_study.csv"
MODEL = "simulated_model.qoe"
REPORT = "simulated_report.html"
SUBJECTIVE_TEST = "simulated_test.toml"

#: The mean opinion score from which ITU-T G.107 calls users satisfied, and the random loss rate that is planned for.
_TARGET_MOS = 4.03
_PLANNED_LOSS_RATE = 0.01
_SETTINGS = ["network", "bitrate_kbps", "loss"]
_METRICS = ["psnr_y", "ssim_y"]
_CHAPTER_OVERVIEW = (
    "The chapters follow one clip over the network, then all of them; turn votes into mean opinion scores (MOS), "
    "choices into scales and a questionnaire into causes; fit a model and validate it; and plan. In that order:"
)


def run(
    folder: FilePath = "qoe-demo", *, clip: FilePath | None = None, seed: int = 0, jobs: int | None = None
) -> Report:
    """Send clips through two networks, have simulated viewers judge them, fit a model and plan a bitrate.

    Parameters
    ----------
    folder : path
        The directory for the model, for every step's input as a template, and for a subjective test of received clips.
    clip : path, optional
        Your own video, of which the first 48 frames are used. By default six clips are generated from photographs.
    seed : int, default 0
        The seed of the networks and the viewers.
    jobs : int, optional
        The number of workers; by default one for each core.

    Returns
    -------
    Report
        A chapter for each step.

    Examples
    --------
    >>> from qoelab import demo
    >>> len(demo.run("qoe-demo", clip="examples/clips/simulated.mp4").parts)
    8
    """
    check_seed(seed)
    size = _inputs.choose_clip_size(clip)
    directory = create_directory(folder)
    with compile_in_background(["ratings", "scaling", "sem", "predict"], jobs):
        clips = _inputs.write_clips(directory) if clip is None else [Path(clip)]

        print_status("Sending the clips through BestEffort and DiffServ.")
        delivery, sweep = _send_clips(directory, clips, size, seed, jobs)
        print_status("Simulated viewers rate and compare them, and fill in a questionnaire.")
        scores, scale, direction = _analyze_opinions(directory, sweep.runs, seed, jobs)
        print_status("Fitting a model, validating it, and planning.")
        group = "content" if len(clips) > 1 else "condition"  # a single clip cannot be held out
        modeling_results = _fit_and_plan(directory, sweep.runs, scores, group, seed, jobs)

    source = "Six clips, panned across two photographs," if clip is None else f"Your clip, {Path(clip).name},"
    disclaimer = (
        f"{source} went through a simulated network {len(sweep.runs)} times. The viewers are simulated too: a formula "
        "made their answers from the measured quality, and no person took part. This shows what qoelab does with a "
        "real study, and says nothing of what people would think."
    )
    inputs = () if clip is None else (Path(clip),)
    return Report(
        "From clips to a plan: a simulated study",
        [delivery, sweep, scores, scale, direction, *modeling_results],
        [disclaimer, _CHAPTER_OVERVIEW],
        notes=(note_photograph_credit(),) if clip is None else (),
        origin=Provenance.from_call("demo.run", str(folder), inputs, clip=clip, seed=seed),
    )


@define_note("demo.photograph_credit")
def note_photograph_credit() -> str:
    return CREDIT


def _send_clips(
    directory: Path, clips: list[Path], size: tuple[int, int], seed: int, jobs: int | None
) -> tuple[network.Delivery, network.Sweep]:
    """Send the first clip once for a detailed chapter, sweep all clips, and leave a subjective test of a few runs."""
    scenarios = _inputs.write_scenarios(directory)
    sweep_path = directory / "simulated_sweep.toml"
    _inputs.write_sweep(sweep_path, clips, scenarios, size, seed)
    sweep = network.sweep(sweep_path, jobs=jobs)
    delivery = network.send(
        clips[0],
        scenarios[0],
        bitrate_kbps=400,
        gop=_inputs.GOP_LENGTH,
        size=_inputs.format_size(size),
        frames=_inputs.FRAME_COUNT,
        seed=seed,
        jobs=jobs,
    )
    test_grid = {
        "clips": [glob.escape(str(clip)) for clip in clips[::3]],
        "bitrate_kbps": [100, 800],
        "gop": _inputs.GOP_LENGTH,
        "networks": [str(scenario) for scenario in scenarios],
        "seeds": [seed],
        "metrics": ["psnr"],
        "size": _inputs.format_size(size),
        "frames": _inputs.FRAME_COUNT,
    }
    received_directory = directory / "simulated_received"
    test_runs = network.sweep(test_grid, received=received_directory, jobs=jobs).runs
    stimuli = test_runs[["stimulus", "content", "condition", "network", "bitrate_kbps"]].copy()
    stimuli["file"] = [f"{received_directory.name}/{Path(file).name}" for file in test_runs["file"]]
    stimulus_table = directory / "simulated_received.csv"
    write_table(stimuli, stimulus_table)
    _inputs.write_subjective_test(directory / SUBJECTIVE_TEST, stimulus_table, size)
    return delivery, sweep


def _analyze_opinions(
    directory: Path, runs: pd.DataFrame, seed: int, jobs: int | None
) -> tuple[ratings.Scores, scaling.Conjoint, Result]:
    rng = np.random.default_rng(seed)
    votes_path = directory / "simulated_votes.csv"
    write_table(_viewers.simulate_votes(runs, rng), votes_path)
    choices_path = directory / "simulated_choices.csv"
    write_table(_viewers.simulate_choices(runs[runs["network"] == "diffserv"], rng), choices_path)
    answers_path = directory / "simulated_answers.csv"
    write_table(_viewers.simulate_answers(runs, rng), answers_path)
    model_path = directory / "simulated_questionnaire.lav"
    write_text(model_path, _viewers.QUESTIONNAIRE_MODEL)
    return (
        ratings.scores(votes_path),
        scaling.conjoint(choices_path, seed=seed, jobs=jobs),
        sem.direction(answers_path, model=model_path, acts_on="Sharpness,Smoothness", seed=seed, jobs=jobs),
    )


def _fit_and_plan(
    directory: Path, runs: pd.DataFrame, scores: ratings.Scores, group: str, seed: int, jobs: int | None
) -> list[Result]:
    table = runs[["stimulus", "content", "condition", *_SETTINGS, *_METRICS]].copy()
    table["mos"] = runs["stimulus"].map(scores.stimuli.set_index("stimulus")["score"])
    write_table(table, directory / STUDY)
    fit = predict.fit(directory / STUDY, target="mos", features=_SETTINGS, group=group, seed=seed, jobs=jobs)
    fit.save(directory / MODEL)
    table["held_out_model"] = fit.predictions["prediction"]
    validation = predict.validate(table, target="mos", scores=["held_out_model", *_METRICS], group=group, seed=seed)
    plan = predict.plan(
        fit, reach=_TARGET_MOS, minimize="bitrate_kbps", vary=["network"], fix={"loss": _PLANNED_LOSS_RATE}, jobs=jobs
    )
    return [fit, validation, plan]
