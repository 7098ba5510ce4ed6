// MIR's side of the races on a GPU host. Tensors stay on the device, and each run is waited for.
//   cuda-race gemm M K N             races a product against plain cuBLAS
//   cuda-race model MODEL B S DIR    reads DIR/ids, writes DIR/output, and then, for each count on
//                                    standard input, prints the milliseconds of that many runs

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <random>

#include "mir/interpreter.h"
#include "mir/loader.h"
#include "mir/program.h"
#include "mir/support/files.h"
#include "mir/support/format.h"
#include "mir/text.h"
#include "runtime/device.h"

namespace {

using namespace mir;

double millisecondsOf(int runs, const auto& run) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < runs; ++i) run();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

Tensor onDevice(Device& device, const Tensor& host) {
  const std::shared_ptr<std::byte> memory = device.allocate(host.byteSize());
  device.upload(memory.get(), host.data(), host.byteSize());
  device.finish();
  return Tensor::borrowFromDevice(host.element(), host.shape(), memory.get(), memory);
}

Tensor noise(ElementType element, const Extents& shape) {
  std::mt19937 random(0);
  std::uniform_real_distribution<double> uniform(-1, 1);
  Tensor tensor(element, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, Scalar::ofReal(uniform(random)));
  return tensor;
}

void raceProduct(ElementType element, int64_t m, int64_t k, int64_t n) {
  const std::shared_ptr<const Backend> backend = createCudaBackend();
  const std::unique_ptr<Device> owner = backend->createDevice();
  auto& device = static_cast<cuda::CudaDevice&>(*owner);
  std::vector<Tensor> inputs = {onDevice(device, noise(element, {m, k})),
                                onDevice(device, noise(element, {k, n}))};
  std::vector<Tensor> outputs = {onDevice(device, Tensor(element, {m, n}))};
  const std::string text = fmt::format(
      "mir 1\ninput %a: {0}[{1}, {2}]\ninput %b: {0}[{2}, {3}]\n%y = FullyConnected %a, %b\noutput "
      "\"y\" = %y",
      nameOf(element), m, k, n);
  Context context(Program(parseText(text), backend, evaluateOp));

  const cuda::Gpu::Scope scope(device.gpu());
  cuda::Blas& blas = device.blas();
  blas.preparePlain();
  const std::shared_ptr<std::byte> workspace = device.allocate(blas.workspaceBytes());
  const cuda::Gemm gemm = {.element = element,
                           .rows = n,
                           .columns = m,
                           .depth = k,
                           .a = {inputs[1].data(), false, n},
                           .b = {inputs[0].data(), false, k},
                           .result = {outputs[0].data(), false, n}};
  constexpr int kRuns = 20;
  std::vector<std::pair<double, double>> rounds;  // cuBLAS's time over ours, and ours.
  for (int round = 0; round < 9; ++round) {
    const double ours = millisecondsOf(kRuns, [&] { context.run(inputs, outputs); });
    const double theirs = millisecondsOf(kRuns, [&] {
      blas.multiplyPlain(gemm, workspace.get());
      device.finish();
    });
    rounds.emplace_back(theirs / ours, ours / kRuns);
  }
  std::sort(rounds.begin(), rounds.end());
  const auto [ratio, ours] = rounds[rounds.size() / 2];
  fmt::print("{} {} x {} x {}: {:.4f} ms, {:.2f} times the speed of plain cuBLAS\n",
             nameOf(element), m, k, n, ours, ratio);
}

void serveModel(const std::string& model, const Extents& shape,
                const std::filesystem::path& folder) {
  const std::shared_ptr<const Backend> backend = createCudaBackend();
  const std::unique_ptr<Device> device = backend->createDevice();
  const Program program(loadGraph(model), backend, evaluateOp);
  Context context(program);
  const MappedFile ids = mapFile(folder / "ids");
  const Tensor tokens = Tensor::borrow(ElementType::I64, shape, ids.bytes.data());
  if (tokens.byteSize() != ids.bytes.size()) fail("the ids don't have the shape {}", listOf(shape));
  const std::vector<Tensor> inputs = {onDevice(*device, tokens)};
  Tensor host(program.graph().outputs()[0].value.element(), context.bind(inputs)[0]);
  std::vector<Tensor> outputs = {onDevice(*device, host)};
  // The third run is a replay, as the timed ones are.
  for (int i = 0; i < 3; ++i) context.run(inputs, outputs);
  device->download(host.data(), outputs[0].data(), host.byteSize());
  std::ofstream(folder / "output", std::ios::binary)
      .write(reinterpret_cast<const char*>(host.data()), host.byteSize());
  for (int runs = 0; std::cin >> runs;)
    std::cout << millisecondsOf(runs, [&] { context.run(inputs, outputs); }) << std::endl;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    const auto number = [&](size_t i) { return std::stol(words[i]); };
    if (words.size() == 4 && words[0] == "gemm") {
      for (const ElementType element : {ElementType::F32, ElementType::F16})
        raceProduct(element, number(1), number(2), number(3));
    } else if (words.size() == 5 && words[0] == "model") {
      serveModel(words[1], {number(2), number(3)}, words[4]);
    } else {
      fail("usage: cuda-race gemm M K N | model MODEL BATCH SEQUENCE DIR");
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 2;
  }
}
