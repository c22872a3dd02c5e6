"""The exports of the survey and experiment tools that several areas read."""

from qoelab.core.tables.formats.google_forms import GOOGLE_FORMS
from qoelab.core.tables.formats.jspsych import define_jspsych_formats
from qoelab.core.tables.formats.limesurvey import LIMESURVEY
from qoelab.core.tables.formats.qualtrics import QUALTRICS

#: For an analysis of ratings: a jsPsych file that also has a questionnaire yields its rating trials.
SURVEY_FORMATS = (QUALTRICS, LIMESURVEY, *define_jspsych_formats(prefer_surveys=False), GOOGLE_FORMS)

#: For an analysis of questionnaires: such a file yields its survey pages.
QUESTIONNAIRE_FORMATS = (QUALTRICS, LIMESURVEY, *define_jspsych_formats(prefer_surveys=True), GOOGLE_FORMS)
