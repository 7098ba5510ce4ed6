#include "faults.h"
#include "mir/builder.h"
#include "mir/golden.h"

namespace mir::test {
namespace {

// Lowers Silu to Relu, which is wrong.
class MislowersSilu : public PartialBackend {
 public:
  MislowersSilu() : PartialBackend(createBackend({.threads = 1})) {}

  std::string_view name() const override { return "mislowering"; }
  std::unique_ptr<Kernel> claim(const Step& /*step*/, const Plan& /*plan*/) const override {
    return nullptr;
  }
  std::vector<Rule> loweringRules() const override {
    const auto lower = [](Operation& root) {
      if (!root.is(Function::Silu)) return noMatch();
      return replaced(root, apply(Function::Relu, {root.operand(0)}));
    };
    return {{"lower-silu", 0, lower}};
  }
};

constexpr std::string_view kSilu = "input %x: f32[5]\n%y = Silu %x";

Verdict verdictOn(const Graph& graph, const VerifyOptions& options = {}) {
  return verifyModel(ModelSource::ofBytes(toText(graph)), makeInputs(graph),
                     std::make_shared<MislowersSilu>(), options);
}

void expectLoweringBlamed(const Verdict& verdict) {
  ASSERT_TRUE(verdict.fault) << verdict.toString();
  EXPECT_EQ(verdict.fault->kind, Fault::Kind::Rule);
  EXPECT_EQ(verdict.fault->name, "lower-silu");
}

TEST(VerifyLowering, BlamesTheBackendsRuleWithOrWithoutThePasses) {
  expectLoweringBlamed(verdictOn(graphOf(kSilu)));
  expectLoweringBlamed(verdictOn(graphOf(kSilu), {.load = {.optimize = false}}));
  EXPECT_TRUE(verdictOn(graphOf(kSilu), {.load = {.disabledPasses = {"lower-silu"}}}).passes());
}

TEST(VerifyLowering, BlamesItInABody) {
  Graph graph;
  const Body body = std::make_shared<Graph>(graphOf(kSilu));
  const Value rows = graph.addInput("rows", {ElementType::F32, {3, 5}});
  graph.addOutput("y", graph.add(ops::Scan{.body = body}, {rows}));
  expectLoweringBlamed(verdictOn(graph));
}

}  // namespace
}  // namespace mir::test
