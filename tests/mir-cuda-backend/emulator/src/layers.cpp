#include "layers.h"

#include <algorithm>
#include <cmath>

#include "emulator.h"
#include "mir/support/strided.h"

namespace emulator {
namespace {

using mir::Extents;

constexpr size_t kFirstSpatial = 2;

std::byte* addressIn(const Array& array, const Extents& index) {
  return array.data + mir::offsetOf(index, array.strides) * mir::bytesOf(array.element);
}

double sumOfWindow(const Convolution& layer, const Extents& at) {
  const int64_t depth = layer.filters.shape[1];
  const int64_t groups = layer.input.shape[1] / depth;
  const int64_t group = at[1] / (layer.filters.shape[0] / groups);
  Extents from = at;
  Extents weight = at;
  weight[0] = at[1];
  double sum = 0;
  mir::forEachIndex(std::span(layer.filters.shape).subspan(1), [&](std::span<const int64_t> tap) {
    std::copy(tap.begin(), tap.end(), weight.begin() + 1);
    from[1] = group * depth + tap[0];
    bool isInside = true;
    for (size_t i = 0; i < layer.strides.size(); ++i) {
      const size_t axis = kFirstSpatial + i;
      from[axis] =
          at[axis] * layer.strides[i] + weight[axis] * layer.dilations[i] - layer.padsBefore[i];
      if (from[axis] < 0 || from[axis] >= layer.input.shape[axis]) isInside = false;
    }
    sum += (isInside ? layer.input.read(from) : 0) * layer.filters.read(weight);
  });
  return sum;
}

std::vector<double> weightsOfQuery(const Attention& layer, std::span<const int64_t> query) {
  const int64_t keyHead = query[1] / (layer.queries.shape[1] / layer.keys.shape[1]);
  std::vector<double> weights(layer.keys.shape[2]);
  for (int64_t key = 0; key < std::ssize(weights); ++key) {
    for (int64_t i = 0; i < layer.keys.shape[3]; ++i) {
      weights[key] += layer.scale * layer.queries.read({query[0], query[1], query[2], i}) *
                      layer.keys.read({query[0], keyHead, key, i});
    }
  }
  const double largest = *std::max_element(weights.begin(), weights.end());
  double sum = 0;
  for (double& weight : weights) {
    weight = std::exp(weight - largest);
    sum += weight;
  }
  for (double& weight : weights) weight /= sum;
  return weights;
}

}  // namespace

double Array::read(const Extents& index) const {
  return mir::loadScalar(element, addressIn(*this, index)).real();
}

void Array::write(const Extents& index, double value) const {
  mir::storeScalar(element, addressIn(*this, index), mir::Scalar::ofReal(value));
}

void convolve(const Convolution& layer) {
  if (layer.strides.size() < 2) fault("cuDNN's convolutions have at least two spatial axes");
  for (size_t i = 0; i < layer.strides.size(); ++i) {
    const size_t axis = kFirstSpatial + i;
    const int64_t padded = layer.input.shape[axis] + layer.padsBefore[i] + layer.padsAfter[i];
    const int64_t reach = (layer.filters.shape[axis] - 1) * layer.dilations[i] + 1;
    if (layer.result.shape[axis] != (padded - reach) / layer.strides[i] + 1)
      fault("a convolution's result has the wrong extent");
  }
  mir::forEachIndex(layer.result.shape, [&](std::span<const int64_t> index) {
    const Extents at(index.begin(), index.end());
    layer.result.write(at, sumOfWindow(layer, at));
  });
}

void attend(const Attention& layer) {
  mir::forEachIndex(std::span(layer.result.shape).first(3), [&](std::span<const int64_t> query) {
    const std::vector<double> weights = weightsOfQuery(layer, query);
    const int64_t valueHead = query[1] / (layer.queries.shape[1] / layer.values.shape[1]);
    for (int64_t i = 0; i < layer.result.shape[3]; ++i) {
      double sum = 0;
      for (int64_t key = 0; key < std::ssize(weights); ++key)
        sum += weights[key] * layer.values.read({query[0], valueHead, key, i});
      layer.result.write({query[0], query[1], query[2], i}, sum);
    }
  });
}

}  // namespace emulator
