#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "mir/graph.h"
#include "mir_onnx.pb.h"

namespace mir::onnx::exporting {

/// The name of a tensor in the ONNX graph.
using Name = std::string;

struct Attribute {
  std::string name;
  std::variant<int64_t, float, std::string, Extents> value;
};
using Attributes = std::vector<Attribute>;

/// Throws for a type that opset 20 can't compute with.
int64_t exportedType(ElementType element);

/// Appends nodes to an ONNX graph, and knows which of its tensors holds each of our values.
class Emitter {
 public:
  Emitter(const Graph& source, proto::GraphProto& target, bool standardOnly);

  /// A type such as "com.microsoft.FusedMatMul" names its domain too.
  Name node(const std::string& type, const std::vector<Name>& inputs,
            const Attributes& attributes = {});
  /// New nodes are named after this operation's.
  void setOrigin(const Operation& operation);

  /// A Constant is emitted when it is first asked for.
  Name operator[](Value value);
  void define(Value value, Name name) { names_[value.output()] = std::move(name); }

  Name constant(const Tensor& tensor, const std::string& hint = {});
  Name number(double value, ElementType element);
  Name integers(const Extents& values);
  /// An i64 vector that holds the extents.
  Name extents(std::span<const Dim> dims);
  /// An i64 of rank 0.
  Name extent(const Dim& dim);

  Name cast(const Name& x, ElementType from, ElementType to);
  Name transpose(const Name& x, const Axes& perm);
  Name reshape(const Name& x, const Shape& from, const Shape& to);
  Name slice(const Name& x, int64_t axis, const Dim& start, const Dim& extent, int64_t step = 1);

  /// Declares the inputs and outputs, and gives the outputs their names.
  void finish();

  bool mayUseContrib() const { return !standardOnly_; }
  bool usedContrib() const { return usedContrib_; }
  /// The elements of the graph's initializers, in order. The caller decides where they are stored.
  const std::vector<Tensor>& weights() const { return weights_; }

 private:
  Name unique(const std::string& hint);
  Name asVector(const Dim& dim);
  Name compute(const Dim& dim);

  const Graph& source_;
  proto::GraphProto& target_;
  bool standardOnly_;
  bool usedContrib_ = false;
  std::string origin_;
  std::unordered_map<Name, int> taken_;
  std::unordered_map<const Output*, Name> names_;
  std::map<std::string, Name> reusable_;  // Small constants and extents, by their contents.
  std::vector<Tensor> weights_;
};

}  // namespace mir::onnx::exporting
