#pragma once

#include <functional>
#include <unordered_map>

#include "passes/positions/tokens.h"

namespace mir {

/// Operations that treat each position alone, and can be computed again for only some of them.
class Region {
 public:
  explicit Region(Tokens tokens) : tokens_(std::move(tokens)) {}

  const Tokens& tokens() const { return tokens_; }
  /// Null if the value is not in the region.
  const TokenAxes* axesOf(Value value) const;
  /// Each after its operands.
  const std::vector<const Operation*>& operations() const { return operations_; }

  /// `operands` are where it reads the positions of each; see Tokens::inOperands. Only its operands
  /// may have been added before.
  void add(const Operation& operation, TokenAxes axes, std::vector<TokenAxes> operands);
  /// Takes in whatever nothing but the region needs, as far back as positions stay apart.
  void growBackwards();

  /// Picks the positions of [batch, length, ...], and gives [1, count, ...].
  using Choice = std::function<Value(Value)>;
  /// Adds an operation to the graph, given its operands for the chosen positions.
  using Rebuild = std::function<Value(const Operation&, TokenAxes, std::vector<Value>)>;
  /// The counterpart of each value, which has the chosen positions along its sequence axis.
  std::unordered_map<const Output*, Value> restrictTo(const Choice& choose,
                                                      const Rebuild& rebuild) const;

  /// The usual Rebuild, for `count` positions.
  static Value withOperands(const Operation& operation, TokenAxes axes, std::vector<Value> operands,
                            const Dim& count);

 private:
  struct Member {
    TokenAxes axes;
    std::vector<TokenAxes> operands;
  };

  bool tryToAdd(const Operation& operation);

  Tokens tokens_;
  std::vector<const Operation*> operations_;
  std::unordered_map<const Operation*, Member> members_;
};

}  // namespace mir
