// Where rounding alone can give NaN, any value passes, and the verdict must say so.

#include "faults.h"
#include "mir/builder.h"
#include "mir/golden.h"

namespace mir::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// A row of sums that are this near overflow could become anything, in another order.
constexpr double kHuge = 1e37;
constexpr std::string_view kSums = R"(
  input %x: f32[2, 3]
  %y = Reduce %x {kind = sum, axes = [1]} from "total")";

// Gives 7 for the first `count` sums.
std::shared_ptr<const Backend> spoiling(int64_t count) {
  return std::make_shared<FaultyBackend>("Reduce",
                                         [count](const Op& op, const Tensors& in, const Launch&) {
                                           Tensor y = evaluateOp(op, in)[0];
                                           std::fill_n(y.elements<float>().begin(), count, 7.0F);
                                           return y;
                                         });
}

TEST(Unchecked, ElementsAreCounted) {
  const Tensor x = reals({2, 3}, {kHuge, kHuge, kHuge, 1, 2, 3});
  const Verdict verdict = verifyModel(modelOf(kSums), {&x, 1}, spoiling(1));
  EXPECT_FALSE(verdict.fault);
  EXPECT_EQ(verdict.steps, 1);
  EXPECT_THAT(verdict.toString(),
              AllOf(HasSubstr("unchecked: 1 of 2 elements of step 0, 'Reduce' (node 'total')"),
                    Not(HasSubstr("not by a fault"))));
  EXPECT_THAT(verdict.uncheckedOutputs, IsEmpty());
}

TEST(Unchecked, ElementsDoNotHideAFaultInTheOthers) {
  const Tensor x = reals({2, 3}, {kHuge, kHuge, kHuge, 1, 2, 3});
  EXPECT_TRUE(verifyModel(modelOf(kSums), {&x, 1}, spoiling(2)).fault);
}

TEST(Unchecked, AnOutputOfNothingElseIsNotCalledChecked) {
  const Tensor x = reals({2, 3}, {kHuge, kHuge, kHuge, kHuge, kHuge, kHuge});
  // The exact step after it can't vouch for it either.
  const std::string negated = "input %x: f32[2, 3]\n%0 = Reduce %x {axes = [1]}\n%y = Neg %0";
  for (const auto& [text, steps] : {std::pair(std::string(kSums), 0), {negated, 1}}) {
    const Verdict verdict = verifyModel(modelOf(text), {&x, 1}, spoiling(2));
    EXPECT_FALSE(verdict.passes());
    EXPECT_EQ(verdict.steps, steps);
    EXPECT_THAT(verdict.uncheckedOutputs, ElementsAre("y"));
    EXPECT_THAT(verdict.toString(), HasSubstr("output 'y': not checked"));
  }
}

TEST(Unchecked, ARewriteIsReportedToo) {
  const Rule wrong = {"sum-to-max", 0, [](Operation& root) {
                        const auto* sum = root.as<ops::Reduce>();
                        if (sum == nullptr || sum->kind != ops::Reduction::Sum) return noMatch();
                        return replaced(root, reduce(ops::Reduction::Max, root.operand(0), {1}));
                      }};
  const Tensor x = reals({2, 3}, {kHuge, kHuge, kHuge, kHuge, kHuge, kHuge});
  const Verdict verdict =
      verifyModel(modelOf(kSums), {&x, 1}, createBackend({}), {.load = {.rules = {wrong}}});
  EXPECT_EQ(verdict.rewrites, 0);
  EXPECT_FALSE(verdict.passes());
  EXPECT_THAT(verdict.toString(), HasSubstr("2 of 2 elements of the rule 'sum-to-max'"));
}

TEST(Unchecked, AComparisonDoesNotSayThatTheyAgree) {
  const Tensor got = reals({2}, {5, 1});
  const Tensor want = reals({2}, {0, 1});
  EXPECT_EQ(compareWithin(got, want, std::array{HUGE_VAL, 0.0}).toString(),
            "1 of 2 elements could not be checked, and the rest agree");
  EXPECT_EQ(compareWithin(got, want, std::array{HUGE_VAL, HUGE_VAL}).toString(),
            "none of the 2 elements could be checked");
}

TEST(Unchecked, AGoldenOfLargeDoublesHasAFiniteTolerance) {
  const Tensor x = reals({2}, {1e200, 3e200}, ElementType::F64);
  const Scratch folder;
  const Golden golden =
      writeGolden(modelOf("input %x: f64[2]\n%y = Reduce %x {axes = [0]}"), {&x, 1}, folder.path);
  EXPECT_LT(golden.outputs.at(0).tolerance.absolute, 1e190);
}

}  // namespace
}  // namespace mir::test
