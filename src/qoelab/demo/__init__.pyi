from ._pipeline import MODEL as MODEL
from ._pipeline import REPORT as REPORT
from ._pipeline import STUDY as STUDY
from ._pipeline import SUBJECTIVE_TEST as SUBJECTIVE_TEST
from ._pipeline import run as run
