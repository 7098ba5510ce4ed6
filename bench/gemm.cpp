// Races float32 FullyConnected, as a user calls it, against OpenBLAS on one thread.

#include <cblas.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <functional>
#include <numeric>
#include <random>

#include "mir/builder.h"
#include "mir/compare.h"
#include "mir/cpu_backend.h"
#include "mir/error.h"
#include "mir/interpreter.h"
#include "mir/program.h"

namespace mir {
namespace {

// How b is given. Only weights are packed outside the timing.
enum class Right : uint8_t { Plain, Transposed, Weights };

struct Case {
  int batch;
  int m;
  int n;
  int k;
  Right right;
};

struct Family {
  const char* name;
  std::vector<Case> cases;
};

std::vector<Family> families() {
  using enum Right;
  return {
      {"square",
       {{1, 64, 64, 64, Plain},
        {1, 128, 128, 128, Plain},
        {1, 256, 256, 256, Plain},
        {1, 500, 500, 500, Transposed},
        {1, 512, 512, 512, Plain},
        {1, 1000, 1000, 1000, Plain},
        {1, 1024, 1024, 1024, Transposed},
        {1, 2048, 2048, 2048, Plain}}},
      {"transformer",
       {{1, 128, 1152, 384, Weights},
        {1, 128, 384, 1536, Weights},
        {1, 128, 768, 768, Weights},
        {1, 77, 3072, 768, Weights},
        {1, 512, 768, 3072, Weights},
        {1, 197, 2304, 768, Weights},
        {1, 128, 3072, 768, Plain},
        {1, 384, 768, 3072, Transposed}}},
      {"few rows",
       {{1, 1, 768, 768, Weights},
        {1, 1, 4096, 4096, Weights},
        {1, 4, 3072, 768, Weights},
        {1, 16, 1536, 384, Weights},
        {1, 1, 3072, 768, Plain},
        {1, 1, 768, 3072, Transposed},
        {1, 1, 256, 256, Plain},
        {1, 2, 1024, 1024, Transposed},
        {1, 8, 1024, 1024, Plain},
        {1, 16, 768, 768, Transposed}}},
      {"small batched",
       {{512, 8, 8, 8, Plain},
        {256, 16, 16, 16, Plain},
        {128, 32, 32, 32, Transposed},
        {64, 64, 64, 64, Plain},
        {96, 13, 13, 32, Transposed},
        {12, 128, 128, 64, Transposed},
        {12, 128, 64, 128, Plain},
        {48, 77, 40, 77, Plain}}},
  };
}

// The thread's own time, which other processes disturb less than they do the wall clock.
double now() {
  timespec time = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

// The median time of each contender, taking turns.
std::vector<double> race(const std::vector<std::function<void()>>& contenders) {
  constexpr int kRounds = 9;
  constexpr double kSecondsPerTurn = 0.01;
  std::vector<std::vector<double>> times(contenders.size());
  for (int round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < contenders.size(); ++i) {
      const double before = now();
      contenders[i]();
      const double start = now();
      const int repeats = 1 + static_cast<int>(kSecondsPerTurn / (start - before));
      for (int repeat = 0; repeat < repeats; ++repeat) contenders[i]();
      times[i].push_back((now() - start) / repeats);
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& samples : times) {
    std::sort(samples.begin(), samples.end());
    medians.push_back(samples[kRounds / 2]);
  }
  return medians;
}

Tensor randomMatrices(const Extents& shape) {
  std::mt19937 random(shape.back());
  Tensor tensor(ElementType::F32, shape);
  for (float& x : tensor.elements<float>())
    x = std::uniform_real_distribution<float>(-1, 1)(random);
  return tensor;
}

void multiplyWithBlas(const Case& c, const Tensor& a, const Tensor& b, bool isTransposed,
                      Tensor& result) {
  for (int64_t i = 0; i < c.batch; ++i) {
    const float* left = a.elements<float>().data() + i * c.m * c.k;
    const float* right = b.elements<float>().data() + i * c.k * c.n;
    float* out = result.elements<float>().data() + i * c.m * c.n;
    const int pitch = isTransposed ? c.k : c.n;
    if (c.m == 1) {
      cblas_sgemv(CblasRowMajor, isTransposed ? CblasNoTrans : CblasTrans, isTransposed ? c.n : c.k,
                  pitch, 1, right, pitch, left, 1, 0, out, 1);
    } else {
      cblas_sgemm(CblasRowMajor, CblasNoTrans, isTransposed ? CblasTrans : CblasNoTrans, c.m, c.n,
                  c.k, 1, left, c.k, right, pitch, 0, out, c.n);
    }
  }
}

// Prints one line, and returns how many times as fast as OpenBLAS we are.
double measure(const Case& c) {
  const Tensor a = randomMatrices({c.batch, c.m, c.k});
  const Tensor plain = randomMatrices({c.batch, c.k, c.n});
  const Tensor transposed = evaluateOp(ops::Transpose{{0, 2, 1}}, {&plain, 1})[0];
  const Tensor& b = c.right == Right::Transposed ? transposed : plain;

  Graph graph;
  const Value left = graph.addInput("a", a.type());
  const Value right =
      c.right == Right::Weights ? constant(graph, b) : graph.addInput("b", b.type());
  graph.addOutput(
      "y", fullyConnected(left, c.right == Right::Transposed ? transposeMatrices(right) : right));
  Context context(Program(std::move(graph), createCpuBackend({.threads = 1}), evaluateOp));
  const std::vector<Tensor> inputs = c.right == Right::Weights ? std::vector{a} : std::vector{a, b};
  Tensor ours(ElementType::F32, {c.batch, c.m, c.n});
  Tensor theirs(ElementType::F32, ours.shape());

  std::vector<std::function<void()>> contenders = {[&] { context.run(inputs, {&ours, 1}); }};
  // Weights could be stored either way round, so OpenBLAS gets the better.
  if (c.right != Right::Transposed)
    contenders.emplace_back([&] { multiplyWithBlas(c, a, plain, false, theirs); });
  if (c.right != Right::Plain)
    contenders.emplace_back([&] { multiplyWithBlas(c, a, transposed, true, theirs); });
  const std::vector<double> seconds = race(contenders);
  if (const Comparison comparison = compare(ours, theirs, {1e-3, 1e-3}); !comparison.agrees())
    throw Error(comparison.toString());

  const double peer = *std::min_element(seconds.begin() + 1, seconds.end());
  const double gigaflop = 2e-9 * c.batch * c.m * c.n * c.k;
  constexpr std::array<const char*, 3> kRights = {"plain", "transposed", "weights"};
  fmt::print("  {:>5} {:>5} {:>5} {:>5}  {:<10} {:>8.1f} {:>8.1f} {:>6.2f}\n", c.batch, c.m, c.n,
             c.k, kRights[static_cast<size_t>(c.right)], gigaflop / seconds[0], gigaflop / peer,
             peer / seconds[0]);
  return peer / seconds[0];
}

void raceFamilies(std::string_view only) {
  openblas_set_num_threads(1);
  fmt::print("{}, kernel {}. GFLOP/s on one thread.\n", openblas_get_config(),
             openblas_get_corename());
  fmt::print("  batch     M     N     K  b               MIR OpenBLAS  ratio\n");
  std::vector<double> means;
  for (const Family& family : families()) {
    if (!std::string_view(family.name).starts_with(only)) continue;
    double logs = 0;
    for (const Case& c : family.cases) logs += std::log(measure(c));
    means.push_back(logs / static_cast<double>(family.cases.size()));
    fmt::print("{}: {:.2f} times OpenBLAS in geometric mean\n", family.name,
               std::exp(means.back()));
  }
  fmt::print("overall: {:.2f}\n",
             std::exp(std::reduce(means.begin(), means.end()) / static_cast<double>(means.size())));
}

}  // namespace
}  // namespace mir

int main(int argc, char** argv) try {
  mir::raceFamilies(argc > 1 ? argv[1] : "");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
