#include "verifier/quantization_loss.h"

#include <algorithm>
#include <cmath>

#include "mir/interpreter.h"
#include "mir/loading.h"
#include "mir/support/format.h"
#include "values.h"

namespace mir {
namespace checking {
namespace {

// Sums over the elements that are finite in the float model's output.
struct Moments {
  double ofWanted = 0;
  double ofGot = 0;
  double ofBoth = 0;
  double ofErrors = 0;

  Moments(std::span<const double> got, std::span<const double> want) {
    for (size_t i = 0; i < want.size(); ++i) {
      if (!std::isfinite(want[i])) continue;
      ofWanted += want[i] * want[i];
      ofGot += got[i] * got[i];
      ofBoth += got[i] * want[i];
      ofErrors += (got[i] - want[i]) * (got[i] - want[i]);
    }
  }

  double error() const {
    if (ofErrors == 0) return 0;
    return std::isnan(ofErrors) ? HUGE_VAL : std::sqrt(ofErrors / ofWanted);
  }
  double cosine() const {
    const double cosine = ofErrors == 0 ? 1 : ofBoth / std::sqrt(ofWanted * ofGot);
    return std::isnan(cosine) ? 0 : cosine;
  }
};

QuantizationLoss::Output lossOf(const std::string& name, const Tensor& got, const Tensor& want) {
  // As when a detector finds another number of boxes.
  if (got.shape() != want.shape()) return {name, HUGE_VAL, 0, 0};
  const std::vector<double> ours = got.toReals();
  const std::vector<double> theirs = want.toReals();
  QuantizationLoss::Output loss = {name, Moments(ours, theirs).error(), 0, 1};
  const int64_t length = want.shape().empty() ? 1 : want.shape().back();
  const int64_t rows = want.size() / length;
  for (int64_t row = 0; row < rows; ++row) {
    const double cosine = Moments(std::span(ours).subspan(row * length, length),
                                  std::span(theirs).subspan(row * length, length))
                              .cosine();
    loss.meanCosine += cosine / static_cast<double>(rows);
    loss.worstCosine = std::min(loss.worstCosine, cosine);
  }
  return loss;
}

class LossMeter {
 public:
  LossMeter(const Graph& graph, std::span<const Tensor> inputs,
            const std::shared_ptr<const Backend>& backend)
      : inputs_(inputs), backend_(backend), wanted_(run(graph)) {}

  std::vector<QuantizationLoss::Output> measure(const Graph& quantized) const {
    const Tensors got = run(quantized);
    std::vector<QuantizationLoss::Output> losses;
    for (size_t i = 0; i < got.size(); ++i) {
      if (isFloat(wanted_[i].element()) && wanted_[i].size() > 0)
        losses.push_back(lossOf(quantized.outputs()[i].name, got[i], wanted_[i]));
    }
    return losses;
  }

 private:
  Tensors run(const Graph& graph) const {
    return Context(Program(graph.clone(), backend_, evaluateOp)).run(inputs_);
  }

  std::span<const Tensor> inputs_;
  const std::shared_ptr<const Backend>& backend_;
  Tensors wanted_;
};

}  // namespace

QuantizationLoss quantizeAndMeasure(Graph& graph, std::span<const Tensor> inputs,
                                    const std::shared_ptr<const Backend>& backend,
                                    const LoadOptions& options) {
  LoadOptions floats = options;
  floats.quantize.clear();
  floats.keepInFloat.clear();
  runPasses(graph, rulesFor(floats), floats);
  const Graph original = graph.clone();
  const LossMeter meter(original, inputs, backend);

  std::vector<std::string> layers;
  std::vector<Remark> remarks;
  const auto noteLayer = [&](const std::string& name) {
    if (std::find(layers.begin(), layers.end(), name) == layers.end()) layers.push_back(name);
    return true;
  };
  quantizeWeights(graph, options, &remarks, noteLayer);
  if (options.explain) std::for_each(remarks.begin(), remarks.end(), options.explain);

  QuantizationLoss loss = {.outputs = meter.measure(graph)};
  for (const std::string& layer : layers) {
    Graph variant = original.clone();
    quantizeWeights(variant, options, nullptr,
                    [&](const std::string& name) { return name == layer; });
    double error = 0;
    for (const QuantizationLoss::Output& output : meter.measure(variant))
      error = std::max(error, output.error);
    loss.layers.push_back({layer, error});
  }
  std::stable_sort(loss.layers.begin(), loss.layers.end(),
                   [](const auto& a, const auto& b) { return a.error > b.error; });
  return loss;
}

}  // namespace checking

std::string QuantizationLoss::toString() const {
  constexpr size_t kMostListed = 5;
  if (layers.empty()) return "no layer was quantised; --explain says why\n";
  std::string text = fmt::format("the loss against float32, with {} layer{} quantised:\n",
                                 layers.size(), layers.size() == 1 ? "" : "s");
  for (const Output& output : outputs) {
    text += fmt::format(
        "  output {}: relative error {:.2g}; cosine {:.5f} on average, {:.5f} at worst\n",
        quote(output.name), output.error, output.meanCosine, output.worstCosine);
  }
  // The layers' errors are nearly independent, so their squares add up.
  double total = 0;
  for (const Layer& layer : layers) total += layer.error * layer.error;
  if (total == 0) return text;
  text += "the layers that cause most of it, which --keep-float takes by name:\n";
  for (const Layer& layer : std::span(layers).first(std::min(layers.size(), kMostListed))) {
    const double share = std::isinf(layer.error) ? 1 : layer.error * layer.error / total;
    text += fmt::format("  {:3.0f}%  {}, with an error of {:.2g} alone\n", 100 * share,
                        quote(layer.name), layer.error);
  }
  return text;
}

}  // namespace mir
