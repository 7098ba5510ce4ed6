// What binding a new shape costs, as a share of a run. It takes a folder with model.onnx and two
// data sets of different shapes, and runs the second.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "mir/cpu_backend.h"
#include "mir/interpreter.h"
#include "mir/loader.h"
#include "mir/program.h"

namespace mir {
namespace {

std::vector<Tensor> readInputs(const std::filesystem::path& folder, size_t count) {
  std::vector<Tensor> inputs;
  while (inputs.size() < count)
    inputs.push_back(onnx::readValue(folder / fmt::format("input_{}.pb", inputs.size())));
  return inputs;
}

double millisecondsFor(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

void measure(const std::filesystem::path& folder) {
  const Program program(loadGraph(folder / "model.onnx"), createCpuBackend({.threads = 1}),
                        evaluateOp);
  const std::vector<Tensor> other =
      readInputs(folder / "test_data_set_0", program.graph().inputs().size());
  const std::vector<Tensor> inputs = readInputs(folder / "test_data_set_1", other.size());
  Context context(program);
  std::vector<Tensor> outputs = context.run(inputs);
  constexpr int kRounds = 101;
  std::vector<double> binds;
  std::vector<double> runs;
  // Each bind follows a run, as it does in decoding, and so starts with cold caches.
  for (int round = 0; round < kRounds; ++round) {
    context.run(other);
    binds.push_back(millisecondsFor([&] { context.bind(inputs); }));
    runs.push_back(millisecondsFor([&] { context.run(inputs, outputs); }));
  }
  std::sort(binds.begin(), binds.end());
  std::sort(runs.begin(), runs.end());
  fmt::print("bind {:.3f} ms, run {:.2f} ms: {:.2f}%\n", binds[kRounds / 2], runs[kRounds / 2],
             100 * binds[kRounds / 2] / runs[kRounds / 2]);
}

}  // namespace
}  // namespace mir

int main(int argc, char** argv) try {
  if (argc != 2) throw mir::Error("usage: bench-binding FOLDER");
  mir::measure(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
