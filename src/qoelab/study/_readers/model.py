"""Locates and checks the structural equation model of a study file."""

import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.io.files import FilePath
from qoelab.core.tables.read import open_table
from qoelab.study._algorithms.design import StudyDesign
from qoelab.study._readers.study_file import StudyFile


def resolve_model(study_file: StudyFile) -> FilePath | None:
    """Return the study's `model` as lavaan syntax, or as a path relative to the study file; None if it has none."""
    model = study_file.config.model
    if model is None:
        return None
    from qoelab.sem._shared import is_model_text

    return model if is_model_text(model) else study_file.path.parent / model


def check_model(study_file: StudyFile, design: StudyDesign) -> None:
    """Raise `InputError` if the study's `model` cannot be parsed, or names a column that the export will not have."""
    model = resolve_model(study_file)
    if model is None:
        return
    from qoelab.sem._shared import read_model, resolve_model_names

    columns = ["subject", *(question.name for question in design.questions)]
    if design.stimuli and any(question.when == "trial" for question in design.questions):
        columns += ["trial", "stimulus", "content", "condition", *design.stimuli[0].attributes]
    try:
        resolve_model_names(read_model(model), open_table(pd.DataFrame([dict.fromkeys(columns, 1)])))
    except InputError as error:
        raise InputError(t"{study_file.path}: {error.message}") from None
