"""The statements about linked labs."""

import pandas as pd

from qoelab.core.formatting import format_count, format_list

LINK_METHOD = (
    "Each lab is scored by itself. Its scores are an offset plus a gain times those of the base lab, fitted on the "
    "common stimuli with error on both sides, as in Deming's regression. Except for the plain MOS, the gain is its "
    "posterior mean under a spike-and-slab prior at 1. A DMOS is divided by the gain of the MOS. The intervals "
    "include the error of that link."
)
_LIMITATIONS = {
    "poor": "A line does not link {labs} to the others, which rank or space the common stimuli differently, so do not "
    "compare scores across these tests.",
    "offset": "The common stimuli of {labs} are too few or too alike to give a gain, so only an offset is removed.",
    "none": "No common stimuli link {labs} to the base, so those scores stay on their own scale.",
}


def describe_labs(labs: pd.DataFrame) -> str:
    """State the scale that the scores are on, and each lab that a line does not link to it."""
    linked_count = int((labs["link"] != "none").sum())
    sentences = [f"The scores of {format_count(linked_count, 'lab')} are on the scale of {labs['lab'].iloc[0]}."]
    for kind, template in _LIMITATIONS.items():
        names = labs["lab"][labs["link"] == kind]
        if len(names):
            sentences.append(template.format(labs=format_list(names)))
    return " ".join(sentences)
