#pragma once

#include <map>
#include <string>
#include <tuple>

#include "mir/onnx/node.h"
#include "mir_onnx.pb.h"

namespace mir::onnx {

/// The version of each domain that a model or a function imports.
using Opsets = std::map<std::string, int64_t>;

int64_t versionOf(const proto::NodeProto& node, const Opsets& opsets);

/// One of the model's own functions.
struct LocalFunction {
  const proto::FunctionProto* proto;
  Opsets opsets;
  std::vector<proto::AttributeProto> defaults;

  /// The function's nodes, with the attributes that they refer to taken from `call`.
  /// `beforeCopying` is told the size, in nodes, of each such attribute.
  proto::GraphProto bodyFor(const proto::NodeProto& call,
                            const std::function<void(size_t)>& beforeCopying) const;
};

/// The converters and functions that give one model's nodes their meaning.
class ConverterTable {
 public:
  ConverterTable(const proto::ModelProto& model, const std::vector<Converter>& extra);

  const Opsets& opsets() const { return opsets_; }

  /// Throws UnsupportedOperators with all that the graph, its subgraphs and its functions need and
  /// the table lacks.
  void checkCoverage(const proto::GraphProto& graph) const;

  /// Null if there is none. A function comes before a converter.
  const LocalFunction* findFunction(const proto::NodeProto& node) const;
  const Converter* find(const proto::NodeProto& node, const Opsets& opsets) const;

 private:
  struct RowKey {
    std::string domain;
    std::string name;
    int64_t since;
    bool operator<(const RowKey& other) const {
      return std::tie(domain, name, since) < std::tie(other.domain, other.name, other.since);
    }
  };
  struct FunctionKey {
    std::string domain;
    std::string name;
    std::string overload;
    bool operator<(const FunctionKey& other) const {
      return std::tie(domain, name, overload) < std::tie(other.domain, other.name, other.overload);
    }
  };

  Opsets opsets_;
  std::map<RowKey, const Converter*> rows_;
  std::map<FunctionKey, LocalFunction> functions_;
};

}  // namespace mir::onnx
