#include "mir/text.h"

#include "mir/builder.h"
#include "mir/interpreter.h"
#include "support/graphs.h"

namespace mir::test {
namespace {

void expectRoundTrip(const Graph& graph, const Bindings& bindings = {}) {
  const std::string text = toText(graph);
  const Graph parsed = parseText(text);
  EXPECT_EQ(toText(parsed), text);
  expectAgreement(interpret(parsed, randomInputs(graph, bindings)),
                  interpret(graph, randomInputs(graph, bindings)), {0, 0});
}

TEST(Text, KeepsAttributesFormulasAndRequirements) {
  expectRoundTrip(graphOf(R"(input %x: f32[batch, "seq + 1", 4]
                             input %w: f32[5, k]
                             require batch <= 9 else "a small batch"
                             %i = Iota {extent = min(batch, 3) + div(k + 1, 2)}
                             %p = FullyConnected %x, %w, f32[5](1, -0, inf, nan, 1e-40) {scale = 0.1, perm_b = [1, 0], epilogue = t = Add($0, $1); f16(Mul(t, Max(t, f32(-2))))} from "fc", "act"
                             output "p" = %p
                             output "i" = %i)"),
                  sizes({{"batch", 2}, {"seq + 1", 3}, {"k", 4}}));
}

TEST(Text, KeepsSmallAndLargeConstantsOfEveryType) {
  for (int type = 0; type <= static_cast<int>(ElementType::Bool); ++type) {
    Graph graph;
    for (const int64_t size : {0, 3, 100, 101, 102}) {
      graph.addOutput(std::to_string(size),
                      constant(graph, randomTensor(static_cast<ElementType>(type), {size}, 1)));
    }
    expectRoundTrip(graph);
  }
}

TEST(Text, KeepsTheLowestIntegerAnywhereInAnExtent) {
  const Dim a = Dim::symbol("a");
  const Dim b = Dim::symbol("b");
  Graph graph;
  graph.addInput("x", {ElementType::F32, {a, b}});
  graph.addOutput("y", dims(graph, {INT64_MIN, a + INT64_MIN, a + b * INT64_MIN}, {3}));
  expectRoundTrip(graph, sizes({{"a", 2}, {"b", 1}}));
}

TEST(Text, AnyNameStaysText) {
  const std::string name = "a \"b\"\n# \\ %c \xff é";
  Graph graph;
  const Value x = graph.addInput(name, {ElementType::F32, {Dim::symbol(name)}});
  graph.setCurrentSources({name});
  graph.addOutput(name, x + graph.addInput("0", {ElementType::F32, {}}));
  const Graph parsed = parseText(toText(graph));
  EXPECT_EQ(parsed.inputs()[0].name, name);
  EXPECT_EQ(parsed.inputs()[1].name, "0");
  EXPECT_EQ(parsed.outputs()[0].value.producer().sources()[0], name);
  expectRoundTrip(graph, sizes({{name, 2}}));
}

TEST(Text, ReadsWindowsLineEndingsAndAByteOrderMark) {
  EXPECT_EQ(toText(parseText(
                "\xEF\xBB\xBFmir 1\r\n\r\ninput %x: f32[2] # note\r\noutput \"y\" = %x\r\n")),
            "mir 1\ninput %x: f32[2]\noutput \"y\" = %x\n");
}

TEST(Text, ErrorsNameTheLineAndTheCause) {
  for (const auto& example : std::vector<std::pair<std::string, std::string>>{
           {"%y = Frobnicate %x", "line 3: there is no operation 'Frobnicate'"},
           {"%y = Neg %z", "line 3: the value 'z' is not defined"},
           {"%y = Neg %x : f32[3]", "line 3: the result has type f32[2, 3], not f32[3]"},
           {"%y = Transpose %x {perm = [0, 0]}", "not a permutation"},
           {"%y = FullyConnected %x, %x", "inner dimensions of [2, 3] and [2, 3]"},
           {"%y = Add %x, i32(1)", "different types, f32 and i32"},
           {"%y = Slice %x {axis = 1, start = 2, extent = 2}", "must lie within axis 1"},
           {"%y = Iota {extent = n}", "dimension 'n'"},
           {"%y = Constant {value = f32[100] @0}", "too short to hold f32[100]"},
           {"%y = Constant {value = f32[9] @0}", "data @0 is missing"}}) {
    EXPECT_THAT([&] { graphOf("input %x: f32[2, 3]\n" + example.first); },
                refusesWith(example.second));
  }
}

}  // namespace
}  // namespace mir::test
