#pragma once

#include <vector>

#include "mir/ops.h"

namespace mir {

/// The shape of `a` broadcast against `b`, supposing that they are compatible.
Shape broadcastShapes(const Shape& a, const Shape& b);

Axes identityPermutation(int64_t rank);
bool isIdentity(const Axes& perm);
Axes inverse(const Axes& perm);

/// `items` in the order that a Transpose by `perm` gives. An empty permutation is the identity.
template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Axes& perm) {
  if (perm.empty()) return items;
  std::vector<T> result;
  result.reserve(perm.size());
  for (const int64_t axis : perm) result.push_back(items.at(axis));
  return result;
}

}  // namespace mir
