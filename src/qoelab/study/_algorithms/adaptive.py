"""Connects the adaptive samplers of `qoelab.scaling` to the stimuli of a study."""

from collections.abc import Sequence

import numpy as np

from qoelab.scaling._shared import AdaptiveSampler
from qoelab.study._algorithms.design import StudyDesign
from qoelab.study._algorithms.schedule import COMPARISON_KINDS


class AdaptiveSelector:
    """Chooses the stimuli of adaptive trials. Pairs have a scale for each content; MLDS and MLCM pool the contents."""

    def __init__(self, design: StudyDesign, rng: np.random.Generator) -> None:
        self._design = design
        self._rng = rng
        self._groups = design.group_by_content("test")
        self._ranks = {index: rank for group in self._groups.values() for rank, index in enumerate(group)}
        self._samplers: dict[str, AdaptiveSampler] = {}
        sampler = None
        for content, group in self._groups.items():
            if sampler is None or design.method == "pairs":
                sampler = AdaptiveSampler(COMPARISON_KINDS[design.method], design.count_levels(group), rng)
            self._samplers[content] = sampler

    def choose_stimuli(self, content: str) -> tuple[int, ...]:
        """Choose a comparison of `content`, in random orientation, and mark it as pending."""
        stimuli = tuple(self._groups[content][rank] for rank in self._samplers[content].choose_comparison())
        return stimuli[::-1] if self._rng.random() < 0.5 else stimuli

    def add_pending_stimuli(self, stimuli: Sequence[int]) -> None:
        """Mark a comparison that was chosen before a restart as pending."""
        self._get_sampler(stimuli).add_pending_comparison(self._get_ranks(stimuli))

    def cancel_stimuli(self, stimuli: Sequence[int]) -> None:
        """Release the pending comparison of an abandoned session."""
        self._get_sampler(stimuli).cancel_comparison(self._get_ranks(stimuli))

    def record_response(self, stimuli: Sequence[int], response: int, weight: int = 1) -> None:
        """Record that the alternative at position `response` was chosen. A `weight` of -1 retracts that."""
        self._get_sampler(stimuli).record_response(self._get_ranks(stimuli), response == 1, weight)

    def _get_sampler(self, stimuli: Sequence[int]) -> AdaptiveSampler:
        return self._samplers[self._design.stimuli[stimuli[0]].content]

    def _get_ranks(self, stimuli: Sequence[int]) -> list[int]:
        return [self._ranks[index] for index in stimuli]
