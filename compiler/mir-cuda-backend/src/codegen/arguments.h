#pragma once

#include <array>
#include <bit>
#include <utility>

#include "codegen/views.h"

namespace mir::cuda {

/// How a layout presents its views.
struct Rows {
  int64_t count;
  int64_t length;
  int64_t packs;      ///< In each row.
  bool isContiguous;  ///< Whether the first view's rows run along its innermost axis.
};

/// What a kernel may assume of its layouts. Each is compiled apart, and is faster than the one
/// before.
enum class Addressing : uint8_t {
  Wide,    ///< Nothing.
  Narrow,  ///< Indices and offsets have 32 bits.
  /// So they have, rows hold whole packs, and each view's packs are aligned vectors or one element
  /// repeated.
  WholePacks,
};

/// One of the forms in which a kernel's text is compiled.
struct Variant {
  Addressing addressing;
  /// With WholePacks, a bit for each view whose packs are one element repeated.
  uint32_t repeatedViews = 0;

  bool operator<(const Variant& other) const {
    return std::pair(addressing, repeatedViews) < std::pair(other.addressing, other.repeatedViews);
  }
};

/// The bytes of a kernel's `Arguments`, each field of which is a run of 64-bit words.
class Arguments {
 public:
  template <class... Words>
  Arguments& add(Words... words) {
    (addWord(std::bit_cast<int64_t>(words)), ...);
    return *this;
  }

  /// Adds a Layout of device/layout.cuh whose rows run along `axis`, in packs of `width`.
  Rows addLayoutAlong(Views views, int axis, int width);
  /// The same, with the longest rows that are neighbours in the first view.
  Rows addLayout(Views views, int width = 1);

  /// For a kernel that goes beyond its layouts: through all of `view`, or up to `index`.
  void reach(const BoundView& view);
  void reach(int64_t index);
  /// For one that loads packs at offsets of its own along that axis. It must follow the layout.
  void movePacksAlong(const BoundView& view, int axis);

  /// The fastest that suits these arguments, up to `fastest`.
  Variant variant(Addressing fastest = Addressing::WholePacks) const;
  std::span<const int64_t> words() const { return std::span(words_).first(size_); }

 private:
  void addWord(int64_t word) {
    words_.at(size_) = word;
    ++size_;
  }
  /// Adds a Divisor of device/layout.cuh.
  void addDivisor(int64_t value);

  bool isPackAligned(const BoundView& view, int64_t bytes) const;
  void checkPacks(const BoundView& view);

  std::array<int64_t, 512> words_;  // A kernel takes at most 4 KiB.
  size_t size_ = 0;
  int width_ = 1;
  bool isWide_ = false;
  bool hasWholePacks_ = true;
  uint32_t repeatedViews_ = 0;
};

}  // namespace mir::cuda
