#include "support/graphs.h"

#include <fmt/format.h>

#include <random>

#include "mir/interpreter.h"
#include "mir/passes.h"
#include "mir/program.h"
#include "mir/text.h"

namespace mir::test {
namespace {

std::string withRandomConstants(std::string text) {
  constexpr std::string_view kKeyword = "random ";
  for (size_t start = 0; (start = text.find(kKeyword, start)) != std::string::npos;) {
    const size_t end = text.find(']', start) + 1;
    const std::string typeText =
        text.substr(start + kKeyword.size(), end - start - kKeyword.size());
    const Type type =
        parseText("mir 1\ninput %x: " + typeText + "\noutput \"x\" = %x").inputs()[0].value.type();
    const Tensor tensor = randomTensor(type.element, evaluate(type.shape, {}), 1000 + start);
    text.replace(start, end - start,
                 fmt::format("{}({})", typeText, fmt::join(tensor.toReals(), ", ")));
  }
  return text;
}

}  // namespace

Graph graphOf(std::string_view text) {
  const bool hasOutput = text.find("output \"") != std::string_view::npos;
  return parseText("mir 1\n" + withRandomConstants(std::string(text)) +
                   (hasOutput ? "" : "\noutput \"y\" = %y"));
}

Graph optimized(const Graph& graph) {
  Graph copy = graph.clone();
  optimize(copy, standardRules(evaluateOp));
  return copy;
}

Bindings sizes(std::initializer_list<std::pair<std::string_view, int64_t>> values) {
  Bindings bindings;
  for (const auto& [name, value] : values) bindings.set(name, value);
  return bindings;
}

Tensor randomTensor(ElementType element, const Extents& shape, uint32_t seed) {
  std::mt19937 random(seed);
  Tensor tensor(element, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const auto draw = static_cast<int64_t>(random());
    const int64_t integer =
        element == ElementType::Bool ? draw % 2 : draw % 7 - (isSigned(element) ? 3 : 0);
    tensor.set(i, isFloat(element) ? Scalar::ofReal(static_cast<double>(draw) * 0x1p-31 - 1)
                                   : Scalar::ofInteger(integer));
  }
  return tensor;
}

std::vector<Tensor> randomInputs(const Graph& graph, const Bindings& bindings) {
  std::vector<Tensor> inputs;
  for (const NamedValue& input : graph.inputs()) {
    inputs.push_back(randomTensor(input.value.element(), evaluate(input.value.shape(), bindings),
                                  inputs.size()));
  }
  return inputs;
}

Tensor reals(Extents shape, std::initializer_list<double> values, ElementType element) {
  return Tensor::ofReals(element, std::move(shape), values);
}

Tensor integers(Extents shape, std::initializer_list<int64_t> values, ElementType element) {
  return Tensor::ofIntegers(element, std::move(shape), values);
}

void expectAgreement(const std::vector<Tensor>& got, const std::vector<Tensor>& want,
                     const Tolerance& tolerance) {
  ASSERT_EQ(got.size(), want.size());
  for (size_t i = 0; i < got.size(); ++i) {
    const Comparison comparison = compare(got[i], want[i], tolerance);
    EXPECT_TRUE(comparison.agrees())
        << comparison.toString() << ", in output " << i << ", " << want[i].type().toString();
  }
}

void expectBackendAgrees(const std::shared_ptr<const Backend>& backend, const Graph& graph,
                         const std::vector<std::vector<Tensor>>& inputSets,
                         const Tolerance& tolerance) {
  expectBackendGives(backend, graph, inputSets, interpretEach(graph, inputSets), tolerance);
}

std::vector<std::vector<Tensor>> interpretEach(const Graph& graph,
                                               const std::vector<std::vector<Tensor>>& inputSets) {
  std::vector<std::vector<Tensor>> outputs;
  for (const std::vector<Tensor>& inputs : inputSets) outputs.push_back(interpret(graph, inputs));
  return outputs;
}

void expectBackendGives(const std::shared_ptr<const Backend>& backend, const Graph& graph,
                        const std::vector<std::vector<Tensor>>& inputSets,
                        const std::vector<std::vector<Tensor>>& expected,
                        const Tolerance& tolerance) {
  for (const bool fuse : {false, true}) {
    SCOPED_TRACE(fuse ? "optimised" : "unoptimised");
    const Program program(fuse ? optimized(graph) : graph.clone(), backend, evaluateOp);
    for (size_t step = 0; step < program.plan().steps.size(); ++step) {
      EXPECT_FALSE(program.isFallback(step))
          << program.plan().steps[step].kind << " was left to the interpreter";
    }
    Context context(program);
    for (size_t i = 0; i < inputSets.size(); ++i)
      expectAgreement(context.run(inputSets[i]), expected[i], tolerance);
  }
}

void expectBackendAgrees(const std::shared_ptr<const Backend>& backend, std::string_view text,
                         const std::vector<Bindings>& sizeSets, const Tolerance& tolerance) {
  SCOPED_TRACE(std::string(text));
  const Graph graph = graphOf(text);
  std::vector<std::vector<Tensor>> inputSets;
  for (const Bindings& bindings : sizeSets) inputSets.push_back(randomInputs(graph, bindings));
  expectBackendAgrees(backend, graph, inputSets, tolerance);
}

}  // namespace mir::test
