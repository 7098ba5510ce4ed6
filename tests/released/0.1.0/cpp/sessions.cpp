// Session, the loader, and ONNX in and out.

#include <mir/binary.h>
#include <mir/builder.h>
#include <mir/interpreter.h>
#include <mir/loader.h>
#include <mir/onnx/description.h>
#include <mir/onnx/exporter.h>
#include <mir/onnx/node.h>
#include <mir/session.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <memory>
#include <sstream>
#include <thread>
#include <utility>

#include "goldens.h"

namespace app {

namespace onnx = mir::onnx;

constexpr const char* kAffine = "models/affine.onnx";

std::string contentsOf(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

bool passesGolden(const Session& session, const std::string& name, double tolerance = 1e-4) {
  return haveSameValues(session.run(goldenInputs(name)), goldenOutputs(name), tolerance);
}

bool computesAffine(const Session& session) {
  return haveSameValues(session.run(affineInputs()), affineOutputs());
}

// Sessions

CASE(aSessionRunsOnTheCallersMemory) {
  Session session(kAffine);
  std::vector<float> x = {1, 2, 3};
  const Tensor input = Tensor::borrow(ElementType::F32, {1, 3}, x.data());
  const std::vector<Tensor> outputs = session.run({&input, 1});
  CHECK(outputs[0].elements<float>()[1] == 23);

  x = {4, 1, 0};
  std::vector<float> y(2, -1);
  Tensor output = Tensor::borrow(ElementType::F32, {1, 2}, y.data());
  session.run({&input, 1}, {&output, 1});
  CHECK(y == std::vector<float>{7.5, 0});

  session.releaseMemory();
  Session moved = std::move(session);
  CHECK(computesAffine(moved));
  moved = Session("files/affine.mir");
  CHECK(computesAffine(moved));
  CHECK(hasValues(outputs[0], {1, 2}, {0, 23}));
}

CASE(aSessionDescribesItsModel) {
  const Session session(goldenModel("encoder"));
  const std::vector<std::string>& inputs = session.inputNames();
  CHECK(inputs == Names{"ids", "mask"});
  CHECK(session.outputNames() == Names{"hidden", "pooled"});
  const onnx::Signature& signature = session.signature();
  CHECK(signature.inputs == inputs && signature.outputs == session.outputNames());
  CHECK(signature.inputTypes[1].element == ElementType::I64);
  CHECK(signature.outputTypes[0].element == ElementType::F32);
  const Graph* graph = session.graph();
  CHECK(graph->outputs()[1].value.type().toString() == "f32[batch, 16]");
}

CASE(aModelIsAFileOrBytesInAnyFormat) {
  using Format = ModelSource::Format;
  const std::vector<std::pair<std::string, Format>> files = {{kAffine, Format::Onnx},
                                                             {"files/affine.mir", Format::Binary},
                                                             {"files/affine.txt", Format::Text}};
  for (const auto& each : files) {
    const ModelSource file = std::filesystem::path(each.first);
    CHECK(file.format() == each.second && file.path() == each.first && file.name() == each.first);
    CHECK(computesAffine(Session(file)));

    const ModelSource bytes = ModelSource::ofBytes(contentsOf(each.first), "mine");
    CHECK(bytes.format() == each.second && bytes.name() == "mine");
    CHECK(contentsOf(bytes.path()) == contentsOf(each.first));
    CHECK(computesAffine(Session(bytes)));
    CHECK(haveSameValues(interpret(loadGraph(bytes), affineInputs()), affineOutputs()));
  }
}

CASE(backendsAreChosenByName) {
  for (const std::string& name : kGoldenNames) {
    CHECK(passesGolden(Session(goldenModel(name), BackendOptions{"cpu", 2, "f32"}), name));
    CHECK(passesGolden(Session("files/" + name + ".mir", {.name = "interpreter"}), name));
  }
  const BackendOptions rounded = {.name = "cpu", .threads = 1, .precision = "bf16"};
  CHECK(passesGolden(Session(goldenModel("encoder"), rounded), "encoder", 0.1));
  for (const char* name : {"cpu", "interpreter"}) {
    const std::shared_ptr<const Backend> backend = createBackend({.name = name});
    CHECK(backend->name() == name);
    CHECK(computesAffine(Session(kAffine, backend, {})));
  }
}

CASE(threadsShareASession) {
  const Session session(goldenModel("encoder"));
  bool otherPasses = false;
  std::thread other([&] { otherPasses = passesGolden(session, "encoder"); });
  const bool thisPasses = passesGolden(session, "encoder");
  other.join();
  CHECK(thisPasses && otherPasses);
}

CASE(aSessionTakesContainers) {
  const Tensors parts = {f32Tensor({1}, {1}), f32Tensor({2}, {2, 3})};
  const Tensors inputs = {Tensor::holding(Container::Sequence, ElementType::F32, parts),
                          Tensor::holding(Container::Optional, ElementType::F32, {})};
  const Session session(goldenModel("containers"));
  CHECK(session.signature().inputTypes[1].container == Container::Optional);
  const Tensors outputs = session.run(inputs);
  CHECK(outputs[0].items().size() == 3);
  CHECK(hasValues(outputs[0].items()[2], {3}, {1, 2, 3}));
  CHECK(hasValues(outputs[1], {}, {0}));
}

CASE(mistakesAreErrors) {
  const Session session(kAffine);
  CHECK_REFUSED(session.run(Tensors{}));
  CHECK_REFUSED(session.run(Tensors{Tensor(ElementType::F64, {2, 3})}));
  CHECK_REFUSED(session.run(Tensors{Tensor(ElementType::F32, {2, 4})}));
  CHECK(computesAffine(session));
  CHECK_REFUSED(Session("models/absent.onnx"));
  CHECK_REFUSED(Session(ModelSource::ofBytes(contentsOf("files/affine.mir").substr(0, 100))));
  CHECK_REFUSED(createBackend({.name = "no such backend"}));
}

CASE(aSessionsGraphRunsOnAnotherBackend) {
  for (const std::string& name : kGoldenNames) {
    const Session session(goldenModel(name));
    CHECK(passesGolden(session, name));
    std::ostringstream bytes;
    writeBinary(*session.graph(), bytes);
    const ModelSource saved = ModelSource::ofBytes(bytes.str());
    CHECK(passesGolden(Session(saved, {.name = "interpreter"}, {.optimize = false}), name));
    CHECK(passesGolden(Session(saved, {.name = "cpu"}), name));
  }
}

// Options for loading

CASE(dimensionsAreFixedInEveryFormat) {
  LoadOptions options;
  options.import.dimensions.set("batch", 2);
  for (const char* model : {kAffine, "files/affine.mir", "files/affine.txt"}) {
    const Session session(model, BackendOptions{}, options);
    CHECK(session.graph()->outputs()[0].value.shape() == Shape{2, 2});
    CHECK(computesAffine(session));
  }
}

// It changes the result, so that a run shows whether it fired.
Rewrite sineToCosine(Operation& root) {
  if (!root.is(Function::Sin)) return noMatch();
  return replaced(root, apply(Function::Cos, {root.operand(0)}));
}

double sineOfZero(const LoadOptions& options) {
  const ModelSource model = ModelSource::ofBytes(R"(mir 1
    input %x: f32[]
    %y = Sin %x from "sine"
    output "y" = %y)");
  const Session session(model, BackendOptions{}, options);
  return std::round(session.run(Tensors{f32Tensor({}, {0})})[0].at(0).real());
}

CASE(aRuleIsAddedExplainedAndDisabled) {
  const Rule rule = {"sine-to-cosine", priority::kSimplify, sineToCosine};
  Names sources;
  const auto explain = [&](const Remark& remark) {
    if (remark.rule == rule.name && remark.reason.empty()) sources = remark.sources;
  };
  CHECK(sineOfZero(LoadOptions{true, {}, {rule}, {}, explain}) == 1);
  CHECK(sources == Names{"sine"});
  CHECK(sineOfZero({.rules = {rule}, .import = {}, .explain = explain}) == 1);
  CHECK(sineOfZero({.optimize = false, .rules = {rule}}) == 0);
  CHECK(sineOfZero({.disabledPasses = {rule.name}, .rules = {rule}}) == 0);
}

CASE(aStandardRuleIsDisabled) {
  Names fired;
  LoadOptions options;
  options.disabledPasses = {"fuse-attention"};
  options.explain = [&](const Remark& remark) { fired.push_back(remark.rule); };
  CHECK(passesGolden(Session(goldenModel("encoder"), BackendOptions{}, options), "encoder"));
  CHECK(!fired.empty());
  CHECK(std::count(fired.begin(), fired.end(), "fuse-attention") == 0);
}

// The importer

void checkAttributes(const onnx::Node& node) {
  CHECK(node.hasAttribute("cap") && !node.hasAttribute("absent"));
  CHECK(node.integer("count") == 3 && node.integer("absent", 9) == 9);
  CHECK(node.number("absent", 0.5) == 0.5);
  CHECK(node.text("mode") == "tanh" && node.text("absent", "usual") == "usual");
  CHECK(node.flag("on") && !node.flag("absent") && node.flag("absent", true));
  CHECK(node.integers("sizes") == Integers{4, 5});
  CHECK(node.numbers("factors") == Reals{0.5, 0.25});
  CHECK(node.texts("words") == Names{"a", "b"});
  CHECK(hasValues(node.tensor("table"), {2}, {7, 8}));
  CHECK(node.elementType("to") == ElementType::F32);
  CHECK_REFUSED(node.integer("absent"));
}

void checkOperands(const onnx::Node& node) {
  CHECK(node.version() == 2);
  CHECK(node.inputCount() == 3 && node.outputCount() == 1 && node.wantsOutput(0));
  CHECK(node.has(0) && !node.has(1) && !node.optionalInput(1));
  CHECK(&node.input(0).graph() == &node.graph());
  CHECK(node.constant(2).toIntegers() == Integers{2, 3});
  CHECK(node.integersFrom("shape", 2) == Integers{2, 3});
}

// Y = reshape(cap * tanh(X / cap), shape)
onnx::Results convertSoftCap(const onnx::Node& node) {
  checkAttributes(node);
  checkOperands(node);
  const double cap = node.number("cap");
  return reshape(apply(Function::Tanh, {node.input(0) / cap}) * cap, node.extents(2));
}

onnx::Results convertToNegation(const onnx::Node& node) {
  const std::vector<Value> results = {apply(Function::Neg, {node.inputs()[0]})};
  return onnx::Results(results);
}

CASE(aConverterAddsAnOperator) {
  LoadOptions options;
  options.import.converters.push_back({"SoftCap", 1, convertSoftCap, "com.example"});
  options.import.converters.push_back(
      {.name = "SoftCap", .since = 3, .convert = convertToNegation, .domain = "com.example"});
  const Session session("models/custom.onnx", BackendOptions{}, options);

  const Tensor x = wavyTensor({6});
  Reals want = x.toReals();
  for (double& value : want) value = 2 * std::tanh(value / 2);
  CHECK(hasValues(session.run({&x, 1})[0], {2, 3}, want));
}

CASE(aConverterReplacesAStandardOne) {
  CHECK(onnx::kNewestOpset >= 29);
  LoadOptions options;
  for (const onnx::Converter& row : onnx::standardConverters()) {
    if (row.name == "Relu" && row.domain.empty())
      options.import.converters.push_back({row.name, row.since, convertToNegation});
  }
  const Session session(kAffine, BackendOptions{}, options);
  CHECK(hasValues(session.run(affineInputs())[0], {2, 2}, {7.5, -23, -7.5, 5}));
}

CASE(unsupportedOperatorsAreListed) {
  std::vector<onnx::UnsupportedOperators::Entry> entries;
  try {
    onnx::importModel("models/custom.onnx");
  } catch (const onnx::UnsupportedOperators& error) {
    entries = error.entries();
  }
  CHECK(entries.size() == 1 && entries[0].count == 1);
  CHECK(entries[0].name.find("SoftCap") != std::string::npos);
  CHECK(entries[0].firstNode.find("make_y") != std::string::npos);
  CHECK(onnx::readSignature("models/custom.onnx").outputs == Names{"y"});
}

CASE(extraOutputsFollowTheModelsOwn) {
  const Graph graph = onnx::importModel(kAffine, {.extraOutputs = {"product"}});
  CHECK(graph.outputs()[1].name == "product");
  CHECK(hasValues(interpret(graph, affineInputs())[1], {2, 2}, {-8, 24, 7, -4}));
}

CASE(inputsMayDecideTheStructure) {
  const Tensor x = f32Tensor({2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensors byColumn = {x, i64Tensor({1}, {0})};
  const Tensors byRow = {x, i64Tensor({1}, {1})};
  const Session session("models/axes.onnx");
  CHECK(hasValues(session.run(byColumn)[0], {3}, {5, 7, 9}));
  CHECK(hasValues(session.run(byRow)[0], {2}, {6, 15}));

  // A later release may import it as it is.
  onnx::ImportOptions options;
  try {
    onnx::importModel("models/axes.onnx");
  } catch (const onnx::InputsNeeded& needed) {
    CHECK(needed.names() == Names{"along"});
  }
  options.pinnedShapes = {{"x", x.shape()}, {"along", byRow[1].shape()}};
  options.pinnedValues["along"] = byRow[1];
  CHECK(
      hasValues(interpret(onnx::importModel("models/axes.onnx", options), byRow)[0], {2}, {6, 15}));
}

CASE(aModelDescribesItself) {
  const onnx::Description description = onnx::describeModel(kAffine);
  const onnx::Metadata& metadata = description.metadata;
  CHECK(metadata.producer == "a producer" && metadata.graphName == "affine");
  CHECK(metadata.domain == "com.example" && metadata.description == "y = relu(x w + b)");
  CHECK(metadata.version == 7 && metadata.properties.at("licence") == "MIT");

  const onnx::Declaration& x = description.inputs.at(0);
  const std::vector<onnx::Declaration::Extent> shape = {std::string("batch"), int64_t{3}};
  CHECK(x.name == "x" && x.type == "tensor(float)" && x.shape == shape);
  CHECK(description.outputs.at(0).name == "y");
}

CASE(valuesAreWrittenAsTestData) {
  const Tensor array = wavyTensor({2, 3});
  const Tensor list = Tensor::holding(Container::Sequence, ElementType::F32, {array, array});
  std::ofstream file("sessions-list.pb", std::ios::binary);
  onnx::writeValue(list, "list", file);
  file.close();
  CHECK(onnx::readValue("sessions-list.pb", list.type()) == list);
}

// The exporter

CASE(aGraphGoesBackToOnnx) {
  for (const std::string& name : kGoldenNames) {
    const Graph graph = loadGraph("files/" + name + ".mir");
    std::ostringstream bytes;
    onnx::exportModel(graph, bytes);
    CHECK(passesGolden(Session(ModelSource::ofBytes(bytes.str())), name));
  }
}

CASE(anExportTakesOptions) {
  const std::filesystem::path path = "sessions-standard.onnx";
  const onnx::Metadata metadata = onnx::describeModel(kAffine).metadata;
  const Session session(goldenModel("encoder"));
  onnx::exportModel(*session.graph(), path, {.standardOnly = true, .metadata = metadata});
  CHECK(passesGolden(Session(path), "encoder"));
  CHECK(contentsOf(path).find("FusedMatMul") == std::string::npos);
  CHECK(onnx::describeModel(path).metadata.properties == metadata.properties);
}

}  // namespace app

int main() { return app::runCases(); }
