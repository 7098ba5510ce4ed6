// A float16 model has two right answers: with each node rounded, and with float32 between them.

#include "faults.h"
#include "mir/intermediates.h"

namespace mir::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::string_view kUnit = R"(input %x: f16[1, 2]
                                      %squares = Mul %x, %x
                                      %sum = Reduce %squares {kind = sum, axes = [1]}
                                      %length = Sqrt %sum
                                      %y = Div %x, %length)";

Tensors overflowing() { return {reals({1, 2}, {300, 400}, ElementType::F16)}; }

TEST(VerifyFloat16, AcceptsBothAnswersAndChecksEveryStep) {
  for (const bool optimize : {false, true}) {
    const VerifyOptions options = {.load = {.optimize = optimize}};
    const Verdict wide = verifyModel(modelOf(kUnit), overflowing(), createBackend({}), options);
    EXPECT_TRUE(wide.passes()) << wide.toString();
    EXPECT_THAT(wide.unchecked, IsEmpty()) << wide.toString();
    EXPECT_TRUE(wide.outputs.at(0).second.agrees());
    EXPECT_THAT(wide.toString(), HasSubstr("keeps float32"));

    const Verdict rounded =
        verifyModel(modelOf(kUnit), overflowing(), createBackend({.name = "interpreter"}), options);
    EXPECT_TRUE(rounded.passes()) << rounded.toString();
    EXPECT_THAT(rounded.notes, IsEmpty());
  }
}

TEST(VerifyFloat16, BlamesAWrongKernelWhereRoundingWouldOverflow) {
  class WideAndFaulty : public FaultyBackend {
   public:
    using FaultyBackend::FaultyBackend;
    std::vector<Rule> loweringRules() const override { return createBackend({})->loweringRules(); }
  };
  const auto tooLarge = [](const Op& op, const Tensors& in, const Launch& /*launch*/) {
    Tensor y = evaluateOp(op, in)[0];
    y.elements<float>()[0] *= 1.01F;
    return y;
  };
  const Verdict verdict = verifyModel(modelOf(kUnit), overflowing(),
                                      std::make_shared<WideAndFaulty>("Reduce", tooLarge));
  ASSERT_TRUE(verdict.fault) << verdict.toString();
  EXPECT_EQ(verdict.fault->kind, Fault::Kind::Kernel);
  EXPECT_EQ(verdict.fault->name, "Reduce");
}

TEST(VerifyFloat16, ADumpHasTheModelsTypeAndTheRunsValue) {
  const std::vector<std::string> names = {"length"};
  const RunWithIntermediates run =
      runAndFetch(modelOf(kUnit), overflowing(), names, createBackend({}), {.optimize = false});
  const auto& [length, isRecomputed] = run.intermediates.at(0);
  EXPECT_EQ(length, reals({1, 1}, {500}, ElementType::F16));
  EXPECT_FALSE(isRecomputed);
}

}  // namespace
}  // namespace mir::test
