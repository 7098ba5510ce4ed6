#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "mir/compare.h"
#include "mir/onnx/importer.h"

namespace mir {

/// One output of one data set, against what was expected.
struct OutputCheck {
  std::filesystem::path dataSet;
  std::string output;
  Comparison comparison;

  std::string toString() const;
};

/// A folder of ONNX test data: model.onnx (or model.mir, or a lone .onnx file),
/// test_data_set_N/{input,output}_K.pb and perhaps a data.json with tolerances. MIR need not be
/// able to run the model.
class TestCase {
 public:
  /// The folders of all the cases at or under `folder`, sorted. Throws if there is none.
  static std::vector<std::filesystem::path> find(const std::filesystem::path& folder);

  explicit TestCase(std::filesystem::path folder);

  const std::filesystem::path& folder() const { return folder_; }
  const std::filesystem::path& model() const { return model_; }
  const onnx::Signature& signature() const { return signature_; }
  const std::vector<std::filesystem::path>& dataSets() const { return dataSets_; }
  /// One for each output.
  std::vector<Tolerance>& tolerances() { return tolerances_; }
  /// Likewise. Only the golden of a quantised model has them.
  std::vector<std::optional<double>>& meanErrors() { return meanErrors_; }

  std::vector<Tensor> inputs(const std::filesystem::path& dataSet) const;
  /// What the data set gives in place of initializers, for RunOptions.
  std::map<std::string, Tensor> overrides(const std::filesystem::path& dataSet) const;
  std::vector<OutputCheck> check(const std::filesystem::path& dataSet,
                                 std::span<const Tensor> outputs) const;

  /// From the inputs to the outputs, both in the signature's order.
  using Runner = std::function<std::vector<Tensor>(std::span<const Tensor>)>;
  /// Runs and checks every data set. Throws if one has overrides, which a Runner can't be given.
  std::vector<OutputCheck> run(const Runner& runner) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path model_;
  onnx::Signature signature_;
  std::vector<std::filesystem::path> dataSets_;
  std::vector<Tolerance> tolerances_;
  std::vector<std::optional<double>> meanErrors_;
};

}  // namespace mir
