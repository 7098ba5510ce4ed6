#include <atomic>
#include <cstdlib>

#include "mir/cpu_backend.h"
#include "mir/interpreter.h"
#include "mir/program.h"
#include "mir/text.h"
#include "support/graphs.h"

namespace {
std::atomic<int64_t> allocations = 0;
}

void* operator new(size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return operator new(bytes);
}
void* operator new(size_t bytes, std::align_val_t alignment) {
  ++allocations;
  const auto unit = static_cast<size_t>(alignment);
  return std::aligned_alloc(unit, (bytes / unit + 1) * unit);
}
void* operator new(size_t bytes, std::align_val_t alignment,
                   const std::nothrow_t& /*tag*/) noexcept {
  return operator new(bytes, alignment);
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}

namespace mir::test {
namespace {

TEST(Program, ARepeatedRunAllocatesNothing) {
  const Graph graph = graphOf(R"(input %x: f32[2, 8, n]
                                 input %w: f32[8, 8, 3]
                                 input %i: i64[5]
                                 %c = Conv %x, %w {strides = [1], dilations = [1], pads_before = [1], pads_after = [1]}
                                 %d = Conv %c, random f32[8, 1, 1] {strides = [1], dilations = [1], pads_before = [0], pads_after = [0], groups = 8}
                                 %p = Pool %d {kind = max, kernel = [2], strides = [1], dilations = [1], pads_before = [1], pads_after = [0], extents = [n]}
                                 %t = Transpose %p {perm = [0, 2, 1]}
                                 %n = Norm %t {epsilon = 0.1}
                                 %a = Attention %n, %t, %t
                                 %f = FullyConnected %a, random f32[8, 16]
                                 %g = Gather %f, %i {axis = 2}
                                 %e = Gelu %g
                                 %s = Softmax %e {axis = 1}
                                 %y = Reduce %s {kind = sum, axes = [2]})");
  Context context(Program(graph.clone(), createCpuBackend({.threads = 2}), evaluateOp));
  const std::vector<Tensor> inputs = randomInputs(graph, sizes({{"n", 300}}));
  const int64_t atStart = allocations;
  std::vector<Tensor> outputs = context.run(inputs);
  const int64_t afterFirst = allocations;
  context.run(inputs, outputs);
  const int64_t afterSecond = allocations;
  EXPECT_GT(afterFirst, atStart);
  EXPECT_EQ(afterSecond, afterFirst);
  expectAgreement(outputs, interpret(graph, inputs));
}

TEST(Scan, ARepeatedRunAllocatesNothing) {
  const Graph graph = parseText(R"(mir 1
      input %start: f32[batch, 2]
      input %x: f32[steps, batch, 2]
      body ^0
        input %h: f32[batch, 2]
        input %row: f32[batch, 2]
        %next = FullyConnected %h, f32[2, 2](1, 2, 3, 4), %row {epilogue = Tanh(Add($0, $1))}
        output "0" = %next
        output "1" = %next
      end
      %last, %all = Scan %start, %x {body = ^0, states = 1}
      output "all" = %all)");
  Context context(Program(graph.clone(), createCpuBackend({.threads = 2}), evaluateOp));
  const std::vector<Tensor> inputs = randomInputs(graph, sizes({{"batch", 3}, {"steps", 4}}));
  std::vector<Tensor> outputs = context.run(inputs);
  const int64_t afterFirst = allocations;
  context.run(inputs, outputs);
  const int64_t afterSecond = allocations;
  EXPECT_EQ(afterSecond, afterFirst);
  expectAgreement(outputs, interpret(graph, inputs));
}

}  // namespace
}  // namespace mir::test
