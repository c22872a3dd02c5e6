"""The options of the study functions and the schema of the study file."""

from typing import Literal

Method = Literal["acr", "acr-hr", "dcr", "ccr", "mushra", "pairs", "mlds", "mlcm", "questionnaire"]

METHODS: tuple[Method, ...] = ("acr", "acr-hr", "dcr", "ccr", "mushra", "pairs", "mlds", "mlcm", "questionnaire")
#: The methods whose response is one point of a category scale.
CATEGORY_METHODS: tuple[Method, ...] = ("acr", "acr-hr", "dcr", "ccr")
#: The methods whose response is a choice between two alternatives.
CHOICE_METHODS: tuple[Method, ...] = ("pairs", "mlds", "mlcm")
#: The methods that need a reference for each content.
REFERENCE_METHODS: tuple[Method, ...] = ("acr-hr", "dcr", "ccr", "mushra")

STUDY_FILE_NAME = "study.toml"
DEFAULT_METHOD: Method = "acr"
DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000
