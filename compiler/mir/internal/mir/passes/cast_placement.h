#pragma once

#include <memory>
#include <string>

#include "mir/graph.h"

namespace mir {

/// What a lowering rule says of a Cast between float types that it has added.
class CastPlacement : public BackendAlgorithm {
 public:
  enum class Kind : uint8_t {
    /// It is no step: the kernels that read it convert as they load.
    InReaders,
    /// It is no step: the kernel of its operand, which nothing else reads, converts as it stores.
    InWriter,
    /// It only restores the model's type, so whoever can may read its operand instead.
    Optional,
  };

  explicit CastPlacement(Kind kind) : kind_(kind) {}

  Kind kind() const { return kind_; }
  std::string name() const override { return "to-model-type"; }

 private:
  Kind kind_;
};

inline bool isPlaced(const Operation& operation, CastPlacement::Kind kind) {
  const auto* placement = dynamic_cast<const CastPlacement*>(operation.algorithm());
  return placement != nullptr && placement->kind() == kind;
}

/// Whether it is a Cast that a neighbouring kernel does.
inline bool isAbsorbedCast(const Operation& operation) {
  return isPlaced(operation, CastPlacement::Kind::InReaders) ||
         isPlaced(operation, CastPlacement::Kind::InWriter);
}

/// The value that the kernel of `result` stores: itself, or its Cast.
inline Value storedFormOf(Value result) {
  const Operation* user = result.soleUser();
  const bool converts = user != nullptr && isPlaced(*user, CastPlacement::Kind::InWriter);
  return converts ? user->result() : result;
}

}  // namespace mir
