"""A SIMD vector type for kernels, with the exponential and the logarithm that Numba does not vectorize.

A vector may be wider than the processor's registers. LLVM then splits it into independent instructions, which hides
their latency. Loads and stores check no bounds. Importing this module imports Numba.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from qoelab.core.execution.jit import inline_kernel

#: A value of a `_VectorType` in a kernel. Numba has no type annotations.
type Vector = Any

_MANTISSA_BIT_COUNT = 52
#: Adding this to a double rounds it to an integer, and leaves that integer in the low bits.
_ROUNDING_OFFSET = 1.5 * 2**_MANTISSA_BIT_COUNT
_ROUNDING_OFFSET_BITS = int(np.float64(_ROUNDING_OFFSET).view(np.int64))
_SQRT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))
_LOG_2 = math.log(2)
#: Of 2 ** x from -0.5 to 0.5, highest power first. The relative error is below 2e-12.
_EXP2_COEFFICIENTS = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp2, 8, (-0.5, 0.5)).convert(kind=np.polynomial.Polynomial).coef[::-1]
)
#: Of the series of log((1 + t) / (1 - t)) / t in t ** 2, which converges to a double for |t| < 0.172.
_LOG_COEFFICIENTS = tuple(2 / power for power in range(19, 0, -2))


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype = dtype
        self.width = width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.width))


def _define_intrinsic(function: Callable[..., Any]) -> Any:
    """Make `function`, which maps argument types to a signature and a code generator, callable from a kernel."""
    return extending.intrinsic(prefer_literal=True)(function)


def _find_vector_type(*operand_types: Any) -> _VectorType | None:
    return next((operand_type for operand_type in operand_types if isinstance(operand_type, _VectorType)), None)


def _broadcast_scalars(
    context: Any, builder: Any, vector_type: Any, operand_types: Sequence[Any], operands: Sequence[Any]
) -> list[Any]:
    """Convert the scalars among `operands` to `vector_type`."""
    zero = ir.Constant(context.get_value_type(vector_type), None)
    first_lane = ir.Constant(ir.VectorType(cgutils.int32_t, vector_type.width), None)
    vectors = []
    for operand_type, operand in zip(operand_types, operands, strict=True):
        if operand_type != vector_type:
            element = context.cast(builder, operand, operand_type, vector_type.dtype)
            operand = builder.shuffle_vector(
                builder.insert_element(zero, element, cgutils.int32_t(0)), zero, first_lane
            )
        vectors.append(operand)
    return vectors


def _define_operator(function: Callable[..., Any], float_instruction: str, integer_instruction: str) -> None:
    """Define a binary operator for a vector with a vector or a scalar. Products and sums may be fused."""

    def build_instruction(context: Any, builder: Any, signature: Any, operands: Sequence[Any]) -> Any:
        vectors = _broadcast_scalars(context, builder, signature.return_type, signature.args, operands)
        if isinstance(signature.return_type.dtype, types.Float):
            return getattr(builder, float_instruction)(*vectors, flags=["contract"])
        return getattr(builder, integer_instruction)(*vectors)

    type_callable(function)(lambda context: lambda left, right: _find_vector_type(left, right))
    for operand_types in ((_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)):
        lower_builtin(function, *operand_types)(build_instruction)


_define_operator(operator.add, "fadd", "add")
_define_operator(operator.sub, "fsub", "sub")
_define_operator(operator.mul, "fmul", "mul")
_define_operator(operator.truediv, "fdiv", "")
_define_operator(operator.or_, "", "or_")
_define_operator(operator.lshift, "", "shl")
_define_operator(operator.rshift, "", "lshr")


def _define_llvm_function(name: str) -> Any:
    """Define a function of a vector of doubles as LLVM's intrinsic `name`."""

    def build_call(context: Any, builder: Any, signature: Any, operands: Sequence[Any]) -> Any:
        value_type = operands[0].type
        function_type = ir.FunctionType(value_type, [value_type])
        function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{value_type.count}f64")
        return builder.call(function, operands)

    def call_intrinsic(typing_context: Any, vector: Any) -> Any:
        return vector(vector), build_call

    return _define_intrinsic(call_intrinsic)


compute_abs = _define_llvm_function("fabs")
compute_sqrt = _define_llvm_function("sqrt")


def _build_pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, vector_type: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(vector_type).as_pointer())


@_define_intrinsic
def load_vector(typing_context: Any, array: Any, offset: Any, width: Any) -> Any:
    """Load `width` elements, a constant, from a flat `offset` of a C-contiguous array."""
    vector_type = _VectorType(array.dtype, width.literal_value)

    def build_load(context: Any, builder: Any, signature: Any, operands: Sequence[Any]) -> Any:
        return builder.load(_build_pointer(context, builder, array, operands[0], operands[1], vector_type), align=1)

    return (vector_type(array, types.intp, width), build_load) if array.layout == "C" else None


@_define_intrinsic
def store_vector(typing_context: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Store `vector` at a flat `offset` of a C-contiguous array."""

    def build_store(context: Any, builder: Any, signature: Any, operands: Sequence[Any]) -> None:
        builder.store(operands[2], _build_pointer(context, builder, array, operands[0], operands[1], vector), align=1)

    is_valid = array.layout == "C" and array.dtype == vector.dtype
    return (types.none(array, types.intp, vector), build_store) if is_valid else None


@_define_intrinsic
def select_if_greater(typing_context: Any, left: Any, right: Any, if_greater: Any, otherwise: Any) -> Any:
    """Compute ``if_greater if left > right else otherwise`` in each lane. All but one operand may be scalars."""
    result_type: Any = _find_vector_type(left, right, if_greater, otherwise)

    def build_selection(context: Any, builder: Any, signature: Any, operands: Sequence[Any]) -> Any:
        vectors = _broadcast_scalars(context, builder, result_type, signature.args, operands)
        compare = builder.fcmp_ordered if isinstance(result_type.dtype, types.Float) else builder.icmp_signed
        return builder.select(compare(">", *vectors[:2]), *vectors[2:])

    return result_type(left, right, if_greater, otherwise), build_selection


@_define_intrinsic
def round_to_single(typing_context: Any, vector: Any) -> Any:
    """Round doubles to single precision."""

    def build_rounding(context: Any, builder: Any, signature: Any, operands: Sequence[Any]) -> Any:
        singles = builder.fptrunc(operands[0], ir.VectorType(ir.FloatType(), vector.width))
        return builder.fpext(singles, operands[0].type)

    return vector(vector), build_rounding


@_define_intrinsic
def _reinterpret_bits(typing_context: Any, vector: Any) -> Any:
    """View doubles as 64-bit integers, or those as doubles."""
    result_type = _VectorType(types.int64 if vector.dtype == types.float64 else types.float64, vector.width)

    def build_cast(context: Any, builder: Any, signature: Any, operands: Sequence[Any]) -> Any:
        return builder.bitcast(operands[0], context.get_value_type(result_type))

    return result_type(vector), build_cast


@inline_kernel
def compute_minimum(vector: Vector, limit: float) -> Vector:
    """Limit each lane from above."""
    return select_if_greater(limit, vector, vector, limit)


@inline_kernel
def clip_vector(vector: Vector, low: float, high: float) -> Vector:
    """Limit each lane from both sides."""
    return compute_minimum(select_if_greater(vector, low, vector, low), high)


@inline_kernel
def compute_negative_exp2(x: Vector) -> Vector:
    """Compute ``2 ** -x`` for a magnitude of at most 1,000."""
    shifted = _ROUNDING_OFFSET - x
    fraction = (_ROUNDING_OFFSET - shifted) - x
    power = _evaluate_polynomial(fraction, _EXP2_COEFFICIENTS)
    return _reinterpret_bits(_reinterpret_bits(power) + (_reinterpret_bits(shifted) << _MANTISSA_BIT_COUNT))


@inline_kernel
def compute_log(x: Vector) -> Vector:
    """Compute the natural logarithm of finite values of at least 1."""
    bits = _reinterpret_bits(x)
    exponent = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BIT_COUNT
    mantissa = _reinterpret_bits(bits - (exponent << _MANTISSA_BIT_COUNT))
    ratio = (mantissa - 1) / (mantissa + 1)
    float_exponent = _reinterpret_bits(exponent | _ROUNDING_OFFSET_BITS) - _ROUNDING_OFFSET
    return float_exponent * _LOG_2 + ratio * _evaluate_polynomial(ratio * ratio, _LOG_COEFFICIENTS)


@_define_intrinsic
def _evaluate_polynomial(typing_context: Any, x: Any, coefficients: Any) -> Any:
    """Apply Horner's rule, unrolled, to a tuple of `coefficients` with the highest power first."""

    def build_evaluation(context: Any, builder: Any, signature: Any, operands: Sequence[Any]) -> Any:
        scalars = cgutils.unpack_tuple(builder, operands[1])
        vector, result, *terms = _broadcast_scalars(context, builder, x, [x, *coefficients], [operands[0], *scalars])
        for term in terms:
            result = builder.fadd(builder.fmul(result, vector, flags=["contract"]), term, flags=["contract"])
        return result

    return x(x, coefficients), build_evaluation
