"""The export formats of the tools that collect ratings."""

from qoelab.core.tables.formats.surveys import SURVEY_FORMATS
from qoelab.ratings._readers.formats.mturk import MTURK_BATCH, MTURK_TOOLKIT_BATCH
from qoelab.ratings._readers.formats.mushra_columns import MUSHRA_CONDITION_COLUMNS
from qoelab.ratings._readers.formats.study import STUDY_EXPORT
from qoelab.ratings._readers.formats.sureal import SUREAL_DATASET
from qoelab.ratings._readers.formats.webmushra import WEBMUSHRA_LIKERT, WEBMUSHRA_MUSHRA

#: The first format that matches is applied, so the more specific ones come first.
VOTE_FORMATS = (
    SUREAL_DATASET,
    MTURK_TOOLKIT_BATCH,
    MTURK_BATCH,
    WEBMUSHRA_MUSHRA,
    WEBMUSHRA_LIKERT,
    STUDY_EXPORT,
    *SURVEY_FORMATS,
    MUSHRA_CONDITION_COLUMNS,
)
