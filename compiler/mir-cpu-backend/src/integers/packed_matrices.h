#pragma once

#include <functional>

#include "kernels.h"

namespace mir::cpu {

/// An integer layer's weights in a kernel's layout. Constants are packed once, and others on each
/// run.
class PackedMatrices {
 public:
  /// Each function is given the weights, whose data only `pack` may read.
  struct Packing {
    std::function<std::string(const BoundView&)> name;
    std::function<size_t(const BoundView&)> bytes;
    std::function<size_t(const BoundView&)> scratchBytes;
    std::function<void(std::byte* to, const BoundView&, Scratch)> pack;
  };

  PackedMatrices(const Request& request, Packing packing);

  bool areConstant() const { return packed_ != nullptr; }
  /// What `get` takes from the start of the workspace.
  size_t workspaceBytes(const Launch& launch) const;
  const std::byte* get(const Launch& launch) const;

 private:
  Packing packing_;
  std::shared_ptr<const std::byte> packed_;
};

}  // namespace mir::cpu
