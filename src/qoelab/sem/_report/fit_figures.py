"""The figures of a `Fit`."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.content import Plot
from qoelab.core.formatting import wrap_label
from qoelab.core.render.charts import plot_density, plot_intervals, plot_trace
from qoelab.sem._algorithms.draws import find_varying_quantities
from qoelab.sem._algorithms.estimates import Quantities, extract_loadings, extract_paths
from qoelab.sem._plots import Edge, plot_path_diagram
from qoelab.sem._report.common import MAX_SERIES_COUNT, create_condition_chart
from qoelab.sem._results import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_FACETS_PER_PANEL = 6
_MAX_FACET_COUNT = 24
_MAX_ITEM_NAME_LENGTH = 18
_FIGURE_WIDTH_INCHES = 5.2

type _ChainPlotter = Callable[[Axes, FloatArray, int, str], Axes]


def build_fit_plots(fit: Fit) -> list[Plot]:
    """Build each group's diagram, loadings and expected answers, followed by the plots of the chains."""
    plots = []
    facets: list[Plot] = []
    for number, group in enumerate(fit.posteriors, 1):
        figures = _GroupFigures(fit, group, number)
        plots += [figures.build_diagram(), figures.build_loading_plot(), *figures.build_condition_plots()]
        facets += figures.build_chain_facets("trace", "Traces", plot_trace, "The chains should overlap like noise.")
        facets += figures.build_chain_facets("density", "Densities", plot_density, "One line per chain.")
    return plots + facets[:_MAX_FACET_COUNT]


class _GroupFigures:
    """The figures of one group, or of all rows if `group` is empty."""

    def __init__(self, fit: Fit, group: str, number: int) -> None:
        self.fit = fit
        self.group = group
        self.structure = fit.data.structure
        self.posterior = fit.posteriors[group]
        self.key_suffix = f"_{number}" if group else ""
        self.title_suffix = f" for {fit.data.group} = {group}" if group else ""

    def build_diagram(self) -> Plot:
        structure = self.structure
        item_labels: dict[str, list[str]] = {construct: [] for construct in structure.constructs}
        for construct, item, loading in self._select_rows(self.fit.loadings)[["construct", "item", "std"]].to_numpy():
            item_labels[construct].append(f"{wrap_label(item, _MAX_ITEM_NAME_LENGTH)}  {loading:z.2f}")
        for mediator in structure.mediators:
            if not item_labels[mediator]:
                del item_labels[mediator]  # it is drawn as an observed variable
        edges = []
        for cause, effect, path in self._select_rows(self.fit.paths)[["from", "to", "std"]].to_numpy():
            edges.append(Edge(cause, effect, f"{path:z.2f}", "path", path))
        for first, second, value in self._select_rows(self.fit.residual_correlations)[["a", "b", "std"]].to_numpy():
            if second in structure.constructs:
                edges.append(Edge(first, second, f"{value:z.2f}", "correlation"))
        names = [*structure.constructs, *structure.covariates]
        height_inches = 4.6 if structure.latent_count < 5 else 6
        return Plot(
            f"diagram{self.key_suffix}",
            f"Path diagram{self.title_suffix}",
            partial(plot_path_diagram, names=names, edges=edges, item_labels=item_labels),
            "Arrows are paths, wider if stronger. Dashed lines are correlations, and the small numbers are loadings.",
            (_FIGURE_WIDTH_INCHES, height_inches),
        )

    def build_loading_plot(self) -> Plot:
        loadings = self._select_rows(self.fit.loadings)
        labels = (loadings["construct"] + ": " + loadings["item"]).tolist()
        height_inches = max(3, 0.9 + 0.19 * len(labels))
        return Plot(
            f"loadings{self.key_suffix}",
            f"Loadings{self.title_suffix}",
            partial(plot_intervals, labels=labels, table=loadings, name="std", axis_label="standardised loading"),
            "With 95 % credible intervals.",
            (_FIGURE_WIDTH_INCHES, height_inches),
        )

    def build_condition_plots(self) -> Iterator[Plot]:
        if len(self.posterior.draws.study.conditions) < 2:
            return
        qoe = self._select_rows(self.fit.qoe)
        for index, construct in enumerate(self.structure.constructs):
            items = np.array(self.structure.items)[self.structure.loading_mask[:, index]][:MAX_SERIES_COUNT]
            if items.size:
                yield Plot(
                    f"qoe{self.key_suffix}_{index + 1}",
                    f"{construct} by condition{self.title_suffix}",
                    create_condition_chart(qoe[qoe["item"].isin(items)], "item", "qoe", "expected answer"),
                    "Each item's expected answer, with 95 % credible intervals.",
                )

    def build_chain_facets(self, key: str, title: str, plotter: _ChainPlotter, caption: str) -> Iterator[Plot]:
        """Yield a facet for each of the first paths or, if the model has none, loadings."""
        name = "paths" if len(self.fit.paths) else "loadings"
        indices = np.flatnonzero(find_varying_quantities(self._chain_quantities.draws))
        for index in indices[:_MAX_FACETS_PER_PANEL].tolist():
            draw = partial(self._plot_chains, plotter=plotter, index=index)
            yield Plot.create_facet(key + self.key_suffix, index + 1, name, title + self.title_suffix, draw, caption)

    @cached_property
    def _chain_quantities(self) -> Quantities:
        draws = self.posterior.draws
        return extract_paths(draws) if len(self.fit.paths) else extract_loadings(draws)

    def _plot_chains(self, ax: Axes, plotter: _ChainPlotter, index: int) -> Axes:
        quantities = self._chain_quantities
        return plotter(ax, quantities.draws[:, index], self.posterior.chain_count, quantities.labels[index])

    def _select_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[table["group"] == self.group] if self.group else table
