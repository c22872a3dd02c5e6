"""The models by name, and their hyperparameter grids."""

import itertools
import math
from dataclasses import dataclass, replace

from qoelab.core.io.archive import check_stored_value, register_stored_class
from qoelab.core.validation import check_extra_installed, check_integer_range, resolve_choice

NETWORK_KINDS = ("bilstm", "transformer", "convlstm")
BATCH_SIZE = 32

#: The length of `Hyperparameters.units`.
_UNIT_COUNTS_BY_KIND = {"linear": 0, "trees": 1, "bilstm": 2, "transformer": 1, "convlstm": 1}
_MAX_UNITS = 1024

# By default a network is trained for about this many updates, within the limits on the epochs.
_DEFAULT_UPDATE_COUNT = 450
_MIN_DEFAULT_EPOCHS = 10
_MAX_DEFAULT_EPOCHS = 50
_MAX_EPOCHS = 10_000

# The grid of the BiLSTM is the smallest that contains the five settings that the paper selected.
_GRID_UNITS: dict[str, list[tuple[int, ...]]] = {
    "bilstm": [(16, 32, 64, 128)] * 2,
    "transformer": [(16, 32, 64)],
    "convlstm": [(8, 16, 32)],
}
_GRID_DROPOUTS = (0.2, 0.4, 0.7)
_GRID_BILSTM_PENALTIES = (0.2, 0.4, 0.6)
_GRID_NETWORK_PENALTIES = (1e-4, 1e-2, 0.2)
_GRID_LINEAR_PENALTIES = (1000.0, 100.0, 10.0, 1.0, 0.1, 0.01)
_GRID_LEAF_SIZES = (1, 2, 5, 10)


@register_stored_class("physio-settings")
@dataclass(frozen=True)
class Hyperparameters:
    """The kind of a model, its size and its regularization."""

    kind: str
    units: tuple[int, ...] = ()  #: the width of each layer of a network, or the minimum leaf size of trees
    dropout: float = 0.0
    l2: float = 1.0  #: the factor of a network's squared input weights, or 1 / C of the linear model
    epochs: int = 0  #: 0 derives it from the number of trials

    def __post_init__(self) -> None:
        check_stored_value(len(self.units) == _UNIT_COUNTS_BY_KIND[self.kind], "settings")
        check_stored_value(all(0 < unit_count <= _MAX_UNITS for unit_count in self.units), "settings")

    @property
    def is_network(self) -> bool:
        """Whether the model is a neural network."""
        return self.kind in NETWORK_KINDS

    def count_epochs(self, trial_count: int) -> int:
        """Count the epochs of a network that is trained on `trial_count` trials."""
        if self.epochs:
            return self.epochs
        batch_count = math.ceil(trial_count / BATCH_SIZE)
        return min(max(math.ceil(_DEFAULT_UPDATE_COUNT / batch_count), _MIN_DEFAULT_EPOCHS), _MAX_DEFAULT_EPOCHS)

    def build_grid(self) -> list[Hyperparameters]:
        """Build the candidates of a hyperparameter search."""
        if self.kind == "linear":
            return [replace(self, l2=l2) for l2 in _GRID_LINEAR_PENALTIES]
        if self.kind == "trees":
            return [replace(self, units=(leaf_size,)) for leaf_size in _GRID_LEAF_SIZES]
        penalties = _GRID_BILSTM_PENALTIES if self.kind == "bilstm" else _GRID_NETWORK_PENALTIES
        combinations = itertools.product(itertools.product(*_GRID_UNITS[self.kind]), _GRID_DROPOUTS, penalties)
        return [replace(self, units=units, dropout=dropout, l2=l2) for units, dropout, l2 in combinations]


#: The settings that Bègue, Labiod and Mellouk (2023) selected for each of their five ratings.
PAPER_MODELS = {
    "bilstm-vc": Hyperparameters("bilstm", (16, 128), dropout=0.7, l2=0.2, epochs=100),
    "bilstm-vq": Hyperparameters("bilstm", (128, 16), dropout=0.2, l2=0.6, epochs=100),
    "bilstm-ac": Hyperparameters("bilstm", (64, 128), dropout=0.7, l2=0.4, epochs=100),
    "bilstm-il": Hyperparameters("bilstm", (32, 64), dropout=0.4, l2=0.6, epochs=100),
    "bilstm-sa": Hyperparameters("bilstm", (64, 128), dropout=0.2, l2=0.2, epochs=100),
}
MODELS = {
    "linear": Hyperparameters("linear"),
    "trees": Hyperparameters("trees", (2,)),
    "bilstm": Hyperparameters("bilstm", (32, 32), dropout=0.3, l2=1e-4),
    "transformer": Hyperparameters("transformer", (64,), dropout=0.3, l2=1e-4),
    "convlstm": Hyperparameters("convlstm", (16,), dropout=0.3, l2=1e-4),
    **PAPER_MODELS,
}
_MODEL_ALIASES = {"logistic": "linear", "extra-trees": "trees"}


def resolve_model_name(name: str, epochs: int | None) -> tuple[str, Hyperparameters]:
    """Return the canonical name of a model and its hyperparameters, with `epochs` if it is a network."""
    name = resolve_choice(_MODEL_ALIASES.get(name, name), MODELS, "model")
    hyperparameters = MODELS[name]
    if hyperparameters.is_network:
        check_extra_installed("physio", "torch", f"The model {name}")
        if epochs is not None:
            check_integer_range(epochs, "epochs", 1, _MAX_EPOCHS)
            hyperparameters = replace(hyperparameters, epochs=epochs)
    return name, hyperparameters
