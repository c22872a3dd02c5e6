"""The conclusions, tables and figures of each result. Importing a module registers its reports."""

from qoelab.playback._report import comparison as comparison
from qoelab.playback._report import features as features
from qoelab.playback._report import scores as scores
from qoelab.playback._report import simulation as simulation
