"""A builder of ONNX graphs whose tensors have NumPy's operators."""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

type Operand = Tensor | ArrayLike


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value of a graph. Constant operands become double. `clip`, `take` and `any` are those of a NumPy array."""

    graph: GraphBuilder
    name: str

    __array_ufunc__ = None  # makes an array on the left defer to the reflected operator

    def apply_operator(self, operator: str, *operands: Operand) -> Tensor:
        """Add a node whose first input is this tensor."""
        return self.graph.add_node(operator, self, *map(_convert_to_double, operands))

    def __add__(self, other: Operand) -> Tensor:
        return self.apply_operator("Add", other)

    def __sub__(self, other: Operand) -> Tensor:
        return self.apply_operator("Sub", other)

    def __mul__(self, other: Operand) -> Tensor:
        return self.apply_operator("Mul", other)

    def __truediv__(self, other: Operand) -> Tensor:
        return self.apply_operator("Div", other)

    def __matmul__(self, other: Operand) -> Tensor:
        return self.apply_operator("MatMul", other)

    def __neg__(self) -> Tensor:
        return self.apply_operator("Neg")

    def __abs__(self) -> Tensor:
        return self.apply_operator("Abs")

    def __lt__(self, other: Operand) -> Tensor:
        return self.apply_operator("Less", other)

    def __gt__(self, other: Operand) -> Tensor:
        return self.apply_operator("Greater", other)

    def __and__(self, other: Tensor) -> Tensor:
        return self.apply_operator("And", other)

    def __or__(self, other: Tensor) -> Tensor:
        return self.apply_operator("Or", other)

    def __invert__(self) -> Tensor:
        return self.apply_operator("Not")

    def cast_elements(self, element_type: int = TensorProto.DOUBLE) -> Tensor:
        """Convert the elements to `element_type`."""
        return self.graph.add_node("Cast", self, to=element_type)

    def clip(self, low: Operand, high: Operand) -> Tensor:
        """Limit the elements, which must not be NaN: runtimes differ in what they make of it."""
        return self.apply_operator("Max", low).apply_operator("Min", high)

    def select_elements(self, if_true: Operand, if_false: Operand) -> Tensor:
        """Select elements by this mask, as `numpy.where` does."""
        return self.apply_operator("Where", if_true, if_false)

    def take(self, indices: Operand, axis: int) -> Tensor:
        """Select `indices` along `axis`, as `numpy.take` does."""
        return self.graph.add_node("Gather", self, indices, axis=axis)

    def insert_axis(self, axis: int) -> Tensor:
        """Insert an axis of length 1."""
        return self.graph.add_node("Unsqueeze", self, [axis])

    def reduce_axes(self, operator: str, *axes: int, keepdims: bool = True) -> Tensor:
        """Apply a reduction such as ``ReduceSum`` along `axes`."""
        return self.graph.add_node(operator, self, axes, keepdims=int(keepdims))

    def any(self, axis: int, *, keepdims: bool = True) -> Tensor:
        """Test whether this mask has a true element along `axis`."""
        return self.cast_elements().reduce_axes("ReduceSum", axis, keepdims=keepdims) > 0

    def is_in(self, values: ArrayLike) -> Tensor:
        """Test whether each element of this column is one of `values`."""
        return self.apply_operator("Equal", values).any(1)


def _convert_to_double(operand: Operand) -> Operand:
    return operand if isinstance(operand, Tensor) else np.asarray(operand, dtype=float)


class GraphBuilder:
    """Collects the nodes and constants of a graph. Generated names avoid `reserved_names`."""

    def __init__(self, reserved_names: Collection[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._names = (name for index in itertools.count() if (name := f"_{index}") not in reserved_names)

    def add_node(self, operator: str, *operands: Operand, **attributes: Any) -> Tensor:
        """Add a node with one output. A constant operand keeps its NumPy type."""
        return self.add_multi_output_node(operator, 1, *operands, **attributes)[0]

    def add_multi_output_node(
        self, operator: str, output_count: int, *operands: Operand, **attributes: Any
    ) -> list[Tensor]:
        """Add a node, and return its first `output_count` outputs."""
        outputs = [self._create_tensor() for _ in range(output_count)]
        input_names = [self.convert_operand(operand).name for operand in operands]
        self.nodes.append(helper.make_node(operator, input_names, [output.name for output in outputs], **attributes))
        return outputs

    def add_output(self, tensor: Tensor, name: str) -> None:
        """Give `tensor` a public `name`."""
        self.nodes.append(helper.make_node("Identity", [tensor.name], [name]))

    def concatenate_tensors(self, operands: Sequence[Operand], axis: int = 1) -> Tensor:
        """Join tensors along `axis`."""
        return self.add_node("Concat", *operands, axis=axis)

    def convert_operand(self, operand: Operand) -> Tensor:
        """Return a tensor as it is, and add anything else as a constant."""
        if isinstance(operand, Tensor):
            return operand
        tensor = self._create_tensor()
        self.constants.append(numpy_helper.from_array(np.asarray(operand), tensor.name))
        return tensor

    def add_fold(self, count: Tensor, initial: Tensor, update: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Add a loop that computes ``state = update(index, state)`` `count` times. The state is a tensor of doubles."""
        index, condition, state = (self._create_tensor() for _ in range(3))
        body = self._build_subgraph(
            [(index, TensorProto.INT64, ()), (condition, TensorProto.BOOL, ()), (state, TensorProto.DOUBLE, None)],
            lambda: [(condition, TensorProto.BOOL), (update(index, state), TensorProto.DOUBLE)],
        )
        return self.add_node("Loop", count, np.True_, initial, body=body)

    def add_map(self, blocks: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
        """Add a loop that applies `function` along the first axis of `blocks`, and stacks the results."""
        block = self._create_tensor()
        body = self._build_subgraph(
            [(block, TensorProto.DOUBLE, None)], lambda: [(function(block), TensorProto.DOUBLE)]
        )
        return self.add_node("Scan", blocks, body=body, num_scan_inputs=1)

    def add_branch(
        self, condition: Tensor, compute_results: Callable[[], Sequence[Tensor]], defaults: Sequence[Tensor]
    ) -> list[Tensor]:
        """Add a branch that yields the doubles of `compute_results` if `condition` is true, and else `defaults`."""
        then_branch = self._build_subgraph([], lambda: [(result, TensorProto.DOUBLE) for result in compute_results()])
        else_branch = self._build_subgraph([], lambda: [(default, TensorProto.DOUBLE) for default in defaults])
        return self.add_multi_output_node(
            "If", len(defaults), condition, then_branch=then_branch, else_branch=else_branch
        )

    def _build_subgraph(
        self,
        inputs: Sequence[tuple[Tensor, int, Sequence[int] | None]],
        compute_outputs: Callable[[], Sequence[tuple[Tensor, int]]],
    ) -> GraphProto:
        """Collect the nodes that `compute_outputs` adds. Inputs have an element type and a shape; outputs a type."""
        outer_nodes = self.nodes
        self.nodes = []
        outputs: list[ValueInfoProto] = [
            helper.make_tensor_value_info(tensor.apply_operator("Identity").name, element_type, None)
            for tensor, element_type in compute_outputs()
        ]
        declarations = [helper.make_tensor_value_info(tensor.name, kind, shape) for tensor, kind, shape in inputs]
        subgraph = helper.make_graph(self.nodes, next(self._names), declarations, outputs)
        self.nodes = outer_nodes
        return subgraph

    def _create_tensor(self) -> Tensor:
        return Tensor(self, next(self._names))
