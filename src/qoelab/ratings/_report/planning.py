"""The reports of `Playlists`, `SampleSize` and `Simulation`."""

from qoelab.core.content import Content, TableSpec
from qoelab.core.formatting import format_count, format_number, format_percent
from qoelab.core.result import register_report
from qoelab.ratings._algorithms.sample_size import PREFERENCE_SHARE
from qoelab.ratings._results import Playlists, SampleSize, Simulation


@register_report(Playlists)
def build_playlists_content(result: Playlists) -> Content:
    """Build the report of `result`."""
    playlist_count = format_count(result.playlists["subject"].max(), "playlist")
    length = format_count(result.playlists["position"].max(), "presentation")
    use_range = " to ".join(f"{count:,}" for count in dict.fromkeys(result.uses))
    return Content(
        title="Playlists",
        conclusion=[
            f"{playlist_count} of {length}, in which each stimulus goes to {use_range} of the subjects and no content "
            "comes twice in a row."
        ],
        tables=[TableSpec("playlists", "Playlists", result.playlists)],
    )


@register_report(SampleSize)
def build_sample_size_content(result: SampleSize) -> Content:
    """Build the report of `result`."""
    design = result.design
    levels = " x ".join(map(str, design.level_counts))
    effect = "an interaction" if len(design.level_counts) > 1 else "a difference"
    votes = format_count(design.trial_count, "vote")
    if design.is_between_subjects:
        task = f"{result.subjects // design.cell_count:,} in each of {levels} conditions, with {votes} each"
    else:
        task = f"each with {votes} in each of {levels} conditions"
    return Content(
        title="Sample size",
        conclusion=[
            f"{result.subjects:,} subjects, {task}, detect {effect} of {format_number(result.difference)} "
            f"{format_percent(result.power)} of the time.",
            f"This assumes that the votes on a stimulus have an SD of {format_number(design.vote_sd)}, and that "
            f"{format_percent(design.correlation)} of their variance is the subjects' bias. It holds for the contents "
            "of the study; a claim about other contents also needs many of those.",
        ],
        tables=[TableSpec("sizes", "Subjects by difference", result.sizes, decimal_places={"power": 2})],
        method=[
            "The power of the F test at the 5 % level, with all other levels midway between the two that differ. Of "
            f"the variance within subjects, {format_percent(PREFERENCE_SHARE)} is taken as a preference for a "
            "condition, which more votes do not average out."
        ],
        data={
            "subjects": result.subjects,
            "difference": result.difference,
            "power": result.power,
            "sd": design.vote_sd,
        },
    )


@register_report(Simulation)
def build_simulation_content(simulation: Simulation) -> Content:
    """Build the report of `simulation`."""
    return Content(
        title="A simulated rating study",
        conclusion=[
            f"{len(simulation.votes):,} simulated votes on {len(simulation.stimuli):,} stimuli. No person gave them."
        ],
        tables=[
            TableSpec("votes", "Simulated votes", simulation.votes, in_terminal=False),
            TableSpec("stimuli", "True qualities", simulation.stimuli, in_terminal=False),
            TableSpec("subjects", "True subjects", simulation.subjects, in_terminal=False),
        ],
    )
