#include "faults.h"
#include "mir/interpreter.h"
#include "verifier/example.h"

namespace mir::test {
namespace {

// Halving n would put the index out of range.
TEST(Shrinking, KeepsAnExampleThatTheInterpreterCanRun) {
  const Graph graph = graphOf("input %x: f32[n]\n%y = Gather %x, i64(5)");
  const auto keepsTheSymbol = [](const checking::Example& example) {
    const Value y = example.graph.outputs()[0].value;
    const bool isKept =
        y.definedBy<ops::Gather>() != nullptr && !y.producer().operand(0).extent(0).isConstant();
    return isKept ? std::optional<size_t>(0) : std::nullopt;
  };
  const checking::Example smallest =
      checking::shrink({graph.clone(), randomInputs(graph, sizes({{"n", 16}}))}, keepsTheSymbol);
  EXPECT_EQ(smallest.inputs[0].shape(), Extents{8});
}

}  // namespace
}  // namespace mir::test
