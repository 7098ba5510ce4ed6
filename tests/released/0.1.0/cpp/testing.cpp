// The testing library, and its matchers for GoogleTest.

#include <mir/builder.h>
#include <mir/golden.h>
#include <mir/gtest.h>
#include <mir/intermediates.h>
#include <mir/partial_backend.h>
#include <mir/test_case.h>
#include <mir/verifier.h>

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "check.h"

namespace app {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::Not;

constexpr const char* kAffine = "models/affine.onnx";

std::shared_ptr<const Backend> cpuBackend() { return createBackend({.name = "cpu"}); }

/// Whatever float32 step it is offered, it writes a wrong first element and no other.
class WrongBackend : public PartialBackend {
 public:
  WrongBackend() : PartialBackend(cpuBackend()) {}

  std::string_view name() const override { return "wrong"; }
  std::unique_ptr<Kernel> claim(const Step& step, const Plan& /*plan*/) const override {
    if (step.results[0].type.element != ElementType::F32) return nullptr;
    return std::make_unique<WrongKernel>();
  }

 private:
  struct WrongKernel : Kernel {
    void run(const Launch& launch) const override {
      storeScalar(ElementType::F32, launch.results[0].data, Scalar::ofReal(1e6));
    }
  };
};

Tensors wrongOutputs(std::span<const Tensor> /*inputs*/) {
  return {f32Tensor({2, 2}, {9, 9, 9, 9})};
}

TEST(Matchers, CompareTensors) {
  const Tensor want = f32Tensor({2}, {1, 2});
  const Tensor got = f32Tensor({2}, {1, 2.1});
  EXPECT_THAT(want.clone(), AgreesWith(want));
  EXPECT_THAT(got, Not(AgreesWith(want)));
  EXPECT_THAT(got, AgreesWith(want, {.relative = 0.1, .absolute = 0}));
  EXPECT_EQ(::testing::PrintToString(want), "f32[2]");
}

TEST(Matchers, RunEveryReleasedGolden) {
  const std::vector<fs::path> folders = TestCase::find("goldens");
  EXPECT_EQ(folders.size(), 11);
  for (const fs::path& folder : folders) EXPECT_THAT(TestCase(folder), PassesOn(cpuBackend()));
}

TEST(Matchers, RunAnyFunction) {
  const TestCase affine("goldens/affine");
  const Session session("files/affine.mir");
  const TestCase::Runner runner = [&](std::span<const Tensor> x) { return session.run(x); };
  EXPECT_THAT(affine, PassesWith(runner));
  EXPECT_THAT(affine, Not(PassesWith(wrongOutputs)));
  EXPECT_THAT(affine, Not(PassesOn(std::make_shared<WrongBackend>(), {.precision = "f32"})));
}

TEST(Cases, ReadAReleasedFolder) {
  TestCase encoder("goldens/encoder");
  EXPECT_EQ(encoder.folder(), "goldens/encoder");
  EXPECT_EQ(encoder.model(), "goldens/encoder/model.onnx");
  EXPECT_EQ(encoder.signature().outputs, (Names{"hidden", "pooled"}));
  ASSERT_EQ(encoder.dataSets().size(), 1);
  EXPECT_EQ(encoder.inputs(encoder.dataSets()[0]).at(1).shape(), (Extents{2, 7}));

  // As its data.json has them.
  ASSERT_EQ(encoder.tolerances().size(), 2);
  EXPECT_DOUBLE_EQ(encoder.tolerances()[0].relative, 9.2e-6);
  EXPECT_DOUBLE_EQ(encoder.tolerances()[1].absolute, 4.5e-6);
}

TEST(Cases, CheckOutputs) {
  TestCase affine("goldens/affine");
  const std::vector<OutputCheck> checks = affine.run(wrongOutputs);
  ASSERT_EQ(checks.size(), 1);
  EXPECT_EQ(checks[0].dataSet, affine.dataSets()[0]);
  EXPECT_EQ(checks[0].output, "y");
  EXPECT_FALSE(checks[0].comparison.agrees());
  EXPECT_FALSE(checks[0].toString().empty());

  affine.tolerances()[0].absolute = 100;
  EXPECT_TRUE(affine.check(checks[0].dataSet, wrongOutputs({}))[0].comparison.agrees());
}

TEST(Goldens, HoldTheInterpretersOutputs) {
  const GoldenOptions options = {.import = {}, .precision = "bf16", .perNode = true};
  const Golden golden = writeGolden(kAffine, affineInputs(), "testing-golden", options);
  EXPECT_EQ(golden.nodeCases, 3);
  const Golden::Output& y = golden.outputs.at(0);
  EXPECT_EQ(y.name, "y");
  EXPECT_EQ(y.type.toString(), "f32[2, 2]");
  EXPECT_GT(y.tolerance.relative + y.tolerance.absolute, 0);
  EXPECT_EQ(y.unstable + y.notFinite, 0);

  const TestCase written("testing-golden");
  EXPECT_THAT(written, PassesWith([](std::span<const Tensor>) { return affineOutputs(); }));
  EXPECT_THAT(written, Not(PassesWith(wrongOutputs)));
}

TEST(Goldens, StartFromSeededInputs) {
  const Graph graph = loadGraph("files/encoder.mir");
  const Tensors inputs = makeInputs(graph, 5);
  EXPECT_EQ(inputs, makeInputs(graph, 5));
  EXPECT_EQ(makeInputs(graph).size(), 2);
  writeGolden("files/encoder.mir", inputs, "testing-seeded");
  EXPECT_THAT(TestCase("testing-seeded"), PassesOn(cpuBackend()));
}

TEST(Verifier, FindsNoFaultInTheCpuBackend) {
  const TestCase encoder("goldens/encoder");
  const Tensors inputs = encoder.inputs(encoder.dataSets()[0]);
  const Verdict verdict = verifyModel(encoder.model(), inputs, cpuBackend());
  EXPECT_FALSE(verdict.fault.has_value()) << verdict.toString();
  EXPECT_GT(verdict.rewrites + verdict.steps, 0);
  ASSERT_EQ(verdict.outputs.size(), 2);
  EXPECT_EQ(verdict.outputs[1].first, "pooled");
  EXPECT_TRUE(verdict.outputs[1].second.agrees());
  for (const std::string& note : verdict.notes) EXPECT_FALSE(note.empty());
}

// The verifier's answer if it finds nothing, which no test here expects.
const Fault kNoFault = {Fault::Kind::Plan, "none", {}, ""};

TEST(Verifier, BlamesAWrongKernel) {
  const auto backend = std::make_shared<WrongBackend>();
  const Verdict verdict =
      verifyModel(kAffine, affineInputs(), backend, {.reproducer = "testing-reproducer"});
  const Fault fault = verdict.fault.value_or(kNoFault);
  ASSERT_EQ(fault.kind, Fault::Kind::Kernel);
  EXPECT_FALSE(fault.name.empty());
  EXPECT_FALSE(fault.detail.empty());
  EXPECT_GT(fault.reproducerNodes, 0);
  EXPECT_THAT(TestCase(fault.reproducer), PassesOn(cpuBackend()));
  EXPECT_THAT(TestCase(fault.reproducer), Not(PassesOn(backend)));
}

TEST(Verifier, BlamesAWrongRule) {
  const auto dropRelu = [](Operation& root) {
    return root.is(Function::Relu) ? replaced(root, root.operand(0)) : noMatch();
  };
  const VerifyOptions options = {.load = {.rules = {{"drop-relu", priority::kSimplify, dropRelu}}}};
  const Verdict verdict = verifyModel(kAffine, affineInputs(), cpuBackend(), options);
  const Fault fault = verdict.fault.value_or(kNoFault);
  EXPECT_EQ(fault.kind, Fault::Kind::Rule);
  EXPECT_EQ(fault.name, "drop-relu");
  EXPECT_THAT(fault.sources, Contains("make_y"));
}

TEST(Intermediates, AreFetchedByName) {
  const Names names = {"product", "y"};
  for (const bool optimizes : {true, false}) {
    const RunWithIntermediates run =
        runAndFetch(kAffine, affineInputs(), names, cpuBackend(), {.optimize = optimizes});
    EXPECT_TRUE(haveSameValues(run.outputs, affineOutputs()));
    const Intermediate& unbiased = run.intermediates.at(0);
    EXPECT_THAT(unbiased.tensor, AgreesWith(f32Tensor({2, 2}, {-8, 24, 7, -4})));
    EXPECT_FALSE(run.intermediates.at(1).isRecomputed);
  }
}

}  // namespace app
