#include "converter_table.h"

#include <algorithm>

#include "converters/converters.h"
#include "mir/onnx/importer.h"
#include "mir/support/format.h"

namespace mir::onnx {
namespace {

std::string canonicalDomain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

std::string describe(const std::vector<UnsupportedOperators::Entry>& entries) {
  std::string message = entries.size() == 1 ? "unsupported operator:" : "unsupported operators:";
  for (const auto& [name, count, firstNode] : entries) {
    message += fmt::format("\n  {} in node {}", quote(name), quote(firstNode));
    if (count > 1) message += fmt::format(" and {} more", count - 1);
  }
  return message;
}

}  // namespace

UnsupportedOperators::UnsupportedOperators(std::vector<Entry> entries)
    : Error(describe(entries)), entries_(std::move(entries)) {}

const std::vector<Converter>& standardConverters() {
  static const std::vector<Converter> kAll = [] {
    std::vector<Converter> all;
    for (const auto family : kConverterFamilies) {
      for (Converter& row : family()) all.push_back(std::move(row));
    }
    return all;
  }();
  return kAll;
}

const std::string& nameOf(const proto::NodeProto& node) {
  if (!node.name().empty()) return node.name();
  for (const std::string& output : node.output()) {
    if (!output.empty()) return output;
  }
  return node.op_type();
}

ConverterTable::ConverterTable(const proto::ModelProto& model,
                               const std::vector<Converter>& extra) {
  for (const auto& opset : model.opset_import())
    versions_[canonicalDomain(opset.domain())] = opset.version();
  // Operator sets came with IR version 3.
  if (versions_.empty() && model.has_ir_version() && model.ir_version() < 3) versions_[""] = 1;
  if (versions_.empty())
    fail("the model imports no operator set (opset), so its operators have no meaning");
  if (versions_.contains("") && versions_[""] > kNewestOpset) {
    fail("the model uses opset {}, and this release knows opsets up to {}", versions_[""],
         kNewestOpset);
  }
  for (const std::vector<Converter>* rows : {&standardConverters(), &extra}) {
    for (const Converter& row : *rows)
      rows_[{canonicalDomain(row.domain), row.name, row.since}] = &row;
  }
}

int64_t ConverterTable::versionOf(const proto::NodeProto& node) const {
  const auto found = versions_.find(canonicalDomain(node.domain()));
  if (found == versions_.end()) {
    fail("node {} is in the domain {}, for which the model imports no operator set (opset)",
         quote(nameOf(node)), quote(node.domain().empty() ? "ai.onnx" : node.domain()));
  }
  return found->second;
}

const Converter* ConverterTable::find(const proto::NodeProto& node) const {
  const std::string domain = canonicalDomain(node.domain());
  const auto after = rows_.upper_bound({domain, node.op_type(), versionOf(node)});
  if (after == rows_.begin()) return nullptr;
  const auto& [key, row] = *std::prev(after);
  return std::get<0>(key) == domain && row->name == node.op_type() ? row : nullptr;
}

void ConverterTable::checkCoverage(const proto::GraphProto& graph) const {
  std::vector<UnsupportedOperators::Entry> missing;
  std::map<std::string, size_t> positions;
  for (const proto::NodeProto& node : graph.node()) {
    if (find(node) != nullptr) continue;
    const std::string domain = canonicalDomain(node.domain());
    const std::string name = domain.empty() ? node.op_type() : domain + "." + node.op_type();
    const auto [position, isNew] = positions.emplace(name, missing.size());
    if (isNew) missing.push_back({name, 0, nameOf(node)});
    ++missing[position->second].count;
  }
  if (!missing.empty()) throw UnsupportedOperators(std::move(missing));
}

}  // namespace mir::onnx
