#pragma once

// Ops that combine the elements along axes.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "evaluation.h"
#include "families/elementwise.h"
#include "mir/ir/axes.h"
#include "mir/ir/functions.h"
#include "mir/support/strided.h"

namespace mir::reference {

// Applies `change` to each run of elements along the last axis.
inline Tensor mapRows(const Tensor& x, auto&& change) {
  std::vector<double> values = x.toReals();
  const auto length = static_cast<size_t>(x.shape().back());
  for (size_t start = 0; start < values.size(); start += length)
    change(std::span(values).subspan(start, length));
  return Tensor::ofReals(x.element(), x.shape(), values);
}

inline Tensor compute(const ops::Cumulative& op, const Call& call) {
  const Tensor& x = call.in[0];
  Tensor result(x.element(), x.shape());
  const int64_t stride = denseStrides(x.shape())[op.axis];
  std::vector<Scalar> totals(x.size() > 0 ? stride : 0);
  for (int64_t i = 0; i < x.size(); ++i) {
    Scalar& total = totals[i % stride];
    const bool isFirst = i / stride % x.shape()[op.axis] == 0;
    total = isFirst ? x.at(i)
                    : applyFunction(combinerOf(op.kind), x.element(), std::array{total, x.at(i)});
    result.set(i, total);
  }
  return result;
}

inline Tensor compute(const ops::Reduce& op, const Call& call) {
  const Tensor& x = call.in[0];
  const ElementType type = x.element();
  const Function function = combinerOf(op.kind);
  Tensor result(type, call.shape);
  std::vector<Scalar> totals(result.size(), identityOf(op.kind, type));
  const Extents strides = broadcastStrides(call.shape, x.shape());
  int64_t next = 0;
  forEachIndex(x.shape(), [&](std::span<const int64_t> index) {
    Scalar& total = totals[offsetOf(index, strides)];
    total = applyFunction(function, type, std::array{total, x.at(next++)});
  });
  for (int64_t i = 0; i < result.size(); ++i) {
    if (op.kind == ops::Reduction::Mean) {
      const int64_t count = x.size() / result.size();
      const Scalar divisor =
          isFloat(type) ? Scalar::ofReal(static_cast<double>(count)) : Scalar::ofInteger(count);
      totals[i] = applyFunction(Function::Div, type, std::array{totals[i], divisor});
    }
    result.set(i, totals[i]);
  }
  return result;
}

inline Tensor compute(const ops::Softmax& op, const Call& call) {
  const Tensor& x = call.in[0];
  Axes swap = identityPermutation(std::ssize(x.shape()));
  std::swap(swap[op.axis], swap.back());
  const auto normalise = [&](std::span<double> row) {
    const auto best = std::max_element(row.begin(), row.end());
    const double largest = *best;
    // The 1 that the largest contributes is kept apart, or it would swallow a tiny sum of the rest.
    double rest = 0;
    for (const double& value : row)
      rest += &value == &*best ? value - largest : std::exp(value - largest);
    for (double& value : row)
      value = op.log ? value - largest - std::log1p(rest) : std::exp(value - largest) / (1 + rest);
  };
  return transpose(mapRows(transpose(x, swap), normalise), swap);
}

inline Tensor compute(const ops::Norm& op, const Call& call) {
  const auto normalise = [&](std::span<double> row) {
    const auto count = static_cast<double>(row.size());
    const double mean = op.centered ? std::accumulate(row.begin(), row.end(), 0.0) / count : 0;
    for (double& value : row) value -= mean;
    const double variance = std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / count;
    for (double& value : row) value /= std::sqrt(variance + op.epsilon);
  };
  return applyEpilogue(op.epilogue, mapRows(call.in[0], normalise), call.in.subspan(1));
}

}  // namespace mir::reference
