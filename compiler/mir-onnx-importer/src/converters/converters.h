#pragma once

#include <array>

#include "mir/builder.h"
#include "mir/onnx/node.h"
#include "mir/support/format.h"

/// Each file in this folder lowers one family of operators, and ends with its rows of the table.
namespace mir::onnx {

inline constexpr const char* kMicrosoft = "com.microsoft";

std::vector<Converter> activationConverters();
std::vector<Converter> attentionConverters();
std::vector<Converter> elementwiseConverters();
std::vector<Converter> indexingConverters();
std::vector<Converter> normConverters();
std::vector<Converter> productConverters();
std::vector<Converter> quantizationConverters();
std::vector<Converter> reductionConverters();
std::vector<Converter> shapeConverters();
std::vector<Converter> sourceConverters();
std::vector<Converter> windowConverters();

inline constexpr std::array kConverterFamilies = {
    activationConverters, attentionConverters, elementwiseConverters,  indexingConverters,
    normConverters,       productConverters,   quantizationConverters, reductionConverters,
    shapeConverters,      sourceConverters,    windowConverters,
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

/// The node's input, which must have this rank.
inline Value inputOfRank(const Node& node, size_t index, int64_t rank) {
  const Value x = node.input(index);
  if (x.rank() != rank)
    fail("input {} must have rank {}, but it has type {}", quote(x.name()), rank,
         x.type().toString());
  return x;
}

// Lowerings that more than one family uses.

/// x as [leading axes..., the product of the axes from `axis` on].
Value flattenFrom(Value x, int64_t axis);
/// Requires `x` to broadcast one way to `shape`, and returns it as it is.
Value fitting(Value x, const Shape& shape);
/// numpy's matmul, with rank-1 operands.
Value matMul(Value a, Value b);
Value softmax(Value x, int64_t axis, bool log = false);
/// Normalises over the axes from `axis` on, without weight or bias.
Value normalise(Value x, int64_t axis, double epsilon, bool centered);
/// The activation that onnxruntime's fused operators name, with its parameters in order.
Value namedActivation(const std::string& name, Value x, const std::vector<double>& parameters);

}  // namespace mir::onnx
