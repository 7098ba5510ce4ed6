// MIR's side of the races on a GPU host. Tensors stay on the device, and each run is waited for.
//   cuda-race gemm M K N            races a product against plain cuBLAS
//   cuda-race model DIR EXTENT...   runs DIR/model.onnx on DIR/input, which has that shape
//   cuda-race decode DIR PROMPT     feeds it that many of the tokens at once, and the rest in steps
// For each count on standard input, the last two print the milliseconds of that many runs or steps,
// and write DIR/output.

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <random>

#include "mir/compare.h"
#include "mir/decoder.h"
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

Tensor onHost(Device& device, const Tensor& remote) {
  Tensor host(remote.element(), remote.shape());
  device.download(host.data(), remote.data(), host.byteSize());
  return host;
}

void writeOutput(const std::filesystem::path& folder, const Tensor& output) {
  std::ofstream(folder / "output", std::ios::binary)
      .write(reinterpret_cast<const char*>(output.data()), output.byteSize());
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
  const std::shared_ptr<std::byte> workspace = device.allocate(blas.workspaceBytes());
  Tensor plainResult = onDevice(device, noise(element, {m, n}));
  const cuda::Gemm gemm = {.element = element,
                           .rows = n,
                           .columns = m,
                           .depth = k,
                           .a = {inputs[1].data(), false, n},
                           .b = {inputs[0].data(), false, k},
                           .result = {plainResult.data(), false, n}};
  const cuda::LibraryCall plain =
      blas.plain(gemm, cuda::Blas::Batches::Strided, workspace.get()).value();
  constexpr int kRuns = 20;
  std::vector<std::pair<double, double>> rounds;  // cuBLAS's time over ours, and ours.
  for (int round = 0; round < 9; ++round) {
    const double ours = millisecondsOf(kRuns, [&] { context.run(inputs, outputs); });
    const double theirs = millisecondsOf(kRuns, [&] {
      plain.run(device.stream());
      device.finish();
    });
    rounds.emplace_back(theirs / ours, ours / kRuns);
  }
  const Comparison comparison =
      compare(onHost(device, outputs[0]), onHost(device, plainResult), {1e-2, 1e-2});
  if (!comparison.agrees()) fail("the two products differ: {}", comparison.toString());
  std::sort(rounds.begin(), rounds.end());
  const auto [ratio, ours] = rounds[rounds.size() / 2];
  fmt::print("{} {} x {} x {}: {:.4f} ms, {:.2f} times the speed of plain cuBLAS\n",
             nameOf(element), m, k, n, ours, ratio);
}

void serveModel(const std::filesystem::path& folder, const Extents& shape) {
  const std::shared_ptr<const Backend> backend = createCudaBackend();
  const std::unique_ptr<Device> device = backend->createDevice();
  const Program program(loadGraph(folder / "model.onnx"), backend, evaluateOp);
  Context context(program);
  const MappedFile file = mapFile(folder / "input");
  const Tensor input =
      Tensor::borrow(program.graph().inputs()[0].value.element(), shape, file.bytes.data());
  if (input.byteSize() != file.bytes.size())
    fail("the input is not of the shape {}", listOf(shape));
  const std::vector<Tensor> inputs = {onDevice(*device, input)};
  std::vector<Tensor> outputs = context.runOnDevice(inputs);
  for (int runs = 0; std::cin >> runs;) {
    const double milliseconds = millisecondsOf(runs, [&] { context.run(inputs, outputs); });
    writeOutput(folder, onHost(*device, outputs[0]));
    std::cout << milliseconds << std::endl;
  }
}

// The model's outputs are a token, its logit, and then the caches, in the order of their inputs.
void serveDecoder(const std::filesystem::path& folder, int64_t prompt) {
  Graph graph = loadGraph(folder / "model.onnx");
  std::vector<Tie> ties;
  for (size_t i = 1; i < graph.inputs().size(); ++i)
    ties.push_back({graph.outputs().at(i + 1).name, graph.inputs()[i].name});
  const ElementType element = graph.outputs().at(1).value.element();
  Decoder decoder(Program(std::move(graph), createCudaBackend(), evaluateOp, ties));
  const MappedFile file = mapFile(folder / "input");
  const auto feed = [&](int64_t count) {
    const size_t start = decoder.length() * sizeof(int64_t);
    if (start + count * sizeof(int64_t) > file.bytes.size()) fail("the input has too few tokens");
    return decoder.run(
        std::array{Tensor::borrow(ElementType::I64, {1, count}, file.bytes.data() + start)});
  };
  feed(prompt);
  for (int steps = 0; std::cin >> steps;) {
    decoder.rewind(prompt);
    std::vector<double> logits;
    const double milliseconds =
        millisecondsOf(steps, [&] { logits.push_back(feed(1)[1].at(0).real()); });
    writeOutput(folder, Tensor::ofReals(element, {steps}, logits));
    std::cout << milliseconds << std::endl;
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    const auto number = [&](size_t i) { return std::stol(words[i]); };
    if (words.size() == 4 && words[0] == "gemm") {
      for (const ElementType element : {ElementType::F32, ElementType::F16})
        raceProduct(element, number(1), number(2), number(3));
    } else if (words.size() >= 2 && words[0] == "model") {
      Extents shape;
      for (size_t i = 2; i < words.size(); ++i) shape.push_back(number(i));
      serveModel(words[1], shape);
    } else if (words.size() == 3 && words[0] == "decode") {
      serveDecoder(words[1], number(2));
    } else {
      fail("usage: cuda-race gemm M K N | model DIR EXTENT... | decode DIR PROMPT");
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 2;
  }
}
