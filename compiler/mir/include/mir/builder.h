#pragma once

#include <initializer_list>
#include <vector>

#include "mir/graph.h"

/// Functions that add operations to their operands' graph, so that a lowering reads like its
/// formula. Those that would change nothing return their operand.
namespace mir {

Value constant(Graph& graph, Tensor value);
/// A constant of rank 0.
Value scalar(Graph& graph, ElementType element, double value);
Value scalarLike(Value like, double value);
/// Extents as data: a Constant if all are known, and otherwise a Dims.
Value dims(Graph& graph, std::vector<Dim> values, Extents shape,
           ElementType element = ElementType::I64);
/// One extent as an i64 of rank 0.
Value dimValue(Graph& graph, const Dim& value);
Value iota(Graph& graph, const Dim& extent);

Value apply(Function function, std::initializer_list<Value> operands);
Value cast(Value x, ElementType to);
Value select(Value condition, Value yes, Value no);
Value less(Value a, Value b);
Value minimum(Value a, Value b);
Value maximum(Value a, Value b);
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
inline Value operator+(Value a, double b) { return a + scalarLike(a, b); }
inline Value operator-(Value a, double b) { return a - scalarLike(a, b); }
inline Value operator*(Value a, double b) { return a * scalarLike(a, b); }
inline Value operator/(Value a, double b) { return a / scalarLike(a, b); }
/// x * factor, with no Mul if the factor is 1.
Value scaled(Value x, double factor);

Value reshape(Value x, Shape shape);
/// An empty permutation is the identity.
Value transpose(Value x, Axes perm);
/// Swaps the last two axes.
Value transposeMatrices(Value x);
Value moveAxis(Value x, int64_t from, int64_t to);
Value broadcastTo(Value x, Shape shape);
Value slice(Value x, int64_t axis, const Dim& start, const Dim& extent, int64_t step = 1);
/// Inserts an axis of extent 1, which becomes axis `axis`.
Value unsqueeze(Value x, int64_t axis);
/// Removes an axis of extent 1.
Value squeeze(Value x, int64_t axis);
/// Adds leading axes of extent 1.
Value withRank(Value x, int64_t rank);
/// Reshapes a vector so that it lies along `axis` when broadcast to rank `rank`.
Value alongAxis(Value vector, int64_t axis, int64_t rank);

Value concat(std::vector<Value> parts, int64_t axis);
Value gather(Value data, const std::vector<Value>& indices, int64_t axis);
/// The axes may come in any order, and stay with extent 1.
Value reduce(ops::Reduction kind, Value x, Axes axes);
Value fullyConnected(Value a, Value b);

}  // namespace mir
