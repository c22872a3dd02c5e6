"""Resolution of the names in a model text to its constructs and to the columns of a table."""

from dataclasses import replace

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_name
from qoelab.core.tables.table import Table
from qoelab.sem._algorithms.parameter_table import ParameterTable


def resolve_model_names(model: ParameterTable, table: Table | None) -> ParameterTable:
    """Respell each name in `model` as the model spells that construct, or as `table` spells that column.

    Without a `table`, every name that is not a construct is accepted as a column.
    """
    resolver = _NameResolver(model, table)
    parameters = []
    for parameter in model.parameters:
        try:
            lhs = resolver.resolve_name(parameter.lhs)
            factors = tuple(map(resolver.resolve_name, parameter.factors))
            rhs = ":".join(factors) if factors else parameter.rhs and resolver.resolve_name(parameter.rhs)
        except InputError as error:
            message = f"{error} The constructs are {format_list(sorted(resolver.constructs_by_key.values()))}."
            raise model.create_error(parameter.line_number, message) from None
        parameters.append(replace(parameter, lhs=lhs, rhs=rhs, factors=factors))
    return replace(model, parameters=tuple(parameters))


class _NameResolver:
    """Prefers an exact match, as lavaan requires, to one that ignores letter case and word separators."""

    def __init__(self, model: ParameterTable, table: Table | None) -> None:
        self.table = table
        self.constructs = set(model.constructs)
        self.constructs_by_key = {normalize_name(name): name for name in reversed(model.constructs)}
        self.indicators = set(model.indicators)
        self.columns = set() if table is None else set(table.columns)

    def resolve_name(self, name: str) -> str:
        if name in self.constructs:
            return name
        construct = self.constructs_by_key.get(normalize_name(name))
        if construct is not None and not self._is_column(name):
            return construct
        if self.table is None:
            return name
        column = self.table.resolve_column(name)
        # In "Trust =~ trust + ...", the column must stay distinct from the construct even if it is headed "Trust".
        return name if column == construct else column

    def _is_column(self, name: str) -> bool:
        if name in self.indicators:
            return self.table is None or self.table.find_column(name) is not None
        return name in self.columns
