#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "passes/positions/masks.h"
#include "passes/positions/restriction.h"

namespace mir {

/// Follows the results of a model's self-attentions to the places where positions meet again, and
/// shows which positions those read. It adds operations, but none that defines a symbol.
class PaddingProof {
 public:
  /// For the self-attentions that have the batch and length of this one, which comes first.
  explicit PaddingProof(const Operation& attention);

  /// Whether it is a self-attention, and the first of its batch and length.
  static bool startsAt(const Operation& operation);

  /// Why a padded position might reach a result, or "".
  const std::string& obstacle() const { return obstacle_; }
  /// These see every position too, but --skip-padding may hide the padded ones from them.
  const std::vector<size_t>& wholeOutputs() const { return wholeOutputs_; }
  const std::vector<const Operation*>& dynamicRanges() const { return dynamicRanges_; }

  Region& region() { return region_; }

  /// A value of the region that is `fill` wherever it is not read.
  struct GatedValue {
    Value value;
    double fill;
  };
  const std::vector<GatedValue>& gatedValues() const { return gatedValues_; }
  /// Operations outside the region that read only some of its positions.
  const std::vector<const Operation*>& readers() const { return readers_; }

  /// bool[batch, length]: the positions that some self-attention sees.
  Value realTokens() const;
  /// Those, with all others on which a result depends.
  Value neededTokens() const;

 private:
  bool isSelfAttention(const Operation& operation) const;
  bool readsRegion(const Operation& operation) const;
  bool isKnownEarly(Value value) const;
  void visit(const Operation& operation);
  void visitSelfAttention(const Operation& attention);
  bool tryTokenwise(const Operation& operation);
  bool tryReader(const Operation& operation);
  bool tryGate(Value value);
  Value positionsPickedBy(const Operation& operation) const;
  Value positionsAttendedBy(const Operation& attention) const;
  Value positionsWeighedBy(const Operation& product) const;

  Region region_;
  std::string obstacle_;
  // All that comes after a self-attention, and so can't decide which positions that computes.
  std::unordered_set<const Operation*> late_;
  std::vector<const Operation*> maskedAttentions_;
  std::vector<AttentionMask> masks_;
  std::vector<Value> reads_;
  std::vector<GatedValue> gatedValues_;
  std::vector<const Operation*> readers_;
  std::vector<size_t> wholeOutputs_;
  std::vector<const Operation*> dynamicRanges_;
};

}  // namespace mir
