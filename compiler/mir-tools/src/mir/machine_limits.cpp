#include "machine_limits.h"

#include <algorithm>
#include <cmath>

#include "clock.h"
#include "mir/builder.h"
#include "mir/interpreter.h"
#include "mir/program.h"

namespace mir::tools {
namespace {

// The time of the graph's kernels alone, at best.
double bestSeconds(Graph graph, const Tensor& input,
                   const std::shared_ptr<const Backend>& backend) {
  Context context(Program(std::move(graph), backend, evaluateOp));
  constexpr int kFewestRuns = 3;
  constexpr double kSeconds = 0.05;
  double best = HUGE_VAL;
  context.observe({&input, 1}, [&](const ObservedStep& observed) {
    const Clock::time_point began = Clock::now();
    double fastest = HUGE_VAL;
    for (int run = 0; run < kFewestRuns || secondsSince(began) < kSeconds; ++run) {
      const Clock::time_point start = Clock::now();
      observed.run();
      fastest = std::min(fastest, secondsSince(start));
    }
    best = observed.index == 0 ? fastest : best + fastest;
  });
  return best;
}

Tensor ones(Extents shape) {
  Tensor tensor(ElementType::F32, std::move(shape));
  std::fill(tensor.elements<float>().begin(), tensor.elements<float>().end(), 1.0F);
  return tensor;
}

double secondsForProduct(int64_t rows, int64_t depth, int64_t columns,
                         const std::shared_ptr<const Backend>& backend) {
  const Tensor x = ones({rows, depth});
  Graph graph;
  graph.addOutput(
      "y", fullyConnected(graph.addInput("x", x.type()), constant(graph, ones({depth, columns}))));
  return bestSeconds(std::move(graph), x, backend);
}

}  // namespace

// Products grow until one takes long enough to hide a launch, whatever the device.
double measurePeakFlops(const std::shared_ptr<const Backend>& backend) {
  constexpr int64_t kSmallestSide = 96;
  constexpr int64_t kLargestSide = 6144;
  constexpr double kEnoughSeconds = 0.01;
  double peak = 0;
  for (int64_t side = kSmallestSide; side <= kLargestSide; side *= 2) {
    const double seconds = secondsForProduct(side, side, side, backend);
    const double flops = 2 * std::pow(side, 3);
    peak = std::max(peak, flops / seconds);
    if (seconds >= kEnoughSeconds) break;
  }
  return peak;
}

// The better of reading and writing, and of reading alone as a product does its weights.
double measureBandwidth(double bytes, const std::shared_ptr<const Backend>& backend) {
  const auto floats = static_cast<int64_t>(bytes / sizeof(float));
  const Tensor x = ones({floats / 2});
  Graph graph;
  graph.addOutput("y", apply(Function::Neg, {graph.addInput("x", x.type())}));
  const auto side = static_cast<int64_t>(std::sqrt(floats));
  return bytes / std::min(bestSeconds(std::move(graph), x, backend),
                          secondsForProduct(1, side, side, backend));
}

}  // namespace mir::tools
