#include "mir/ir/axes.h"

#include <algorithm>
#include <numeric>

#include "mir/dims/logic.h"

namespace mir {

Shape broadcastShapes(const Shape& a, const Shape& b) {
  Shape shape = a.size() >= b.size() ? a : b;
  for (size_t i = 1; i <= std::min(a.size(), b.size()); ++i) {
    shape[shape.size() - i] = broadcastExtent(a[a.size() - i], b[b.size() - i]);
  }
  return shape;
}

Axes identityPermutation(int64_t rank) {
  Axes perm(rank);
  std::iota(perm.begin(), perm.end(), 0);
  return perm;
}

bool isIdentity(const Axes& perm) { return perm == identityPermutation(std::ssize(perm)); }

Axes inverse(const Axes& perm) {
  Axes result(perm.size());
  for (int64_t i = 0; i < std::ssize(perm); ++i) result.at(perm[i]) = i;
  return result;
}

}  // namespace mir
