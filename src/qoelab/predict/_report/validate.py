"""The report of a validation of metrics."""

from functools import partial

import pandas as pd

from qoelab.core.content import Content, Headline, Plot, TableSpec
from qoelab.core.formatting import format_count, format_list, format_number
from qoelab.core.result import register_report
from qoelab.core.tables.scales import format_scale
from qoelab.predict._algorithms.features import format_target
from qoelab.predict._plots.evaluation import plot_mapping, plot_rmse_ranking
from qoelab.predict._report import citations
from qoelab.predict._results import Validation

_MAPPING_DESCRIPTIONS = {
    "cubic": "mapped to the rating scale by a monotonic cubic",
    "logistic": "mapped to the rating scale by a logistic curve",
    "linear": "mapped to the rating scale by a straight line",
    "none": "used as it is, with no mapping",
}


@register_report(Validation)
def build_validation_content(validation: Validation) -> Content:
    """Build the report of `validation`."""
    data = validation._data
    ranking = validation.scores.sort_values("rmse", kind="stable")
    best = ranking.iloc[0]
    # Only a model, which comes last, can have another mapping than the first score.
    first_curve, *other_curves = validation.curves.values()
    has_unmapped_model = any(curve.kind != first_curve.kind for curve in other_curves)
    exception = ", but the model is used as it is" if has_unmapped_model else ""
    baseline_rmse = float(data.y.std(ddof=1))
    return Content(
        title=f"How well each score predicts {format_target(validation.target)}",
        conclusion=[*_format_conclusion(validation, ranking, baseline_rmse), _format_variables(validation)],
        headlines=[
            Headline("Lowest error", best["name"], f"of {format_count(len(ranking), 'score')} on {len(data.y):,} rows"),
            Headline(
                "Its typical error (RMSE)",
                format_number(best["rmse"]),
                f"the mean baseline has {format_number(baseline_rmse)}",
            ),
            Headline("Its correlation", f"{best['pcc']:.2f}", f"by rank {best['srocc']:.2f}"),
        ],
        tables=_build_tables(validation),
        plots=_build_plots(validation, ranking),
        method=[
            f"Each score is {_MAPPING_DESCRIPTIONS[first_curve.kind]}{exception}. PCC is the linear correlation after "
            "that, and SROCC the rank correlation before it. The RMSE divides by the number of rows minus the "
            "mapping's parameters. RMSE* counts only the part of each error beyond the rating's "
            "own 95 % confidence interval, and the outlier ratio is the fraction of rows with such a part. The "
            "intervals are those of P.1401.",
            "The tests of P.1401 treat two scores as independent, although they share their stimuli, and treat the "
            "versions of one clip as independent too. The verdicts come instead from a paired bootstrap over "
            f"{validation.group or 'rows'} of the mapped scores' errors, with Student's t and Holm's correction "
            "at the 5 % level.",
        ],
        citations=[citations.P1401, citations.HOLM],
        data={
            "target": validation.target,
            "scale": data.scale,
            "units": dict(data.units),
            "n": len(data.y),
            "mapping": first_curve.kind,
            "group": validation.group,
            "best": best["name"],
            "curves": {
                name: {
                    "mapping": curve.kind,
                    "low": curve.low,
                    "high": curve.high,
                    "parameters": curve.parameters.tolist(),
                }
                for name, curve in validation.curves.items()
            },
        },
    )


def _format_conclusion(validation: Validation, ranking: pd.DataFrame, baseline_rmse: float) -> list[str]:
    best = ranking.iloc[0]
    name, *other_names = ranking["name"]
    target = format_target(validation.target)
    errors = (
        f"a typical error of {format_number(best['rmse'])}, against {format_number(baseline_rmse)} for always "
        "predicting the mean"
    )
    if best["rmse"] >= baseline_rmse:
        return [f"No score predicts {target} better than a constant: {name} has {errors}."]
    if not other_names:
        return [f"{name} predicts {target} with {errors}. Their correlation is {best['pcc']:.2f}."]
    significant_pairs = validation.verdicts[validation.verdicts["better"] == name]
    worse_names = {*significant_pairs["a"], *significant_pairs["b"]}
    verdicts = []
    if names := [other for other in other_names if other in worse_names]:
        verdicts.append(f"It is clearly better than {format_list(names)}.")
    if names := [other for other in other_names if other not in worse_names]:
        verdicts.append(f"Its lead over {format_list(names)} could be chance.")
    return [f"Of {len(ranking)} scores, {name} comes closest to {target}, with {errors}.", " ".join(verdicts)]


def _format_variables(validation: Validation) -> str:
    data = validation._data
    text = f"Target: {validation.target}, on the scale {format_scale(data.scale)}."
    if data.units:
        text += f" Units: {format_list(f'{name} in {unit}' for name, unit in data.units.items())}."
    return text


def _build_tables(validation: Validation) -> list[TableSpec]:
    labels = {"pcc": "PCC", "rmse": "RMSE"}
    if validation.scores["rmse_star"].notna().all():
        labels |= {"rmse_star": "RMSE*", "outlier_ratio": "outlier ratio"}
    limit_headings = {f"{key}_{end}": f"{label} {end}" for key, label in labels.items() for end in ("low", "high")}
    test_headings = {f"{key.removesuffix('_ratio')}_p_holm": f"p, {label}" for key, label in labels.items()}
    pair_headings = {"a": "a", "b": "b"}
    difference_headings = {"difference": "RMSE of a minus b", "ci_low": "low", "ci_high": "high", "p": "p"}
    return [
        TableSpec(
            "scores",
            "Scores",
            validation.scores,
            "PCC and SROCC are the linear and the rank correlation. Lower is better for the errors and outliers.",
            {"name": "score", "pcc": "PCC", "srocc": "SROCC", **labels, "direction": "direction"},
        ),
        TableSpec(
            "verdicts",
            "Which is better",
            validation.verdicts,
            f"A paired bootstrap over {validation.group or 'rows'}. An empty last cell means that it could be chance.",
            {**pair_headings, **difference_headings, "better": "better"},
        ),
        TableSpec(
            "intervals",
            "95 % confidence intervals",
            validation.scores,
            headings={"name": "score", **limit_headings},
            in_terminal=False,
            in_json=False,
        ),
        TableSpec(
            "tests",
            "The tests of P.1401",
            validation.tests,
            "With Holm's correction. They assume independence, so the verdicts above take precedence.",
            {**pair_headings, **test_headings},
            in_terminal=False,
        ),
    ]


def _build_plots(validation: Validation, ranking: pd.DataFrame) -> list[Plot]:
    data = validation._data
    target = format_target(validation.target)
    plots = [
        Plot(
            "ranking",
            "Error of each score",
            partial(plot_rmse_ranking, table=ranking, name_column="name"),
            "Lines are the 95 % confidence intervals of P.1401.",
            (5.2, 1.1 + 0.3 * len(ranking)),
        )
    ]
    caption = "A dot for each row, and the mapping. The closer the dots lie to it, the better the score."
    if data.contents is not None:
        caption += " Colors and markers distinguish the contents."
    for number, name in enumerate(ranking["name"], start=1):
        curve = validation.curves[name]
        draw = partial(
            plot_mapping, x=data.scores[name], y=data.y, curve=curve, name=name, target=target, contents=data.contents
        )
        plots.append(Plot.create_facet("mapping", number, name, f"Each score against {target}", draw, caption))
    return plots
