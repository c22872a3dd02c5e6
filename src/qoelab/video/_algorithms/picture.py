"""The planes of one frame, in the form that the kernels take."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import NumericArray


@dataclass(frozen=True, eq=False, slots=True)
class Picture:
    """A Y plane alone, or Y, Cb and Cr planes. Each is contiguous, and retains the decoder's padding past its width."""

    planes: tuple[NumericArray, ...]
    widths: tuple[int, ...]
    bits: int

    @classmethod
    def from_planes(cls, planes: Sequence[NumericArray], bits: int, widths: Sequence[int] | None = None) -> Picture:
        """Wrap `planes` in read-only views, so that each kernel is compiled for one kind of array."""
        views = tuple(np.ascontiguousarray(plane).view() for plane in planes)
        for view in views:
            view.flags.writeable = False
        return cls(views, tuple(widths or [plane.shape[1] for plane in planes]), bits)

    @property
    def luma(self) -> NumericArray:
        """The Y plane, with its padding."""
        return self.planes[0]

    @property
    def width(self) -> int:
        """The width of the Y plane, without its padding."""
        return self.widths[0]

    @property
    def height(self) -> int:
        """The height of the Y plane."""
        return len(self.planes[0])

    @property
    def peak(self) -> int:
        """The largest code value."""
        return (1 << self.bits) - 1

    @property
    def eight_bit_scale(self) -> float:
        """The factor that converts code values to 8 bits, for which both VQMs, SI and TI are defined."""
        return 2.0 ** (8 - self.bits)

    def trim_planes(self) -> list[NumericArray]:
        """Return views of the planes without their padding."""
        return [plane[:, :width] for plane, width in zip(self.planes, self.widths, strict=True)]


#: A reference picture and the distorted picture that is compared with it.
type PicturePair = tuple[Picture, Picture]
