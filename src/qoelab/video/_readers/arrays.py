"""Validation of NumPy arrays as planes and pictures."""

import numpy as np

from qoelab.core.arrays import NumericArray
from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.core.validation import check_integer_range, check_type
from qoelab.video._algorithms.frame_metrics import MIN_FRAME_SIDES
from qoelab.video._algorithms.picture import Picture
from qoelab.video._options import MAX_FRAME_SIDE

#: One plane or a stack of planes, or a tuple of Y, Cb and Cr arrays.
type FrameArrays = NumericArray | tuple[NumericArray, ...]

#: Filters overshoot, so floating-point samples may leave the nominal range by this fraction of it.
_OVERSHOOT = 0.5
_CHROMA_SUBSAMPLINGS = ((2, 2), (1, 2), (1, 1))


def read_plane_stacks(frames: FrameArrays, bits: int | None, parameter: str) -> tuple[list[NumericArray], int]:
    """Return the Y stack, or the Y, Cb and Cr stacks, each of shape (frames, rows, columns), and the bit depth."""
    planes = list(frames) if isinstance(frames, tuple) else [frames]
    for plane in planes:
        _check_plane(plane, parameter)
    stacks = [plane if plane.ndim == 3 else plane[None] for plane in planes]
    if len(stacks) != 1:
        _check_chroma_shapes(stacks, parameter)
    return stacks, _resolve_bit_depth(stacks, bits, parameter)


def read_pictures(metric: str, bits: int | None, **clips: FrameArrays) -> list[list[Picture]]:
    """Convert each of `clips`, which are keyed by parameter name, to pictures of one shape and sample type."""
    stacks_by_clip = []
    for parameter, frames in clips.items():
        stacks, bit_depth = read_plane_stacks(frames, bits, parameter)
        stacks_by_clip.append(stacks)
    shapes = [[stack.shape for stack in stacks] for stacks in stacks_by_clip]
    if shapes[0] != shapes[-1]:
        raise InputError(f"The shapes differ: {shapes[0]} and {shapes[-1]}. `compare` scales and pairs frames.")
    _, height, width = shapes[0][0]
    if min(height, width) < MIN_FRAME_SIDES[metric]:
        raise InputError(
            f"{metric} needs frames of at least {MIN_FRAME_SIDES[metric]} pixels a side, not {width} x {height}. "
            "For RGB arrays, use `compare`."
        )
    dtype = _select_kernel_dtype([stack for stacks in stacks_by_clip for stack in stacks])
    return [
        [
            Picture.from_planes([plane.astype(dtype, copy=False) for plane in planes], bit_depth)
            for planes in zip(*stacks, strict=True)
        ]
        for stacks in stacks_by_clip
    ]


def _select_kernel_dtype(stacks: list[NumericArray]) -> type[np.uint8 | np.uint16 | np.float32]:
    """Return one of the three sample types for which the kernels are compiled."""
    for dtype in (np.uint8, np.uint16):
        if all(stack.dtype == dtype for stack in stacks):
            return dtype
    return np.float32


def _check_plane(plane: NumericArray, parameter: str) -> None:
    check_type(plane, np.ndarray, parameter, "a NumPy array, or a tuple of Y, Cb and Cr arrays")
    has_valid_shape = plane.ndim in (2, 3) and plane.size > 0 and max(plane.shape[-2:]) <= MAX_FRAME_SIDE
    if not has_valid_shape or plane.dtype.kind not in "uif":
        raise InputError(
            t"{Option(parameter)} must be a numeric array of rows and columns, or a stack of such frames, with sides "
            t"up to {MAX_FRAME_SIDE:,}; not {plane.dtype} of shape {plane.shape}. For RGB arrays, use `compare`."
        )


def _check_chroma_shapes(stacks: list[NumericArray], parameter: str) -> None:
    shapes = [stack.shape for stack in stacks]
    if len(shapes) == 3:
        frame_count, height, width = shapes[0]
        for vertical, horizontal in _CHROMA_SUBSAMPLINGS:
            if shapes[1] == shapes[2] == (frame_count, -(-height // vertical), -(-width // horizontal)):
                return
    raise InputError(t"{Option(parameter)} must be Y, Cb and Cr in 4:2:0, 4:2:2 or 4:4:4, not of shapes {shapes}.")


def _resolve_bit_depth(stacks: list[NumericArray], bits: int | None, parameter: str) -> int:
    if bits in (None, 8) and all(stack.dtype == np.uint8 for stack in stacks):
        return 8
    if bits is None:
        raise InputError(
            t"The peak value of {parameter} cannot be inferred from its type {stacks[0].dtype}. Set {Option('bits')} "
            t"to 8 for values up to 255, or to 10 for 1023. Multiply values from 0 to 1 by 255 first."
        )
    check_integer_range(bits, "bits", 8, 16)
    low = np.min([stack.min() for stack in stacks])
    high = np.max([stack.max() for stack in stacks])
    upper_overshoot = _OVERSHOOT if stacks[0].dtype.kind == "f" else 0
    if not -_OVERSHOOT * 2**bits <= low <= high < (1 + upper_overshoot) * 2**bits:
        raise InputError(
            t"{parameter} has values from {low} to {high}, which {bits} bits cannot represent. "
            t"Correct {Option('bits')}."
        )
    return bits
