#pragma once

// Ops that choose elements by their values.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "evaluation.h"

namespace mir::reference {

// A total order, in which NaN comes last.
inline bool isBefore(ElementType type, Scalar a, Scalar b) {
  if (isFloat(type)) return a.real() < b.real() || (std::isnan(b.real()) && !std::isnan(a.real()));
  if (type != ElementType::U64) return a.integer() < b.integer();
  return static_cast<uint64_t>(a.integer()) < static_cast<uint64_t>(b.integer());
}

inline std::vector<int64_t> positions(int64_t count) {
  std::vector<int64_t> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

inline Tensor asVector(const std::vector<int64_t>& values) {
  return Tensor::ofIntegers(ElementType::I64, {std::ssize(values)}, values);
}

// Each box is two opposite corners. The arithmetic is in float, because a box that overlaps by
// exactly the limit must be judged as the limit was rounded.
inline float intersectionOverUnion(const float* a, const float* b) {
  float shared = 1;
  for (const int axis : {0, 1}) {
    const auto [lowA, highA] = std::minmax(a[axis], a[axis + 2]);
    const auto [lowB, highB] = std::minmax(b[axis], b[axis + 2]);
    shared *= std::max(std::min(highA, highB) - std::max(lowA, lowB), 0.0F);
  }
  const auto area = [](const float* box) {
    return std::abs((box[2] - box[0]) * (box[3] - box[1]));
  };
  return shared > 0 ? shared / (area(a) + area(b) - shared) : 0;
}

inline Tensor compute(const ops::TopK& op, const Call& call) {
  const Tensor& x = call.in[0];
  Tensor result(ElementType::I64, call.shape);
  const int64_t count = call.shape.back();
  std::vector<Scalar> row(result.size() > 0 ? x.shape().back() : 0);
  const auto isBetter = [&](int64_t a, int64_t b) {
    if (isBefore(x.element(), row[a], row[b])) return !op.largest;
    return isBefore(x.element(), row[b], row[a]) ? op.largest : a < b;
  };
  for (int64_t line = 0; line * count < result.size(); ++line) {
    for (int64_t i = 0; i < std::ssize(row); ++i) row[i] = x.at(line * std::ssize(row) + i);
    std::vector<int64_t> order = positions(std::ssize(row));
    std::partial_sort(order.begin(), order.begin() + count, order.end(), isBetter);
    std::copy_n(order.begin(), count, result.elements<int64_t>().begin() + line * count);
  }
  return result;
}

inline Tensor compute(const ops::NonZero& /*op*/, const Call& call) {
  const Tensor& x = call.in[0];
  std::vector<int64_t> found;
  for (int64_t i = 0; i < x.size(); ++i) {
    if (x.elements<uint8_t>()[i] != 0) found.push_back(i);
  }
  return asVector(found);
}

inline std::vector<Tensor> compute(const ops::Unique& /*op*/, const Call& call) {
  const Tensor& rows = call.in[0];
  const int64_t width = rows.shape()[1];
  const auto isRowBefore = [&](int64_t a, int64_t b) {
    for (int64_t i = 0; i < width; ++i) {
      const Scalar left = rows.at(a * width + i);
      const Scalar right = rows.at(b * width + i);
      if (isBefore(rows.element(), left, right)) return true;
      if (isBefore(rows.element(), right, left)) return false;
    }
    return false;
  };
  std::vector<int64_t> order = positions(rows.shape()[0]);
  std::stable_sort(order.begin(), order.end(), isRowBefore);
  std::vector<int64_t> firsts;
  std::vector<int64_t> which(order.size());
  for (const int64_t row : order) {
    if (firsts.empty() || isRowBefore(firsts.back(), row)) firsts.push_back(row);
    which[row] = std::ssize(firsts) - 1;
  }
  return {asVector(firsts), asVector(which)};
}

inline Tensor compute(const ops::NonMaxSuppression& /*op*/, const Call& call) {
  const Extents& shape = call.in[1].shape();
  const int64_t most = call.in[2].at(0).integer();
  const double overlapLimit = call.in[3].at(0).real();
  const double scoreLimit = call.in[4].at(0).real();
  std::vector<int64_t> triples;
  for (int64_t line = 0; line < shape[0] * shape[1]; ++line) {
    const int64_t batch = line / shape[1];
    const float* boxes = call.in[0].elements<float>().data() + batch * shape[2] * 4;
    const float* scores = call.in[1].elements<float>().data() + line * shape[2];
    std::vector<int64_t> candidates = positions(shape[2]);
    std::erase_if(candidates, [&](int64_t box) { return !(scores[box] > scoreLimit); });
    std::stable_sort(candidates.begin(), candidates.end(),
                     [&](int64_t a, int64_t b) { return scores[a] > scores[b]; });
    std::vector<int64_t> kept;
    for (const int64_t box : candidates) {
      if (std::ssize(kept) >= most) break;
      const auto hides = [&](int64_t other) {
        return intersectionOverUnion(boxes + 4 * box, boxes + 4 * other) > overlapLimit;
      };
      if (std::any_of(kept.begin(), kept.end(), hides)) continue;
      kept.push_back(box);
      triples.insert(triples.end(), {batch, line % shape[1], box});
    }
  }
  return asVector(triples).reshaped({std::ssize(triples) / 3, 3});
}

}  // namespace mir::reference
