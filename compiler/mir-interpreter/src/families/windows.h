#pragma once

// Ops that slide a window over [batch, channel, spatial...].

#include "evaluation.h"
#include "families/elementwise.h"
#include "mir/ir/functions.h"
#include "mir/support/strided.h"

namespace mir::reference {

inline std::span<const int64_t> spatial(const Extents& shape) {
  return std::span(shape).subspan(2);
}

// One placing of the kernel.
struct Taps {
  std::vector<int64_t> offsets;  // Into one channel of the input, for each tap; -1 outside it.
  int64_t withinPadding = 0;     // The taps that lie in the input or its padding.
};

// Calls `visit(position, taps)` for each spatial position of the result, in row-major order.
inline void forEachWindow(const ops::Window& window, std::span<const int64_t> kernel,
                          std::span<const int64_t> input, std::span<const int64_t> output,
                          auto&& visit) {
  const Extents before = evaluate(window.padsBefore, {});
  const Extents after = evaluate(window.padsAfter, {});
  int64_t position = 0;
  forEachIndex(output, [&](std::span<const int64_t> at) {
    Taps taps;
    forEachIndex(kernel, [&](std::span<const int64_t> tap) {
      int64_t offset = 0;
      bool inside = true;
      bool padded = true;
      for (size_t axis = 0; axis < input.size(); ++axis) {
        const int64_t index =
            at[axis] * window.strides[axis] + tap[axis] * window.dilations[axis] - before[axis];
        inside = inside && index >= 0 && index < input[axis];
        padded = padded && index < input[axis] + after[axis];
        offset = inside ? offset * input[axis] + index : -1;
      }
      taps.offsets.push_back(offset);
      taps.withinPadding += padded ? 1 : 0;
    });
    visit(position++, taps);
  });
}

inline Scalar poolWindow(ops::Pooling kind, const Tensor& x, int64_t planeStart, const Taps& taps) {
  const auto reduction = kind == ops::Pooling::Max ? ops::Reduction::Max : ops::Reduction::Sum;
  const Function function = combinerOf(reduction);
  Scalar total = identityOf(reduction, x.element());
  int64_t count = 0;
  for (const int64_t offset : taps.offsets) {
    if (offset < 0) continue;
    total = applyFunction(function, x.element(), std::array{total, x.at(planeStart + offset)});
    ++count;
  }
  if (kind == ops::Pooling::Max || kind == ops::Pooling::Sum) return total;
  if (kind == ops::Pooling::PaddedMean) count = taps.withinPadding;
  return Scalar::ofReal(total.real() / static_cast<double>(count));
}

inline Tensor compute(const ops::Pool& op, const Call& call) {
  const Tensor& x = call.in[0];
  const Extents& shape = call.shape;
  Tensor result(x.element(), shape);
  if (result.size() == 0) return result;
  const int64_t inputArea = elementCount(spatial(x.shape()));
  const int64_t outputArea = elementCount(spatial(shape));
  const auto poolPlanes = [&](int64_t position, const Taps& taps) {
    for (int64_t plane = 0; plane < shape[0] * shape[1]; ++plane)
      result.set(plane * outputArea + position, poolWindow(op.kind, x, plane * inputArea, taps));
  };
  forEachWindow(op.window, op.kernel, spatial(x.shape()), spatial(shape), poolPlanes);
  return result;
}

inline Tensor compute(const ops::Conv& op, const Call& call) {
  const Extents& shape = call.shape;
  Tensor raw(call.in[0].element(), shape);
  if (raw.size() == 0) return applyEpilogue(op.epilogue, raw, call.in.subspan(2));
  const Extents& input = call.in[0].shape();
  const std::span<const int64_t> kernel = spatial(call.in[1].shape());
  const std::vector<double> x = call.in[0].toReals();
  const std::vector<double> weights = call.in[1].toReals();
  const int64_t inputArea = elementCount(spatial(input));
  const int64_t outputArea = elementCount(spatial(shape));
  const int64_t inPerGroup = input[1] / op.groups;
  const int64_t outPerGroup = shape[1] / op.groups;

  std::vector<double> patch;
  forEachWindow(
      op.window, kernel, spatial(input), spatial(shape), [&](int64_t position, const Taps& taps) {
        for (int64_t group = 0; group < shape[0] * op.groups; ++group) {
          patch.clear();
          for (int64_t plane = group * inPerGroup; plane < (group + 1) * inPerGroup; ++plane) {
            for (const int64_t offset : taps.offsets)
              patch.push_back(offset < 0 ? 0 : x[plane * inputArea + offset]);
          }
          for (int64_t plane = group * outPerGroup; plane < (group + 1) * outPerGroup; ++plane) {
            const double* filter = weights.data() + plane % shape[1] * patch.size();
            double sum = 0;
            for (size_t i = 0; i < patch.size(); ++i) sum += patch[i] * filter[i];
            raw.set(plane * outputArea + position, Scalar::ofReal(sum));
          }
        }
      });
  return applyEpilogue(op.epilogue, raw, call.in.subspan(2));
}

}  // namespace mir::reference
