#pragma once

#include <array>

#include "mir/builder.h"
#include "mir/ir/axes.h"
#include "mir/onnx/node.h"
#include "mir/support/format.h"
#include "shape_inference/constant_evaluation.h"

/// Each file in this folder lowers one family of operators, and ends with its rows of the table.
namespace mir::onnx {

/// A row for com.microsoft, whose operators gain attributes without a new version. So a node is
/// refused if it has any but these.
Converter microsoft(std::string name, std::function<Results(const Node&)> lower,
                    std::vector<std::string_view> attributes = {});

std::vector<Converter> activationConverters();
std::vector<Converter> attentionConverters();
std::vector<Converter> containerConverters();
std::vector<Converter> controlConverters();
std::vector<Converter> einsumConverters();
std::vector<Converter> elementwiseConverters();
std::vector<Converter> indexingConverters();
std::vector<Converter> lossConverters();
std::vector<Converter> normConverters();
std::vector<Converter> productConverters();
std::vector<Converter> quantizationConverters();
std::vector<Converter> quantizedOperatorConverters();
std::vector<Converter> randomConverters();
std::vector<Converter> recurrentConverters();
std::vector<Converter> reductionConverters();
std::vector<Converter> resizeConverters();
std::vector<Converter> rotaryConverters();
std::vector<Converter> samplingConverters();
std::vector<Converter> scatterConverters();
std::vector<Converter> selectionConverters();
std::vector<Converter> shapeConverters();
std::vector<Converter> signalConverters();
std::vector<Converter> sourceConverters();
std::vector<Converter> convolutionConverters();
std::vector<Converter> poolingConverters();

inline constexpr std::array kConverterFamilies = {
    activationConverters, attentionConverters,    containerConverters,
    controlConverters,    einsumConverters,       elementwiseConverters,
    indexingConverters,   lossConverters,         normConverters,
    productConverters,    quantizationConverters, quantizedOperatorConverters,
    randomConverters,     recurrentConverters,    reductionConverters,
    resizeConverters,     rotaryConverters,       samplingConverters,
    scatterConverters,    selectionConverters,    shapeConverters,
    signalConverters,     sourceConverters,       convolutionConverters,
    poolingConverters,
};

/// Makes a negative axis count from the end. Throws if it is out of range.
inline int64_t normalisedAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

inline Axes normalisedAxes(Axes axes, int64_t rank) {
  for (int64_t& axis : axes) axis = normalisedAxis(axis, rank);
  return axes;
}

/// The axes of x from `first` on.
inline Axes axesFrom(Value x, int64_t first) {
  const Axes all = identityPermutation(x.rank());
  return {all.begin() + first, all.end()};
}

/// The node's input, which must have this rank.
inline Value inputOfRank(const Node& node, size_t index, int64_t rank) {
  const Value x = node.input(index);
  if (x.rank() != rank)
    fail("input {} must have rank {}, but it has type {}", quote(x.name()), rank,
         x.type().toString());
  return x;
}

/// The position among `words` of a text attribute, which is the first if it is missing.
size_t choiceOf(const Node& node, const char* attribute, std::initializer_list<const char*> words);

/// Throws if the node sets one of these integer attributes to more than 0.
void refuseFlags(const Node& node, std::initializer_list<const char*> names);

inline Shape asDims(const std::vector<int64_t>& values) { return {values.begin(), values.end()}; }

inline void requireEqual(const Node& node, const Dim& a, const Dim& b, std::string what) {
  node.graph().require({a, Requirement::Relation::Equal, b, std::move(what)});
}

// Lowerings that more than one family uses.

/// x as [leading axes..., the product of the axes from `axis` on].
Value flattenFrom(Value x, int64_t axis);
/// Requires `x` to broadcast one way to `shape`, and returns it as it is.
Value fitting(Value x, const Shape& shape);
/// An extent as a scalar of like's element type.
Value extentLike(Value like, const Dim& extent);
/// The upper bound wins if they cross.
Value clamp(Value x, Value low, Value high);
Value clamp(Value x, double low, double high);
Value equal(Value a, Value b);
Value atMost(Value a, Value b);
Value both(Value a, Value b);
Value filled(Graph& graph, ElementType element, Shape shape, double value);
Value reversed(Value x, int64_t axis);
/// Position `index` of an axis, without that axis.
Value pick(Value x, int64_t axis, const Dim& index);
/// Joins the parts along a new axis.
Value stack(std::vector<Value> parts, int64_t axis);
/// 0, 1, 2... along `axis` of a tensor shaped like `shape`.
Value positionsAlong(Graph& graph, const Shape& shape, int64_t axis);
/// An index for each axis: `indices` for `axis`, and their own positions for the others.
std::vector<Value> coordinatesAlong(Value indices, int64_t axis);
/// An index for each of the leading axes, from the tuples along the last axis of `indices`.
std::vector<Value> coordinatesFromTuples(Value indices);
Value padWithConstant(Value x, int64_t axis, const Dim& before, const Dim& after, Value filler);
/// Elements [start, start + length) of an axis, cut short at its end. Both are i64 scalars.
Value sliceAtRunTime(const Node& node, Value x, int64_t axis, Value start, Value length);
Value scatter(const ops::Scatter& op, Value data, Value updates, const std::vector<Value>& indices);
/// Cast, with the node's `saturate` and `round_mode` for the 8-bit floats.
Value castWithAttributes(const Node& node, Value x, ElementType to);
/// Rounds a float to the nearest value within an integer type's range.
Value saturate(Value x, ElementType to);
/// The weight of Keys' cubic filter at a distance that is not negative.
Value cubicWeight(Value distance, double a);
/// The node's `scale` or, by default, one over the root of q's last extent.
double attentionScale(const Node& node, Value q);
/// [batch, length, heads * size] -> [batch, heads, length, size].
Value splitHeads(Value x, const Dim& heads);
/// Turns pairs among the first `turned` elements of each head. The angles are [batch, length,
/// pair].
struct Rotation {
  Value cosine;
  Value sine;
  Dim turned;
  bool isInterleaved;
};
/// x has rank 4, with its heads on axis 1 or 2.
Value rotate(Value x, int64_t headAxis, const Rotation& rotation);
/// Each position of the axis `repeats` times in a row.
Value repeatEach(Value x, int64_t axis, const Dim& repeats);
Value averagePool(const Node& node, Value x);
/// round(x / scale) + zeroPoint, within the zero point's type.
Value quantize(Value x, Value scale, Value zeroPoint);
/// (a - za) @ (b - zb) of 8-bit integers, as i32. A zero point may be null.
Value integerMatMul(Value a, Value b, Value za, Value zb);
/// numpy's matmul, with rank-1 operands.
Value matMul(Value a, Value b);
Value softmax(Value x, int64_t axis, bool log = false);
/// Normalises over the axes from `axis` on, without weight or bias.
Value normalise(Value x, int64_t axis, double epsilon, bool centered);
/// The activation that onnxruntime's fused operators name, with its parameters in order.
Value namedActivation(const std::string& name, Value x, const std::vector<double>& parameters);
std::vector<double> activationDefaults(const std::string& name);

}  // namespace mir::onnx
