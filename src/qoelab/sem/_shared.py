"""The internal names that the command and other areas use."""

from qoelab.core.tables.formats.surveys import QUESTIONNAIRE_FORMATS
from qoelab.sem._readers.names import resolve_model_names
from qoelab.sem._readers.syntax import is_model_text, read_model

__all__ = ["QUESTIONNAIRE_FORMATS", "is_model_text", "read_model", "resolve_model_names"]
