#include <cmath>

#include "faults.h"
#include "mir/golden.h"
#include "mir/intermediates.h"

namespace mir::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Verdict verdictOn(std::string_view text, const std::shared_ptr<const Backend>& backend,
                  const VerifyOptions& options = {}) {
  return verifyModel(modelOf(text), makeInputs(graphOf(text)), backend, options);
}

// Sums in float32, from the last term to the first.
Tensor sumBackwards(const Op& /*op*/, const Tensors& in, const Launch& /*launch*/) {
  const int64_t depth = in[0].shape()[1];
  const int64_t columns = in[1].shape()[1];
  Tensor y(ElementType::F32, {in[0].shape()[0], columns});
  for (int64_t i = 0; i < y.size(); ++i) {
    for (int64_t k = depth; k-- > 0;)
      y.elements<float>()[i] += in[0].elements<float>()[i / columns * depth + k] *
                                in[1].elements<float>()[k * columns + i % columns];
  }
  return y;
}

TEST(Verdict, TellsAccumulatedRoundingFromAFault) {
  const Verdict verdict =
      verdictOn(R"(
    input %x: f32[4, 300]
    %p = FullyConnected %x, random f32[300, 8] from "product"
    %s = Softmax %p {axis = 1, log = true} from "softmax"
    %t = Mul %s, 100000 from "stretch"
    %y = Sin %t from "sine")",
                std::make_shared<FaultyBackend>("FullyConnected", sumBackwards));
  EXPECT_FALSE(verdict.fault) << verdict.toString();
  EXPECT_FALSE(verdict.outputs.at(0).second.agrees());
  EXPECT_THAT(verdict.notes,
              ElementsAre(AllOf(HasSubstr("accumulated rounding"), HasSubstr("'sine'"))));
}

TEST(Verdict, AllowsALongPlainSumOfOneSign) {
  const Verdict verdict =
      verdictOn(R"(
    input %x: f32[3, 20000]
    input %w: f32[20000, 3]
    %a = Abs %x
    %b = Abs %w
    %y = FullyConnected %a, %b)",
                std::make_shared<FaultyBackend>("FullyConnected", sumBackwards));
  EXPECT_FALSE(verdict.fault) << verdict.toString();
}

TEST(Verdict, AllowsCoarseProductsOnlyIfTheyWereAskedFor) {
  const auto coarse = std::make_shared<FaultyBackend>(
      "FullyConnected", [](const Op& op, Tensors in, const Launch&) {
        for (Tensor& x : in)
          x = Tensor::ofReals(x.element(), x.shape(),
                              Tensor::ofReals(ElementType::BF16, x.shape(), x.toReals()).toReals());
        return evaluateOp(op, in)[0];
      });
  constexpr std::string_view kProduct =
      "input %x: f32[30, 64]\n %y = FullyConnected %x, random f32[64, 30]";
  EXPECT_TRUE(verdictOn(kProduct, coarse).fault);
  EXPECT_FALSE(verdictOn(kProduct, coarse, {.precision = "bf16"}).fault);
}

TEST(Verdict, AllowsOverflowThatDependsOnOrderOrWidth) {
  const Tensor large = reals({1, 3}, {-3e38, 3e38, 3e38});
  const Verdict ordered =
      verifyModel(modelOf("input %x: f32[1, 3]\n %y = FullyConnected %x, f32[3, 1](1, 1, 1)"),
                  {&large, 1}, std::make_shared<FaultyBackend>("FullyConnected", sumBackwards));
  EXPECT_FALSE(ordered.fault) << ordered.toString();
  EXPECT_FALSE(ordered.outputs.at(0).second.agrees());

  const Tensor half = reals({2}, {300, 1}, ElementType::F16);
  const Verdict widened =
      verifyModel(modelOf(R"(
    input %x: f16[2]
    %0 = Pow %x, 2
    %1 = Reduce %0 {kind = mean, axes = [0]}
    %2 = Add %1, 0.001
    %3 = Sqrt %2
    %y = Div %x, %3)"),
                  {&half, 1}, createBackend({}), {.load = {.disabledPasses = {"expand-power"}}});
  EXPECT_FALSE(widened.fault) << widened.toString();
}

TEST(Verdict, NamesTheNodeThatMakesTheFirstNaN) {
  const Verdict verdict = verdictOn(R"(
    input %x: f32[8]
    %0 = Tanh %x from "before"
    %1 = Sqrt %0 from "root"
    %y = Exp %1 from "after")",
                                    createBackend({}));
  EXPECT_FALSE(verdict.fault);
  EXPECT_THAT(verdict.notes,
              ElementsAre(HasSubstr("node 'root' (Sqrt) makes it from finite operands")));
}

constexpr std::string_view kShared = R"(
  input %x: f32[2, 4]
  %0 = Exp %x from "shared"
  %1 = Softmax %0 {axis = 1} from "softmax"
  %y = Add %0, %1 from "victim")";

TEST(Verdict, BlamesTheKernelThatOverwritesAndNotItsVictim) {
  const Verdict verdict =
      verdictOn(kShared, std::make_shared<FaultyBackend>(
                             "Softmax", [](const Op& op, const Tensors& in, const Launch& launch) {
                               *reinterpret_cast<float*>(launch.operands[0].data) = 0;
                               return evaluateOp(op, in)[0];
                             }));
  EXPECT_THAT(verdict.toString(), AllOf(HasSubstr("the kernel 'Softmax'"),
                                        HasSubstr("overwrote the result of node 'shared'")));
}

TEST(Verdict, BlamesAKernelThatThrows) {
  const Verdict verdict =
      verdictOn(kShared, std::make_shared<FaultyBackend>(
                             "Softmax", [](const Op&, const Tensors&, const Launch&) -> Tensor {
                               throw Error("out of registers");
                             }));
  EXPECT_THAT(verdict.toString(),
              AllOf(HasSubstr("the kernel 'Softmax'"), HasSubstr("out of registers")));
}

TEST(Verdict, NoticesAKernelThatIsRightOnlyOnce) {
  int runs = 0;
  const Verdict verdict =
      verdictOn(kShared, std::make_shared<FaultyBackend>(
                             "Softmax", [&](const Op& op, const Tensors& in, const Launch&) {
                               return ++runs == 1 ? evaluateOp(op, in)[0] : in[0];
                             }));
  EXPECT_THAT(verdict.toString(), HasSubstr("run 2 differs"));
}

TEST(Verdict, WritesAReproducerAsTextIfOnnxCannotSayIt) {
  const Scratch scratch;
  const auto backend = std::make_shared<FaultyBackend>(
      "Cumulative",
      changing<ops::Cumulative>([](ops::Cumulative& op) { op.kind = ops::Reduction::Min; }));
  const Verdict verdict =
      verdictOn("input %x: f32[9]\n %0 = Neg %x\n %y = Cumulative %0 {kind = max}", backend,
                {.reproducer = scratch.path});
  EXPECT_THAT(verdict.toString(), HasSubstr("(1 node)"));
  EXPECT_EQ(TestCase(scratch.path).model().filename(), "model.mir");
  EXPECT_THAT(TestCase(scratch.path), Not(PassesOn(backend)));
}

TEST(Verdict, ChecksTheBranchThatIsTakenWithTheSizesAroundIt) {
  const auto verdictFor = [](int condition) {
    const ModelSource model = modelOf(R"(
      input %x: f32[n]
      input %c: bool[]
      %twice = Concat %x, %x
      body ^0
        input %a: f32[2 * n]
        %b = Neg %a from "yes"
        output "0" = %b
      end
      body ^1
        input %a: f32[2 * n]
        %b = Neg %a from "no"
        output "0" = %b
      end
      %y = If %c, %twice, %twice {yes = ^0, no = ^1, results = [f32[2 * n]]}
      output "y" = %y)");
    const Rule dropsNeg = {"drops-neg", 0, [](Operation& root) {
                             return root.is(Function::Neg) ? replaced(root, root.operand(0))
                                                           : noMatch();
                           }};
    const Tensors inputs = {reals({2}, {1, 2}), integers({}, {condition}, ElementType::Bool)};
    return verifyModel(model, inputs, createBackend({}), {.load = {.rules = {dropsNeg}}})
        .toString();
  };
  EXPECT_THAT(verdictFor(1), HasSubstr("nodes: 'yes'"));
  EXPECT_THAT(verdictFor(0), HasSubstr("nodes: 'no'"));
}

TEST(Fetch, ShowsWhatTheBackendComputedInTheFusedPlan) {
  const ModelSource model = modelOf(R"(
    input %x: f32[1, 2]
    %p = FullyConnected %x, f32[2, 2](1, 0, 0, -2)
    %r = Relu %p
    %s = Softmax %r {axis = 1}
    %y = Neg %s)");
  const auto doubling = std::make_shared<FaultyBackend>(
      "FullyConnected", changing<ops::FullyConnected>([](ops::FullyConnected& op) {
        if (!op.epilogue.empty()) op.scale *= 2;
      }));
  const Tensor x = reals({1, 2}, {3, 1});
  const auto [outputs, fetched] =
      runAndFetch(model, {&x, 1}, std::vector<std::string>{"p", "r"}, doubling);
  EXPECT_TRUE(fetched.at(0).isRecomputed);
  EXPECT_THAT(fetched[0].tensor, AgreesWith(reals({1, 2}, {3, -2})));
  EXPECT_FALSE(fetched.at(1).isRecomputed);
  EXPECT_THAT(fetched[1].tensor, AgreesWith(reals({1, 2}, {6, 0})));
}

TEST(Matchers, ExplainAFailure) {
  const auto explain = [](const auto& matcher, const auto& value) {
    testing::StringMatchResultListener listener;
    EXPECT_FALSE(testing::ExplainMatchResult(matcher, value, &listener));
    return listener.str();
  };
  EXPECT_EQ(
      explain(AgreesWith(reals({2, 2}, {1, 2, 4, 8}), {0, 0.25}), reals({2, 2}, {1, 2.5, 5, 8})),
      "2 of 4 elements differ; the worst is at [1, 0]: 5 instead of 4 (absolute 1, relative 0.25, "
      "2097152 ULP, 4 times the tolerance)");
  EXPECT_EQ(explain(AgreesWith(reals({1}, {1})), integers({1}, {1})), "i64[1] instead of f32[1]");
  EXPECT_THAT(explain(AgreesWith(reals({1}, {1})), reals({1}, {NAN})),
              HasSubstr("nan instead of 1"));
  EXPECT_THAT(explain(AgreesWith(integers({1}, {INT64_MAX})), integers({1}, {INT64_MAX - 1})),
              HasSubstr("1 of 1"));

  const Scratch scratch;
  const Graph graph = graphOf(kShared);
  writeGolden(modelOf(kShared), makeInputs(graph), scratch.path);
  const TestCase golden(scratch.path);
  EXPECT_THAT(golden,
              PassesWith([&](std::span<const Tensor> inputs) { return interpret(graph, inputs); }));
  EXPECT_THAT(explain(PassesWith([](std::span<const Tensor> inputs) { return Tensors{inputs[0]}; }),
                      golden),
              HasSubstr("test_data_set_0: output 'y': 8 of 8 elements differ"));
  const auto backend = std::make_shared<FaultyBackend>(
      "Softmax", changing<ops::Softmax>([](ops::Softmax& op) { op.axis = 0; }));
  EXPECT_THAT(explain(PassesOn(backend), golden), HasSubstr("FAULT in the kernel 'Softmax'"));
}

}  // namespace
}  // namespace mir::test
