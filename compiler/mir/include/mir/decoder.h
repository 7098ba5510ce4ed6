#pragma once

#include <span>
#include <vector>

#include "mir/program.h"
#include "mir/stopping.h"

namespace mir {

/// Runs a Program that has Ties, step after step. It owns the caches, which start empty, stay on
/// the backend's device, and grow in place: a step writes only what it appends.
/// Not for use by two threads at once.
class Decoder {
 public:
  explicit Decoder(Program program);

  /// Takes the inputs that aren't tied and returns the outputs that aren't, each in the graph's
  /// order. If it throws, the caches are as they were.
  std::vector<Tensor> run(std::span<const Tensor> inputs);
  /// Throws Stopped once `shouldStop` returns true.
  std::vector<Tensor> run(std::span<const Tensor> inputs, const StopCheck& shouldStop);

  /// The extent of the caches' growing axis.
  int64_t length() const { return length_; }
  /// Forgets all after the first `length` positions. After 0, the batch size may change too.
  void rewind(int64_t length);

  /// A host copy of the cache of the program's `tie`-th Tie.
  Tensor cache(size_t tie);
  /// Replaces all the caches, as beam search does, with host tensors in the order of the Ties.
  void setCaches(std::span<const Tensor> caches);

 private:
  struct Storage {
    Extents shape;  // With the capacity on the growing axis.
    std::shared_ptr<std::byte> memory;
  };

  std::vector<Tensor> withCaches(std::span<const Tensor> inputs);
  void store(std::span<const Tensor> caches, int64_t capacity);
  void grow(int64_t capacity);
  Storage allocate(size_t tie, Extents shape, int64_t capacity);
  Tensor handle(size_t tie, int64_t length);

  Program program_;
  Context context_;
  std::vector<Storage> storage_;
  int64_t length_ = 0;
  int64_t capacity_ = 0;
};

}  // namespace mir
