"""Handling of the arguments that several public functions share."""

from collections.abc import Sequence
from pathlib import Path

from qoelab.core.identifiers import parse_name_list
from qoelab.core.result import Provenance
from qoelab.core.tables.roles import is_role_disabled
from qoelab.core.validation import resolve_choice
from qoelab.sem._options import AnswerOptions, Names, SamplerOptions


def resolve_targets(acts_on: Names, constructs: Sequence[str]) -> frozenset[int]:
    """Convert `acts_on`, which lists constructs or is ``"none"``, to indices into `constructs`."""
    names = [] if is_role_disabled(acts_on) else parse_name_list(acts_on)
    return frozenset(constructs.index(resolve_choice(name, constructs, "construct")) for name in names)


def get_target_names(targets: frozenset[int], constructs: Sequence[str]) -> list[str]:
    """Return the names of `targets`, in the order of `constructs`."""
    return [constructs[index] for index in sorted(targets)]


def record_provenance(
    function: str,
    source: str,
    input_paths: tuple[Path, ...],
    arguments: dict[str, object],
    answer_options: AnswerOptions,
    sampler_options: SamplerOptions,
) -> Provenance:
    """Record a call that fits a model. `jobs` is omitted, since the result does not depend on it."""
    keywords = arguments | vars(answer_options) | vars(sampler_options) | {"jobs": None}
    return Provenance.from_call(f"sem.{function}", source, input_paths, **keywords)
