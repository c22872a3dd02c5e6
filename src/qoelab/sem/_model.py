"""A fitted questionnaire model, and its file."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from qoelab.core.arrays import BoolArray
from qoelab.core.io.archive import check_stored_value, load_archive, register_stored_class, save_archive
from qoelab.core.io.files import FilePath
from qoelab.sem._algorithms.imputation import GroupModel
from qoelab.sem._algorithms.study import Covariate, Item


@register_stored_class("sem")
@dataclass(frozen=True, eq=False)
class Model:
    """The part of a fit that `predict` needs. It contains no answers and no subject's effects."""

    items: tuple[Item, ...]
    constructs: tuple[str, ...]
    covariates: tuple[Covariate, ...]
    condition: str | None
    group: str | None
    groups: tuple[GroupModel, ...] = field(repr=False)
    inputs: tuple[Path, ...] = field(default=(), repr=False, metadata={"stored": False})

    def __post_init__(self) -> None:
        check_stored_value(all(isinstance(item, Item) for item in self.items), "items")
        check_stored_value(all(isinstance(name, str) for name in self.constructs), "constructs")
        check_stored_value(all(isinstance(covariate, Covariate) for covariate in self.covariates), "covariates")
        check_stored_value(all(isinstance(column, str | None) for column in (self.condition, self.group)), "columns")
        check_stored_value(self.groups and all(isinstance(group, GroupModel) for group in self.groups), "groups")
        for group in self.groups:
            group.check_consistency(self.items, len(self.constructs), len(self.covariates))

    @property
    def loading_mask(self) -> BoolArray:
        """Which items load on which constructs."""
        return self.groups[0].loadings[0, :, : len(self.constructs)].astype(bool)

    def save(self, path: FilePath) -> None:
        """Write the model to `path`, for `load` and `predict`."""
        save_archive(self, path, self.inputs)


def load(path: FilePath) -> Model:
    """Read a model file. Nothing in it is executed.

    Parameters
    ----------
    path : path
        A file that `Fit.save` wrote.

    Returns
    -------
    Model

    Examples
    --------
    >>> from qoelab import sem
    >>> result = sem.fit("examples/simulated_answers.csv", model="Video =~ z1 + z2 + z3", chains=1, draws=50)
    >>> result.save("video.qoe")
    >>> sem.load("video.qoe").constructs
    ('Video',)
    """
    return replace(load_archive(path, Model), inputs=(Path(path).absolute(),))
