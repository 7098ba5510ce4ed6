#include <cmath>

#include "differential.h"
#include "faults.h"
#include "mir/builder.h"
#include "mir/golden.h"
#include "mir/loading.h"
#include "mir/onnx/pieces.h"

namespace mir::test {
namespace {

using enum Function;
using testing::Contains;

constexpr std::string_view kEncoder = R"(
  input %ids: i64[batch, length]
  input %mask: i64[batch, length]
  %x = Gather random f32[50, 16], %ids from "embed"
  %q0 = FullyConnected %x, random f32[16, 16] from "query"
  %k0 = FullyConnected %x, random f32[16, 16] from "key"
  %v0 = FullyConnected %x, random f32[16, 16] from "value"
  %q1 = Reshape %q0 {shape = [batch, length, 4, 4]} from "split q"
  %k1 = Reshape %k0 {shape = [batch, length, 4, 4]} from "split k"
  %v1 = Reshape %v0 {shape = [batch, length, 4, 4]} from "split v"
  %q = Transpose %q1 {perm = [0, 2, 1, 3]} from "heads q"
  %k = Transpose %k1 {perm = [0, 2, 3, 1]} from "heads k"
  %v = Transpose %v1 {perm = [0, 2, 1, 3]} from "heads v"
  %s0 = FullyConnected %q, %k from "scores"
  %s1 = Div %s0, 8 from "scale"
  %m0 = Cast %mask {to = f32} from "cast"
  %m1 = Sub f32(1), %m0 from "invert"
  %m2 = Mul %m1, -10000 from "penalty"
  %m = Reshape %m2 {shape = [batch, 1, 1, length]} from "spread"
  %s = Add %s1, %m from "mask"
  %p = Softmax %s {axis = 3} from "softmax"
  %c0 = FullyConnected %p, %v from "context"
  %c1 = Transpose %c0 {perm = [0, 2, 1, 3]} from "unheads"
  %c = Reshape %c1 {shape = [batch, length, 16]} from "merge"
  %h0 = FullyConnected %c, random f32[16, 24] from "up"
  %h1 = Add %h0, random f32[24] from "bias"
  %h = Gelu %h1 from "gelu"
  %d = FullyConnected %h, random f32[24, 16] from "down"
  %r = Add %d, %x from "residual"
  %y = Norm %r, random f32[16] {epsilon = 1e-5, centered = true, epilogue = Mul($0, $1)} from "norm")";

constexpr std::string_view kConvolutions = R"(
  input %x: f32[batch, 3, 12, 12]
  %0 = Conv %x, random f32[4, 3, 3, 3] {strides = [1, 1], dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1]} from "conv"
  %1 = Add %0, random f32[4, 1, 1] from "bias"
  %2 = Relu %1 from "relu"
  %3 = Pool %2 {kind = max, kernel = [2, 2], strides = [2, 2], dilations = [1, 1], pads_before = [0, 0], pads_after = [0, 0], extents = [6, 6]} from "pool"
  %4 = Reduce %3 {kind = mean, axes = [2, 3]} from "mean"
  %5 = Reshape %4 {shape = [batch, 4]} from "flatten"
  %y = Softmax %5 {axis = 1} from "softmax")";

constexpr std::string_view kRecurrence = R"(
  input %x: f32[steps, 2, 3]
  body ^0
    input %state: f32[2, 3]
    input %row: f32[2, 3]
    %sum = Add %state, %row from "sum"
    %next = Tanh %sum from "squash"
    output "0" = %next
  end
  %y = Scan random f32[2, 3], %x {body = ^0, states = 1} from "scan"
  output "y" = %y)";

struct Planted {
  std::string title;
  /// A graph of our own and its node that is to be named, and an outside model that shows it too.
  std::string_view graph;
  std::string node;
  std::string outsideModel;
  /// The step kind, for a kernel.
  std::string kind = {};
  Computation kernel = {};
  std::function<Rewrite(Operation&)> rule = {};
  int priority = priority::kSimplify + 1;

  std::shared_ptr<const Backend> backend() const {
    return std::make_shared<FaultyBackend>(kind, kernel);
  }
  VerifyOptions options() const {
    VerifyOptions result;
    if (rule) result.load.rules.push_back({title, priority, rule});
    return result;
  }
};

void PrintTo(const Planted& planted, std::ostream* out) { *out << planted.title; }

Formula withTanhGelu(const Formula& formula) {
  Formula changed;
  std::vector<int> registers;
  for (const Instruction& each : formula.instructions()) {
    std::vector<int> arguments;
    for (const int slot : each.arguments()) arguments.push_back(registers[slot]);
    if (each.kind == Instruction::Kind::Operand)
      registers.push_back(changed.operand(each.operand, each.type));
    if (each.kind == Instruction::Kind::Literal)
      registers.push_back(changed.literal(each.literal, each.type));
    if (each.kind != Instruction::Kind::Call) continue;
    registers.push_back(
        each.function == Cast
            ? changed.cast(arguments[0], each.type)
            : changed.call(each.function == Gelu ? GeluTanh : each.function, arguments));
  }
  return changed;
}

std::vector<Planted> faultyKernels() {
  const std::string bert = "bert_sdpa_ts17";
  const std::string resnet = "resnet_ts17";
  return {
      {"attention_scale_is_a_thousandth_off", kEncoder, "softmax", "t5_encoder_ts14", "Attention",
       changing<ops::Attention>([](ops::Attention& op) { op.scale *= 1.001; })},
      {"attention_ignores_its_mask", kEncoder, "mask", bert, "Attention",
       [](Op op, Tensors in, const Launch&) {
         std::get<ops::Attention>(op).scores = {};
         in.resize(3);
         return evaluateOp(op, in)[0];
       }},
      {"norm_has_a_fixed_epsilon", kEncoder, "norm", bert, "Norm",
       changing<ops::Norm>([](ops::Norm& op) { op.epsilon = 0.01; })},
      {"product_approximates_gelu", kEncoder, "gelu", bert, "FullyConnected",
       changing<ops::FullyConnected>(
           [](ops::FullyConnected& op) { op.epilogue = withTanhGelu(op.epilogue); })},
      {"product_drops_its_last_term", kEncoder, "query", "llama_past_sdpa_dynamo18",
       "FullyConnected",
       [](const Op& op, Tensors in, const Launch&) {
         const int64_t depth = in[0].shape().back();
         for (int64_t i = depth - 1; i < in[0].size(); i += depth) in[0].set(i, Scalar::ofReal(0));
         return evaluateOp(op, in)[0];
       }},
      {"product_rounds_to_bfloat16", kEncoder, "query", "vit_sdpa_ts17", "FullyConnected",
       [](const Op& op, Tensors in, const Launch&) {
         const Tensor coarse = evaluateOp(ops::Cast{ElementType::BF16}, {in.data(), 1})[0];
         in[0] = evaluateOp(ops::Cast{in[0].element()}, {&coarse, 1})[0];
         return evaluateOp(op, in)[0];
       }},
      {"gather_misses_one_row", kEncoder, "embed", "gpt2_eager_ts14", "Gather",
       [](const Op& op, Tensors in, const Launch&) {
         in[1].set(in[1].size() - 1, in[1].at(0));
         return evaluateOp(op, in)[0];
       }},
      {"convolution_pads_one_side", kConvolutions, "conv", resnet, "Conv",
       changing<ops::Conv>([](ops::Conv& op) {
         op.window.padsAfter[0] =
             op.window.padsAfter[0] + std::exchange(op.window.padsBefore[0], 0);
       })},
      {"pool_takes_the_mean", kConvolutions, "pool", resnet, "Pool",
       changing<ops::Pool>([](ops::Pool& op) { op.kind = ops::Pooling::Mean; })},
      {"softmax_leaves_a_nan", kConvolutions, "softmax", "mlp_ts13", "Softmax",
       [](const Op& op, const Tensors& in, const Launch&) {
         Tensor y = evaluateOp(op, in)[0];
         y.set(y.size() - 1, Scalar::ofReal(NAN));
         return y;
       }},
      {"kernel_in_a_scan_is_off", kRecurrence, "squash", "", "Elementwise",
       [](const Op& op, Tensors in, const Launch&) {
         in[0].set(0, Scalar::ofReal(in[0].at(0).real() + 1e-3));
         return evaluateOp(op, in)[0];
       }},
  };
}

// Replaces each T, for which `change` says true, by the changed one.
template <class T>
std::function<Rewrite(Operation&)> rewriting(bool (*change)(T&)) {
  return [change](Operation& root) {
    if (root.as<T>() == nullptr) return noMatch();
    T op = *root.as<T>();
    return change(op) ? replaced(root, root.graph().add(op, root.operands())) : noMatch();
  };
}

std::vector<Planted> faultyRules() {
  const auto planted = [](std::string title, std::string_view graph, std::string node,
                          std::string model, std::function<Rewrite(Operation&)> rule,
                          int priority = priority::kSimplify + 1) {
    return Planted{std::move(title), graph,   std::move(node), std::move(model), "", {},
                   std::move(rule),  priority};
  };
  return {
      planted("division_becomes_multiplication", kEncoder, "scale", "bert_eager_ts13",
              [](Operation& root) {
                const bool matches = root.is(Div) &&
                                     root.operand(1).definedBy<ops::Constant>() != nullptr &&
                                     isFloat(root.result().element());
                return matches ? replaced(root, root.operand(0) * root.operand(1)) : noMatch();
              }),
      planted("subtraction_commutes", kEncoder, "invert", "bert_v4_ts14",
              [](Operation& root) {
                const bool matches = root.is(Sub) &&
                                     root.operand(0).definedBy<ops::Constant>() != nullptr &&
                                     root.operand(1).definedBy<ops::Constant>() == nullptr &&
                                     isFloat(root.result().element());
                return matches ? replaced(root, root.operand(1) - root.operand(0)) : noMatch();
              }),
      planted("transpose_becomes_reshape", kEncoder, "heads q", "gpt2_sdpa_dynamo18",
              [](Operation& root) {
                return root.as<ops::Transpose>() != nullptr
                           ? replaced(root, reshape(root.operand(0), root.result().shape()))
                           : noMatch();
              }),
      planted("relu_moves_above_bias", kConvolutions, "relu", "resnet_unfolded_ts13",
              [](Operation& root) {
                if (!root.is(Relu) || !root.operand(0).producer().is(Add)) return noMatch();
                const Operation& add = root.operand(0).producer();
                return replaced(root, apply(Relu, {add.operand(0)}) + add.operand(1));
              }),
      planted(
          "softmax_takes_the_first_axis", kConvolutions, "softmax", "distilbert_eager_ts17",
          rewriting<ops::Softmax>([](ops::Softmax& op) { return std::exchange(op.axis, 0) != 0; })),
      planted("folded_scale_is_lost", kEncoder, "scale", "whisper_encoder_sdpa_dynamo18",
              rewriting<ops::FullyConnected>(
                  [](ops::FullyConnected& op) { return std::exchange(op.scale, 1) != 1; }),
              priority::kFuseRegion),
      planted("fused_norm_forgets_its_mean", kEncoder, "norm", "vit_eager_dynamo20",
              rewriting<ops::Norm>([](ops::Norm& op) { return std::exchange(op.centered, false); }),
              0),
      planted("fused_attention_is_rescaled", kEncoder, "softmax", "llama_past_sdpa_ts17",
              rewriting<ops::Attention>(
                  [](ops::Attention& op) { return std::exchange(op.scale, 0.3) != 0.3; }),
              0),
      planted("tanh_in_a_scan_becomes_sigmoid", kRecurrence, "squash", "lstm_tagger_ts14",
              [](Operation& root) {
                return root.is(Tanh) ? replaced(root, apply(Sigmoid, {root.operand(0)}))
                                     : noMatch();
              }),
  };
}

class PlantedFault : public testing::TestWithParam<Planted> {
 protected:
  // The reproducer must be small, fail with the fault, and pass without it.
  static Fault expectBlame(const ModelSource& model) {
    const Planted& planted = GetParam();
    const Scratch scratch;
    VerifyOptions options = planted.options();
    options.reproducer = scratch.path;
    const Verdict verdict =
        verifyModel(model, makeInputs(importFor(model, {})), planted.backend(), options);
    Fault fault = verdict.fault.value_or(Fault());
    EXPECT_EQ(fault.kind, planted.rule ? Fault::Kind::Rule : Fault::Kind::Kernel)
        << verdict.toString();
    EXPECT_EQ(fault.name, planted.rule ? planted.title : planted.kind) << verdict.toString();
    EXPECT_EQ(fault.reproducer, scratch.path) << verdict.toString();

    const TestCase reproducer(scratch.path);
    EXPECT_EQ(onnx::Pieces(reproducer.model()).nodes().size(), fault.reproducerNodes);
    EXPECT_LE(fault.reproducerNodes, 5);
    EXPECT_THAT(reproducer, testing::Not(PassesOn(planted.backend(), planted.options())));
    EXPECT_THAT(reproducer, PassesOn(createBackend({})));
    RecordProperty("nodes", static_cast<int>(fault.reproducerNodes));
    return fault;
  }
};

TEST_P(PlantedFault, IsBlamed) {
  EXPECT_THAT(expectBlame(modelOf(GetParam().graph)).sources, Contains(GetParam().node));
}

TEST_P(PlantedFault, IsBlamedInAnExportedModel) {
  const char* root = std::getenv("MIR_ACCEPTANCE");
  const auto model = std::filesystem::path(root != nullptr ? root : "") / "cases/models" /
                     GetParam().outsideModel / "model.onnx";
  if (!exists(model)) GTEST_SKIP() << "there is no outside model for it";
  EXPECT_FALSE(expectBlame(model).sources.empty());
}

TEST_P(PlantedFault, IsFoundByRandomGraphsAndShrunk) {
  Differential differential(GetParam().backend(), GetParam().options());
  std::optional<Differential::Failure> failure;
  for (uint64_t seed = 0; !failure && seed < 3000; ++seed) failure = differential.test(seed);
  ASSERT_TRUE(failure);
  const Graph graph = parseText(failure->graph);
  const std::vector<Operation*> operations = graph.operations();
  const auto computes = [](const Operation* each) { return !each->operands().empty(); };
  EXPECT_LE(std::count_if(operations.begin(), operations.end(), computes), 10) << failure->graph;
}

INSTANTIATE_TEST_SUITE_P(Kernel, PlantedFault, testing::ValuesIn(faultyKernels()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Rule, PlantedFault, testing::ValuesIn(faultyRules()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace mir::test
