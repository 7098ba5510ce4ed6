#pragma once

#include <map>
#include <string>
#include <tuple>

#include "mir/onnx/node.h"
#include "mir_onnx.pb.h"

namespace mir::onnx {

inline constexpr int64_t kNewestOpset = 28;

/// The converters that apply to one model, given the operator sets that it imports.
class ConverterTable {
 public:
  ConverterTable(const proto::ModelProto& model, const std::vector<Converter>& extra);

  /// Throws UnsupportedOperators with all that the graph needs and the table lacks.
  void checkCoverage(const proto::GraphProto& graph) const;

  /// Null if there is none.
  const Converter* find(const proto::NodeProto& node) const;
  int64_t versionOf(const proto::NodeProto& node) const;

 private:
  std::map<std::string, int64_t> versions_;
  std::map<std::tuple<std::string, std::string, int64_t>, const Converter*> rows_;
};

/// The node's name or, since that is optional, its first output's.
const std::string& nameOf(const proto::NodeProto& node);

}  // namespace mir::onnx
