// The parts of Emitter that deal with whole graphs: their inputs, outputs and subgraphs.

#include "export/operations/operations.h"
#include "mir/support/format.h"

namespace mir::onnx::exporting {
namespace {

void declare(proto::ValueInfoProto& target, const Name& name, const Type& type) {
  target.set_name(name);
  describeType(*target.mutable_type(), type);
}

// ONNX takes a dimension's name to mean one size in the whole model, which a body's needn't.
void declareInBody(proto::ValueInfoProto& target, const Name& name, const Type& type) {
  declare(target, name, type);
  if (type.rank() == 0) return;
  for (auto& dim : *target.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim())
    dim.clear_dim_param();
}

void rename(proto::GraphProto& graph, const std::map<Name, Name>& renamed) {
  for (proto::NodeProto& node : *graph.mutable_node()) {
    for (auto* names : {node.mutable_input(), node.mutable_output()}) {
      for (Name& name : *names) {
        if (renamed.contains(name)) name = renamed.at(name);
      }
    }
    for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) rename(*attribute.mutable_g(), renamed);
    }
  }
}

}  // namespace

void Emitter::emitMain(const Graph& graph, ModelState& model) {
  Emitter out(model, model.main, nullptr);
  for (const auto& [name, value] : graph.inputs()) {
    out.define(value, out.unique(name));
    declare(*model.main.add_input(), name, value.type());
  }
  for (const NamedValue& output : graph.outputs()) model.takenNames.try_emplace(output.name);
  out.emitOperations(graph);
  out.nameOutputs(graph);
}

proto::GraphProto Emitter::emitBody(const Graph& body, const std::vector<Name>& captured) {
  proto::GraphProto graph;
  graph.set_name(unique(origin_ + "body"));
  Emitter out(model_, graph, this);
  for (size_t i = 0; i < captured.size(); ++i) {
    const Value input = body.inputs()[i].value;
    if (captured[i].empty()) {
      out.define(input, unique(graph.name() + "/input"));
      declareInBody(*graph.add_input(), out[input], input.type());
    } else {
      out.define(input, captured[i]);
    }
  }
  out.emitOperations(body);
  // Each output must be a tensor of the subgraph's own, and of no other output.
  for (const auto& [name, value] : body.outputs())
    declareInBody(*graph.add_output(), out.node("Identity", {out[value]}), value.type());
  return graph;
}

void Emitter::emitOperations(const Graph& graph) {
  for (const Operation* operation : graph.operations()) {
    const auto context = [&] { return operation->describe(); };
    withErrorContext(context, [&] { emitOperation(*this, *operation); });
  }
  origin_.clear();
}

// A node writes its output under the final name, which saves an Identity.
void Emitter::nameOutputs(const Graph& graph) {
  std::set<Name> computed;
  for (const proto::NodeProto& node : target_.node())
    computed.insert(node.output().begin(), node.output().end());
  std::map<Name, Name> renamed;
  std::set<Name> declared;
  for (const auto& [name, value] : graph.outputs()) {
    declare(*target_.add_output(), name, value.type());
    const Name held = (*this)[value];
    if (held == name || declared.contains(name)) continue;
    declared.insert(name);
    // A tensor can take only one name, and an input or an initializer none.
    const Name source = computed.contains(held) ? held : node("Identity", {held});
    computed.erase(held);
    renamed[source] = name;
  }
  rename(target_, renamed);
}

}  // namespace mir::onnx::exporting
