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
  std::variant<int64_t, float, std::string, Extents, Type, proto::GraphProto> value;
};
using Attributes = std::vector<Attribute>;

/// Throws for a type that opset 20 can't compute with.
int64_t exportedType(ElementType element);

void describeType(proto::TypeProto& target, const Type& type);

/// What the graphs of one model share. Every initializer is in the main graph.
struct ModelState {
  proto::GraphProto& main;
  bool mayUseContrib = true;
  bool usedContrib = false;
  /// The elements of the initializers, in order, which are left for the caller to store.
  std::vector<Tensor> weights = {};
  std::map<std::string, Name> smallConstants = {};  ///< By their contents.
  std::unordered_map<Name, int> takenNames = {};  ///< Each with the last suffix that it was given.
};

/// Appends nodes to an ONNX graph, and knows which of its tensors holds each of our values.
class Emitter {
 public:
  /// Fills the model's main graph.
  static void emitMain(const Graph& graph, ModelState& model);
  /// A subgraph. Each input of `body` reads the outer tensor that `captured` has at its position,
  /// or is an input of the subgraph if that name is empty.
  proto::GraphProto emitBody(const Graph& body, const std::vector<Name>& captured);

  /// A type such as "com.microsoft.FusedMatMul" names its domain too.
  Name node(const std::string& type, const std::vector<Name>& inputs,
            const Attributes& attributes = {});
  std::vector<Name> node(const std::string& type, const std::vector<Name>& inputs,
                         const Attributes& attributes, size_t outputCount);
  /// New nodes are named after this operation's.
  void setOrigin(const Operation& operation);

  /// A Constant is emitted when it is first asked for.
  Name operator[](Value value);
  void define(Value value, const Name& name);
  std::vector<Name> namesOf(std::span<const Value> values);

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

  Name unique(const std::string& hint);
  bool mayUseContrib() const { return model_.mayUseContrib; }

 private:
  Emitter(ModelState& model, proto::GraphProto& target, Emitter* outer)
      : model_(model), target_(target), outer_(outer) {}

  void emitOperations(const Graph& graph);
  void nameOutputs(const Graph& graph);
  Name asVector(const Dim& dim);
  Name compute(const Dim& dim);
  Name readSymbol(const std::string& symbol);

  struct Axis {
    Name tensor;
    int64_t axis;
  };

  ModelState& model_;
  proto::GraphProto& target_;
  Emitter* outer_;
  std::string origin_;
  std::unordered_map<const Output*, Name> names_;
  std::map<std::string, Axis> symbols_;   // Where each was first seen.
  std::map<std::string, Name> reusable_;  // Extents that have been computed, by their text.
};

}  // namespace mir::onnx::exporting
