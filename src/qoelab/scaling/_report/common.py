"""The content that the reports of all three designs share."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice

from qoelab.core.content import Content, Headline, Plot, TableSpec
from qoelab.core.formatting import (
    format_count,
    format_list,
    format_number,
    format_p_value,
    format_percent,
    format_row_list,
)
from qoelab.core.messages import Message, Option
from qoelab.core.stats.inference import ALPHA
from qoelab.scaling._algorithms.curves import CurveFit
from qoelab.scaling._plots import plot_residual_envelope, plot_run_counts
from qoelab.scaling._report import citations
from qoelab.scaling._results import Pairs, Scaling

MAX_FACET_COUNT = 24


def extend_content(result: Scaling, design_content: Content, label_headings: Mapping[str, str]) -> Content:
    """Add the scale table before the content of one design, and the shared findings after it."""
    trial_count = int(result.fits["trials"].sum())
    parameter_count = int(result.fits["parameters"].sum())
    residual_df = trial_count - parameter_count
    observers = format_count(result.observer_count, "observer") if result.observer_count > 1 else ""
    uses_bias_reduction = result.scale["bias_reduced"].any() or len(result.observers) > 0
    return Content(
        title=design_content.title,
        conclusion=[*design_content.conclusion, *_describe_fit(result)],
        headlines=[
            *design_content.headlines,
            Headline("Trials", f"{trial_count:,}", observers),
            Headline("Deviance", f"{result.deviance:.2f}", f"{residual_df:,} df; AIC {result.aic:.2f}"),
        ],
        tables=[_build_scale_table(result, label_headings), *design_content.tables, *_build_fit_tables(result)],
        plots=[*design_content.plots, *_build_residual_plots(result)],
        method=[*design_content.method, *_describe_method(result)],
        citations=[*design_content.citations, *([citations.FIRTH] if uses_bias_reduction else [])],
        data={
            **design_content.data,
            "link": result.options.link,
            "estimator": result.options.estimator,
            "deviance": result.deviance,
            "log_likelihood": result.log_likelihood,
            "aic": result.aic,
            "separated": result.separated,
            "trials": trial_count,
            "parameters": parameter_count,
            "df": residual_df,
            "curve_fit": result.curve_fit and result.curve_fit.test,
        },
    )


def _build_scale_table(result: Scaling, label_headings: Mapping[str, str]) -> TableSpec:
    headings = {**label_headings, "value": "value", "se": "SE", "ci_low": "95 % low", "ci_high": "95 % high"}
    headings |= {"curve": "curve", "jod": "JOD", "jod_low": "JOD low", "jod_high": "JOD high"}
    if result.scale["bias_reduced"].any():
        headings["bias_reduced"] = "bias-reduced"
    headings |= {"standard": "0 to 1", "bootstrap_sd": "bootstrap SD"}
    return TableSpec("scale", "Scale", result.scale, headings=headings)


def _build_fit_tables(result: Scaling) -> Iterator[TableSpec]:
    if result.curve_fit:
        yield TableSpec("curve", "Parametric scale", result.curve_fit.parameters)
    yield TableSpec("fits", "Fit", result.fits, in_terminal=False)
    if len(result.observers):
        yield TableSpec("observers", "Each observer's scale", result.observers, "Bias-reduced.", in_terminal=False)
    if len(result.dominating):
        caption = "Each is so improbable that 19 of 20 experiments of this size would have no such response."
        yield TableSpec("dominating", "Responses that dominate the fit", result.dominating, caption, in_terminal=False)


def _build_residual_plots(result: Scaling) -> Iterator[Plot]:
    caption = "Sorted deviance residuals and their sign changes, compared with simulations of the fitted scale."
    for number, (name, diagnostics) in enumerate(islice(result.diagnostics.items(), MAX_FACET_COUNT), start=1):
        for key_prefix, plot_function in (("residuals", plot_residual_envelope), ("runs", plot_run_counts)):
            draw = partial(plot_function, diagnostics=diagnostics, title=name)
            yield Plot.create_facet(key_prefix, number, name, "Residuals", draw, caption)


def _describe_fit(result: Scaling) -> Iterator[str]:
    if result.separated and not result.is_averaged:
        yield _describe_separation(result)
    if len(result.dominating):
        yield _describe_influential_responses(result)
    if result.options.lapse == "fit":
        lapse_rates = sorted({format_number(rate, 2) for rate in result.fits["lapse"]})
        yield f"The lapse rate is {format_list(lapse_rates)}."
    if result.options.position_bias:
        yield _describe_position_bias(result)
    if result.diagnostics:
        yield _describe_runs_test(result)
    if result.curve_fit and result.curve_fit.test["df"]:
        yield _describe_curve_test(result.curve_fit, result.aic)


def _describe_separation(result: Scaling) -> str:
    fits = result.fits
    scope = f" for {format_list(fits['content'][fits['separated']])}" if len(fits) > 1 else ""
    condition = "once lapses are allowed, " if result.options.lapse else ""
    remedy = "bias-reduced" if result.scale["bias_reduced"].any() else "bounded by the prior"
    return (
        f"The responses are separated{scope}: {condition}some comparison always went one way, so the data set no upper "
        f"limit on it. The values are {remedy}; read the large ones as 'at least about this'."
    )


def _describe_influential_responses(result: Scaling) -> str:
    effect = ""
    if "without_dominating" in result.scale:
        values = result.scale["value"]
        largest_shift = (result.scale["without_dominating"] - values).abs().max()
        effect = f"; without them a value moves by {format_number(largest_shift, 2)}"
    responses = format_count(len(result.dominating), "response")
    return Message(
        t"{responses} ({format_row_list(result.dominating['row'])}) went against a very clear difference{effect}. If "
        t"they are lapses, {Option('lapse', 'fit')} allows for them."
    )


def _describe_position_bias(result: Scaling) -> str:
    fits = result.fits
    is_significant = (fits["position_bias_low"] > 0) | (fits["position_bias_high"] < 0)
    if len(fits) > 1:
        return f"A position is preferred in {is_significant.sum()} of the {len(fits)} scales."
    fit = fits.iloc[0]
    verdict = "a real preference" if is_significant.any() else "which may be chance"
    return (
        f"The bias towards the first position is {fit['position_bias']:.2f} ({fit['position_bias_low']:.2f} to "
        f"{fit['position_bias_high']:.2f}), {verdict}."
    )


def _describe_runs_test(result: Scaling) -> str:
    fits = result.fits
    has_pattern = fits["runs_p"] * len(fits) < ALPHA  # Bonferroni's correction
    verdict = "follow a pattern that the model misses" if has_pattern.any() else "show no pattern"
    if len(fits) > 1:
        detail = format_list(fits["content"][has_pattern]) or "by the runs test"
    else:
        detail = f"{fits['runs'][0]:.0f} sign changes, against {fits['runs_expected'][0]:.0f} in simulation"
    return f"The residuals {verdict} ({detail})."


def _describe_curve_test(curve_fit: CurveFit, free_scale_aic: float) -> str:
    test = curve_fit.test
    verdict = "worse than" if test["p"] < ALPHA else "as well as"
    aic_comparison = f"; AIC {test['aic']:.2f} against {free_scale_aic:.2f}" if "aic" in test else ""
    return f"The parametric scale fits {verdict} the free one ({format_p_value(test['p'])}{aic_comparison})."


def _describe_method(result: Scaling) -> Iterator[str]:
    has_several_observers = result.observer_count > 1
    uses_posterior = result.options.estimator == "posterior"
    if uses_posterior:
        yield (
            "The posterior mean of a probit model, by expectation propagation. It allows for lapses, and remains valid "
            "when trials are sampled adaptively."
        )
    elif isinstance(result, Pairs) and result.prior == "pwcmp":
        yield "The posterior mode of a probit model with pwcmp's distance prior. The deviance ignores the prior."
    else:
        yield f"A binomial model with the {result.options.link} link, fitted by maximum likelihood."
    lower_bound = "No interval is narrower than the trials alone allow."
    if not has_several_observers:
        yield f"Standard errors come from the {'posterior' if uses_posterior else 'expected information'}."
    elif result.is_averaged:
        yield f"The scale is the mean of the observers' bias-reduced scales, with t intervals. {lower_bound}"
    else:
        yield f"All trials are fitted together, with t intervals from a covariance clustered by observer. {lower_bound}"
    if replicate_count := result.options.bootstrap:
        separated_fraction = result.fits["separated_replicates"].sum() / (replicate_count * len(result.fits))
        procedure = "resampled observers" if has_several_observers else "simulated the fitted scale"
        yield (
            f"The bootstrap {procedure} {replicate_count:,} times. {format_percent(separated_fraction)} of the "
            "replicates were separated and got bias-reduced values."
        )
