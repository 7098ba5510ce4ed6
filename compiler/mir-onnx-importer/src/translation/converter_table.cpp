#include "translation/converter_table.h"

#include <algorithm>
#include <deque>
#include <set>

#include "converters/common/extent_limits.h"
#include "converters/families.h"
#include "mir/onnx/importer.h"
#include "mir/support/fork.h"
#include "mir/support/format.h"
#include "reading/model_file.h"

namespace mir::onnx {
namespace {

std::string canonicalDomain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

std::string describe(const std::vector<UnsupportedOperators::Entry>& entries) {
  std::string message = entries.size() == 1 ? "unsupported operator:" : "unsupported operators:";
  for (const auto& [name, count, firstNode] : entries) {
    message += fmt::format("\n  {} in node {}", quote(name), quote(firstNode));
    if (count > 1) message += fmt::format(" and {} more", count - 1);
  }
  const auto isClassical = [](const auto& entry) { return entry.name.starts_with("ai.onnx.ml."); };
  if (std::any_of(entries.begin(), entries.end(), isClassical)) {
    message +=
        "\nMIR compiles neural networks, and leaves out the domain ai.onnx.ml (trees, linear "
        "models and their preprocessing); run this model with onnxruntime";
  }
  return message;
}

// Fields that are newer than some installed schemas.
constexpr int kNodeOverload = 8;
constexpr int kFunctionDefaults = 11;
constexpr int kFunctionOverload = 13;

std::string textField(const google::protobuf::MessageLite& message, int number) {
  const std::string bytes = message.SerializeAsString();
  const std::vector<std::string_view> found = fieldsNumbered(bytes, number);
  return found.empty() ? "" : std::string(found.back());
}

std::vector<proto::AttributeProto> readDefaults(const proto::FunctionProto& function) {
  std::vector<proto::AttributeProto> defaults;
  const std::string bytes = function.SerializeAsString();
  for (const std::string_view field : fieldsNumbered(bytes, kFunctionDefaults)) {
    proto::AttributeProto attribute;
    if (!attribute.ParseFromString(std::string(field)))
      fail("function {} has a corrupt attribute", quote(function.name()));
    defaults.push_back(std::move(attribute));
  }
  return defaults;
}

// Of several imports of one domain, the highest counts. `inherited` is for those with none.
Opsets readOpsets(const auto& imports, const Opsets& inherited = {}) {
  Opsets opsets;
  for (const auto& opset : imports) {
    int64_t& version = opsets[canonicalDomain(opset.domain())];
    version = std::max(version, opset.version());
  }
  opsets.insert(inherited.begin(), inherited.end());
  if (opsets.contains("") && opsets[""] > kNewestOpset) {
    fail("the model uses opset {}, and this release knows opsets up to {}", opsets[""],
         kNewestOpset);
  }
  return opsets;
}

using Attributes = std::map<std::string, const proto::AttributeProto*>;

size_t nodesIn(const proto::AttributeProto& attribute, int depth = 0) {
  checkNesting(depth);
  size_t count = attribute.g().node_size();
  for (const proto::NodeProto& node : attribute.g().node()) {
    for (const proto::AttributeProto& inner : node.attribute()) {
      if (inner.has_g()) count += nodesIn(inner, depth + 1);
    }
  }
  return count;
}

void resolveReferences(proto::GraphProto& graph, const Attributes& given,
                       const std::function<void(size_t)>& beforeCopying) {
  for (proto::NodeProto& node : *graph.mutable_node()) {
    auto& attributes = *node.mutable_attribute();
    for (int i = attributes.size() - 1; i >= 0; --i) {
      proto::AttributeProto& attribute = attributes[i];
      if (attribute.ref_attr_name().empty()) {
        if (attribute.has_g()) resolveReferences(*attribute.mutable_g(), given, beforeCopying);
        continue;
      }
      const auto found = given.find(attribute.ref_attr_name());
      if (found == given.end()) {
        attributes.DeleteSubrange(i, 1);
        continue;
      }
      beforeCopying(nodesIn(*found->second));
      const std::string name = attribute.name();
      attribute = *found->second;
      attribute.set_name(name);
    }
  }
}

}  // namespace

UnsupportedOperators::UnsupportedOperators(std::vector<Entry> entries)
    : Error(describe(entries)), entries_(std::move(entries)) {}

const std::vector<Converter>& standardConverters() {
  // Neither a fork nor the end of the process may catch another thread using it.
  const ForkDelay delay;
  static const auto& kAll = *new std::vector<Converter>([] {
    std::vector<Converter> all;
    for (const auto family : kConverterFamilies) {
      for (Converter& row : family()) {
        row.convert = [convert = std::move(row.convert)](const Node& node) {
          return convertWithinLimits(node, convert);
        };
        all.push_back(std::move(row));
      }
    }
    return all;
  }());
  return kAll;
}

int64_t versionOf(const proto::NodeProto& node, const Opsets& opsets) {
  const auto found = opsets.find(canonicalDomain(node.domain()));
  if (found == opsets.end()) {
    fail("node {} is in the domain {}, for which the model imports no operator set (opset)",
         quote(nameOf(node)), quote(node.domain().empty() ? "ai.onnx" : node.domain()));
  }
  return found->second;
}

proto::GraphProto LocalFunction::bodyFor(const proto::NodeProto& call,
                                         const std::function<void(size_t)>& beforeCopying) const {
  proto::GraphProto body;
  *body.mutable_node() = proto->node();
  for (const std::string& name : proto->input()) body.add_input()->set_name(name);
  for (const std::string& name : proto->output()) body.add_output()->set_name(name);
  Attributes given;
  for (const proto::AttributeProto& attribute : defaults) given[attribute.name()] = &attribute;
  for (const proto::AttributeProto& attribute : call.attribute())
    given[attribute.name()] = &attribute;
  resolveReferences(body, given, beforeCopying);
  return body;
}

ConverterTable::ConverterTable(const proto::ModelProto& model, const std::vector<Converter>& extra)
    : opsets_(readOpsets(model.opset_import())) {
  // Operator sets came with IR version 3.
  if (opsets_.empty() && model.has_ir_version() && model.ir_version() < 3) opsets_[""] = 1;
  if (opsets_.empty())
    fail("the model imports no operator set (opset), so its operators have no meaning");
  for (const std::vector<Converter>* rows : {&standardConverters(), &extra}) {
    for (const Converter& row : *rows)
      rows_[{canonicalDomain(row.domain), row.name, row.since}] = &row;
  }
  for (const proto::FunctionProto& source : model.functions()) {
    LocalFunction function = {.proto = &source,
                              .opsets = readOpsets(source.opset_import(), opsets_),
                              .defaults = readDefaults(source)};
    const FunctionKey key = {.domain = canonicalDomain(source.domain()),
                             .name = source.name(),
                             .overload = textField(source, kFunctionOverload)};
    functions_[key] = std::move(function);
  }
}

const LocalFunction* ConverterTable::findFunction(const proto::NodeProto& node) const {
  FunctionKey key = {canonicalDomain(node.domain()), node.op_type(), ""};
  // Reading the overload copies the node, which most nodes needn't pay for.
  const auto first = functions_.lower_bound(key);
  if (first == functions_.end() || first->first.name != key.name) return nullptr;
  key.overload = textField(node, kNodeOverload);
  const auto found = functions_.find(key);
  return found == functions_.end() ? nullptr : &found->second;
}

const Converter* ConverterTable::find(const proto::NodeProto& node, const Opsets& opsets) const {
  const std::string domain = canonicalDomain(node.domain());
  const auto after = rows_.upper_bound({domain, node.op_type(), versionOf(node, opsets)});
  if (after == rows_.begin()) return nullptr;
  const auto& [key, row] = *std::prev(after);
  return key.domain == domain && key.name == node.op_type() ? row : nullptr;
}

void ConverterTable::checkCoverage(const proto::GraphProto& graph) const {
  using Nodes = google::protobuf::RepeatedPtrField<proto::NodeProto>;
  std::vector<UnsupportedOperators::Entry> missing;
  std::map<std::string, size_t> positions;
  std::set<const LocalFunction*> called;
  std::deque<std::pair<const Nodes*, const Opsets*>> pending = {{&graph.node(), &opsets_}};
  while (!pending.empty()) {
    const auto [nodes, opsets] = pending.front();
    pending.pop_front();
    for (const proto::NodeProto& node : *nodes) {
      for (const proto::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) pending.emplace_back(&attribute.g().node(), opsets);
      }
      if (const LocalFunction* function = findFunction(node)) {
        const bool isFirstCall = called.insert(function).second;
        if (isFirstCall) pending.emplace_back(&function->proto->node(), &function->opsets);
        continue;
      }
      if (find(node, *opsets) != nullptr) continue;
      const std::string domain = canonicalDomain(node.domain());
      const std::string name = domain.empty() ? node.op_type() : domain + "." + node.op_type();
      const auto [position, isNew] = positions.emplace(name, missing.size());
      if (isNew) missing.push_back({.name = name, .firstNode = nameOf(node)});
      ++missing[position->second].count;
    }
  }
  if (!missing.empty()) throw UnsupportedOperators(std::move(missing));
}

}  // namespace mir::onnx
