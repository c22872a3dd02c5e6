"""Field types that several settings schemas share."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from qoelab.core.identifiers import normalize_name


def _normalize_choice(value: object) -> object:
    return normalize_name(value) if isinstance(value, str) else value


#: Marks a field whose choices match in any letter case and with any separators, as in ``Drop-Tail`` or ``H.264``.
ANY_CASE = BeforeValidator(_normalize_choice)

Probability = Annotated[float, Field(ge=0, le=1)]
