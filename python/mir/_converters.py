"""Operators of the user's own, written in terms of MIR's operations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _native, _values

Extent = int | _native.Dim


class Value:
    """An array in the graph that is being built. A plain number takes the type of its partner."""

    def __init__(self, native: _native.Value) -> None:
        self._native = native

    @property
    def dtype(self) -> np.dtype[Any]:
        return _values.dtype_of(self._native.element())

    @property
    def shape(self) -> list[Extent]:
        """An extent that isn't fixed is a symbol, which takes +, -, * and //."""
        return [each if each.constant is None else each.constant for each in self._native.shape()]

    def _like(self, other: "Value | float") -> "Value":
        return other if isinstance(other, Value) else Value(self._native.scalar(other))

    def apply(self, function: str, *others: "Value | float") -> "Value":
        """One of the IR's functions, such as "Exp" or "Max", of this value and the others."""
        operands = [self._like(each)._native for each in (self, *others)]
        return Value(self._native.apply(function, operands))

    def where(self, condition: "Value", otherwise: "Value | float") -> "Value":
        return condition.apply("Select", self, self._like(otherwise))

    def astype(self, dtype: Any) -> "Value":
        return Value(self._native.cast(_values.element_of(dtype)))

    def reshape(self, shape: Sequence[Extent]) -> "Value":
        return Value(self._native.reshape(list(shape)))

    def broadcast_to(self, shape: Sequence[Extent]) -> "Value":
        return Value(self._native.broadcast(list(shape)))

    def transpose(self, perm: Sequence[int]) -> "Value":
        return Value(self._native.transpose(list(perm)))

    def slice(self, axis: int, start: Extent, extent: Extent, step: int = 1) -> "Value":
        return Value(self._native.slice(axis, start, extent, step))

    def concat(self, *others: "Value", axis: int) -> "Value":
        return Value(self._native.concat([each._native for each in (self, *others)], axis))

    def gather(self, *indices: "Value", axis: int = 0) -> "Value":
        return Value(self._native.gather([each._native for each in indices], axis))

    def reduce(self, kind: str, axes: Sequence[int]) -> "Value":
        """The kind is "sum", "mean", "product", "min" or "max". The axes stay, with extent 1."""
        return Value(self._native.reduce(kind, list(axes)))

    def softmax(self, axis: int = -1) -> "Value":
        return Value(self._native.softmax(axis))

    def __matmul__(self, other: "Value") -> "Value":
        return Value(self._native.matmul(other._native))

    def __neg__(self) -> "Value":
        return self.apply("Neg")

    def __add__(self, other: "Value | float") -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self.apply("Div", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> "Value":
        return self._like(other) - self

    def __rtruediv__(self, other: float) -> "Value":
        return self._like(other) / self

    def __lt__(self, other: "Value | float") -> "Value":
        return self.apply("Less", other)

    def __gt__(self, other: "Value | float") -> "Value":
        return self._like(other) < self

    def __bool__(self) -> bool:
        raise TypeError("a value has no elements until the model runs; use where()")


class Node:
    """One ONNX node. An attribute without a default is required, and every input must be read."""

    def __init__(self, native: _native.Node) -> None:
        self._native = native

    @property
    def version(self) -> int:
        """Of the node's domain, as the model imports it."""
        return self._native.version()

    def input(self, index: int) -> Value:
        return Value(self._native.input(index))

    def inputs(self) -> list[Value | None]:
        """None stands for an optional input that is left out."""
        count = self._native.input_count()
        return [self.input(i) if self._native.has(i) else None for i in range(count)]

    def known_input(self, index: int) -> Any:
        """The elements of an input that must be a constant."""
        return _values.from_native(self._native.known(index)[0])

    def _attribute(self, read: Callable[[str], Any], name: str, default: Any) -> Any:
        return read(name) if default is None or self._native.has_attribute(name) else default

    def integer(self, name: str, default: int | None = None) -> int:
        return int(self._attribute(self._native.integer, name, default))

    def number(self, name: str, default: float | None = None) -> float:
        return float(self._attribute(self._native.number, name, default))

    def text(self, name: str, default: str | None = None) -> str:
        return str(self._attribute(self._native.text, name, default))

    def integers(self, name: str, default: Sequence[int] | None = None) -> list[int]:
        return list(self._attribute(self._native.integers, name, default))

    def numbers(self, name: str, default: Sequence[float] | None = None) -> list[float]:
        return list(self._attribute(self._native.numbers, name, default))

    def tensor(self, name: str) -> Any:
        return _values.from_native(self._native.tensor(name)[0])

    def constant(self, array: Any) -> Value:
        elements = _values.to_native(np.asarray(array), _values.NodeArg("constant", "", []))
        return Value(self._native.constant(elements))

    def iota(self, extent: Extent) -> Value:
        """0, 1, 2... as int64."""
        return Value(self._native.iota(extent))


@dataclass(frozen=True)
class Converter:
    """Says what the operator `name` of `domain` computes, from version `since` of that domain on.

    `convert` is called once for each node, as the model is compiled, and returns its outputs.
    """

    name: str
    convert: Callable[[Node], Value | Sequence[Value]]
    domain: str = ""
    since: int = 1

    def _row(self) -> tuple[str, int, Callable[[_native.Node], list[_native.Value]], str]:
        def convert(node: _native.Node) -> list[_native.Value]:
            results = self.convert(Node(node))
            listed = results if isinstance(results, Sequence) else [results]
            if not all(isinstance(each, Value) for each in listed):
                raise TypeError(f"a converter returns mir.Value objects, not {results!r}")
            return [each._native for each in listed]

        return self.name, self.since, convert, self.domain
