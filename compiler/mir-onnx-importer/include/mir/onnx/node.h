#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mir/graph.h"

namespace mir::onnx {

struct NodeState;

/// One ONNX node, as its converter sees it. Every accessor throws Error if the node lacks what is
/// asked for, and the importer adds the node's name. An input that the converter never asks for is
/// refused, so that nothing is silently ignored.
class Node {
 public:
  explicit Node(NodeState& state) : state_(state) {}

  Graph& graph() const;
  /// The version of the node's domain that the model imports.
  int64_t version() const;

  size_t inputCount() const;
  /// False for an optional input that is left out.
  bool has(size_t index) const;
  Value input(size_t index) const;
  /// Null if it is left out.
  Value optionalInput(size_t index) const;
  std::vector<Value> inputs() const;
  /// An input that must be known at compile time.
  Tensor constant(size_t index) const;
  /// An integer input in terms of the symbols. An element that depends on data gets a new symbol,
  /// and so must not be negative.
  std::vector<Dim> extents(size_t index) const;

  size_t outputCount() const;
  bool wantsOutput(size_t index) const;

  bool hasAttribute(std::string_view name) const;
  /// An attribute without a fallback is required.
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  double number(std::string_view name, std::optional<double> fallback = {}) const;
  std::string text(std::string_view name, std::optional<std::string> fallback = {}) const;
  std::vector<int64_t> integers(std::string_view name,
                                std::optional<std::vector<int64_t>> fallback = {}) const;
  std::vector<double> numbers(std::string_view name,
                              std::optional<std::vector<double>> fallback = {}) const;
  std::vector<std::string> texts(std::string_view name,
                                 std::optional<std::vector<std::string>> fallback = {}) const;
  /// A sparse tensor is made dense.
  Tensor tensor(std::string_view name) const;
  /// An integer attribute that holds a TensorProto.DataType, or in old opsets its name.
  ElementType elementType(std::string_view name, std::optional<ElementType> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const {
    return integer(name, fallback ? 1 : 0) != 0;
  }

  /// A list that older versions give as the attribute `name` and newer ones as input `index`.
  std::optional<std::vector<int64_t>> integersFrom(std::string_view name, size_t index) const;

 private:
  friend NodeState& stateOf(const Node& node) { return node.state_; }

  NodeState& state_;
};

/// A node's outputs. Those that the node doesn't want may be null or missing.
struct Results : std::vector<Value> {
  using std::vector<Value>::vector;
  explicit Results(std::vector<Value> all) : std::vector<Value>(std::move(all)) {}
  Results(Value only) : std::vector<Value>{only} {}  // NOLINT(google-explicit-constructor)
};

/// One row of the converter table. A node uses the row with the highest `since` that is not above
/// the version of its domain that the model imports.
struct Converter {
  std::string name;
  int64_t since = 1;
  std::function<Results(const Node&)> convert;
  std::string domain = {};  ///< Empty for ONNX's own.
};

}  // namespace mir::onnx
