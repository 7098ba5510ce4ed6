#pragma once

#include <unordered_map>

#include "reading/model_file.h"
#include "translation/body_builder.h"
#include "translation/model_state.h"

namespace mir::onnx {

/// The names of one ONNX graph or function call, and the lowering of its nodes.
class Scope {
 public:
  /// Names the count of the enclosing loops' trips. No tensor has this name, because to ONNX it
  /// means "left out".
  static constexpr const char* kTripName = "";

  Scope(ModelState& model, Graph& graph, Examples* examples)
      : model_(model), graph_(graph), examples_(examples), opsets_(model.table().opsets()) {}
  /// A subgraph's scope, which lowers into `body` or, if that is null, into the same graph.
  Scope(Scope& outer, BodyBuilder* body);

  ModelState& model() const { return model_; }
  Graph& graph() const { return graph_; }
  /// Null unless values of this graph may be assumed.
  Examples* examples() const { return examples_; }

  /// Null stands for a function's input that the call leaves out.
  void define(const std::string& name, Value value);
  std::optional<Value> find(const std::string& name);
  /// Null unless the name is that of a tensor.
  Value findTensor(const std::string& name);

  /// `rawData` is for each initializer, if the bytes were left in the file. Those named in `fed`
  /// are left out.
  void defineInitializers(const proto::GraphProto& source,
                          std::span<const std::optional<MappedFile>> rawData = {},
                          std::span<const std::string> fed = {});
  /// Lowers the nodes, and returns the outputs.
  Results lower(const proto::GraphProto& source);

 private:
  void convert(const proto::NodeProto& node);
  Results call(const LocalFunction& function, const proto::NodeProto& node,
               std::vector<Value> inputs);
  Results applyConverter(const proto::NodeProto& node, std::vector<Value> inputs);

  ModelState& model_;
  Graph& graph_;
  Examples* examples_;
  Opsets opsets_;
  Scope* outer_ = nullptr;
  BodyBuilder* body_ = nullptr;
  int depth_ = 0;
  std::string prefix_;  // The calls that lead here, for the names of nodes.
  std::unordered_map<std::string, Value> values_;
};

/// What a Node reads from.
struct NodeState {
  const proto::NodeProto& proto;
  std::string name;
  int64_t version;
  Scope& scope;
  std::vector<Value> inputs;  ///< Null where an optional input is left out.
  std::vector<bool> wasRead;

  /// Null if it is missing.
  const proto::AttributeProto* attribute(std::string_view attributeName) const;
};

}  // namespace mir::onnx
