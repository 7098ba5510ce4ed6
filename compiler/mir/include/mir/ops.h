#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "mir/formula.h"
#include "mir/tensor.h"

namespace mir {

/// Axis numbers, never negative. As a permutation, result axis i is source axis `axes[i]`.
using Axes = std::vector<int64_t>;

class Graph;

/// A graph that an op runs. It sees the symbols of the graph around it, but no values: whatever it
/// needs is among its inputs.
using Body = std::shared_ptr<const Graph>;

/// Each op is a plain struct. `fields` lists its attributes once, and printing, parsing, saving,
/// hashing and binding derive from that list.
namespace ops {

// Sources

struct Input {
  static constexpr std::string_view kName = "Input";
  Type type;
  void fields(auto&& f) { f("type", type); }
};

struct Constant {
  static constexpr std::string_view kName = "Constant";
  Tensor value;
  void fields(auto&& f) { f("value", value); }
};

/// 0, 1, ..., extent - 1 as i64.
struct Iota {
  static constexpr std::string_view kName = "Iota";
  Dim extent;
  void fields(auto&& f) { f("extent", extent); }
};

/// A small integer or bool tensor whose elements are functions of the symbols.
struct Dims {
  static constexpr std::string_view kName = "Dims";
  std::vector<Dim> values;
  Extents shape;
  ElementType element = ElementType::I64;
  void fields(auto&& f) { f("values", values), f("shape", shape), f("element", element); }
};

/// A u64 scalar that is different on each run.
struct Entropy {
  static constexpr std::string_view kName = "Entropy";
  int64_t stream = 0;  ///< Keeps two of them from being merged.
  void fields(auto&& f) { f("stream", stream); }
};

// Elementwise. Operands broadcast against each other as in numpy.

/// One function. It goes by the function's name: Add, Mul, Select...
struct Apply {
  static constexpr std::string_view kName = "Apply";
  Function function = Function::Add;
  void fields(auto&& /*f*/) {}
};

struct Cast {
  static constexpr std::string_view kName = "Cast";
  ElementType to = ElementType::F32;
  void fields(auto&& f) { f("to", to); }
};

/// The same bits as another type of equal width.
struct Bitcast {
  static constexpr std::string_view kName = "Bitcast";
  ElementType to = ElementType::F32;
  void fields(auto&& f) { f("to", to); }
};

/// Several functions fused into one pass over memory.
struct Elementwise {
  static constexpr std::string_view kName = "Elementwise";
  Formula formula;
  void fields(auto&& f) { f("formula", formula); }
};

// Views. The planner turns them into strides.

struct Reshape {
  static constexpr std::string_view kName = "Reshape";
  Shape shape;
  void fields(auto&& f) { f("shape", shape); }
};

struct Transpose {
  static constexpr std::string_view kName = "Transpose";
  Axes perm;
  void fields(auto&& f) { f("perm", perm); }
};

struct Broadcast {
  static constexpr std::string_view kName = "Broadcast";
  Shape shape;
  void fields(auto&& f) { f("shape", shape); }
};

/// Elements start, start + step, ... of one axis, `extent` in all.
struct Slice {
  static constexpr std::string_view kName = "Slice";
  int64_t axis = 0;
  Dim start;
  Dim extent;
  int64_t step = 1;
  void fields(auto&& f) {
    f("axis", axis), f("start", start), f("extent", extent), f("step", step);
  }
};

// Copies

struct Concat {
  static constexpr std::string_view kName = "Concat";
  int64_t axis = 0;
  void fields(auto&& f) { f("axis", axis); }
};

/// (data, index...) -> data[:, ..., index0, index1, ...] as in numpy: k indices, broadcast
/// together, replace k axes from `axis` on. Negative indices count from the end, and one that is
/// out of range is an error.
struct Gather {
  static constexpr std::string_view kName = "Gather";
  int64_t axis = 0;
  void fields(auto&& f) { f("axis", axis); }
};

/// (data, weights, mask, index...) -> the sum over `axes` of Select(mask, gathered * weights, 0),
/// where gathered is what Gather gives. The summed axes stay with extent 1. They are among those of
/// the indices, and the weights and the mask vary along no others.
struct GatherSum {
  static constexpr std::string_view kName = "GatherSum";
  int64_t axis = 0;
  Axes axes;
  void fields(auto&& f) { f("axis", axis), f("axes", axes); }
};

enum class Reduction : uint8_t { Sum, Mean, Product, Min, Max };

/// (data, updates, index...) -> data, with the elements that Gather would read replaced by
/// `updates`, in row-major order, or combined with them by `kind` if it `reduces`.
struct Scatter {
  static constexpr std::string_view kName = "Scatter";
  int64_t axis = 0;
  bool reduces = false;
  Reduction kind = Reduction::Sum;
  void fields(auto&& f) { f("axis", axis), f("reduces", reduces), f("reduction", kind); }
};

/// (past: [batch, heads, old, width], fresh: [batch, heads, new, width], starts: i64[batch]) ->
/// `extent` positions of each row: the past's before its start, then the fresh ones, and zeros
/// wherever neither has any.
struct UpdateCache {
  static constexpr std::string_view kName = "UpdateCache";
  Dim extent;
  void fields(auto&& f) { f("extent", extent); }
};

// Reductions

/// The reduced axes, in ascending order, stay with extent 1.
struct Reduce {
  static constexpr std::string_view kName = "Reduce";
  Reduction kind = Reduction::Sum;
  Axes axes;
  void fields(auto&& f) { f("kind", kind), f("axes", axes); }
};

/// Each element reduced with all that come before it along the axis.
struct Cumulative {
  static constexpr std::string_view kName = "Cumulative";
  Reduction kind = Reduction::Sum;
  int64_t axis = 0;
  void fields(auto&& f) { f("kind", kind), f("axis", axis); }
};

/// The i64 positions of the `count` largest or smallest elements along the last axis, best first.
/// The earlier wins a tie, and NaN is the largest.
struct TopK {
  static constexpr std::string_view kName = "TopK";
  Dim count;
  bool largest = true;
  void fields(auto&& f) { f("count", count), f("largest", largest); }
};

/// How a kernel slides over the spatial axes of [batch, channel, spatial...].
struct Window {
  Extents strides;
  Extents dilations;
  std::vector<Dim> padsBefore;
  std::vector<Dim> padsAfter;
  void fields(auto&& f) {
    f("strides", strides), f("dilations", dilations);
    f("pads_before", padsBefore), f("pads_after", padsAfter);
  }
};

/// Mean divides by the elements inside the input; PaddedMean counts the padding too.
enum class Pooling : uint8_t { Max, Sum, Mean, PaddedMean };

struct Pool {
  static constexpr std::string_view kName = "Pool";
  Pooling kind = Pooling::Max;
  Extents kernel;
  Window window;
  Shape extents;  ///< Of the result's spatial axes. The last window may overhang the padding.
  void fields(auto&& f) {
    f("kind", kind), f("kernel", kernel), window.fields(f), f("extents", extents);
  }
};

// Contractions. Operands beyond the fixed ones belong to the epilogue, as its operands 1, 2...,
// and broadcast one way to the result.

/// (a, b) -> epilogue(transpose(scale * transpose(a, permA) @ transpose(b, permB), permResult)).
/// Ranks are at least 2, batch axes broadcast, and an empty permutation is the identity.
/// 8-bit integers, signed or not in any mix, multiply into i32.
struct FullyConnected {
  static constexpr std::string_view kName = "FullyConnected";
  double scale = 1;
  Axes permA = {};
  Axes permB = {};
  Axes permResult = {};
  Formula epilogue = {};
  void fields(auto&& f) {
    f("scale", scale), f("perm_a", permA), f("perm_b", permB), f("perm_result", permResult);
    f("epilogue", epilogue);
  }
};

/// (a: [batch..., rows, depth], weights: u8[columns, blocks, bytes], scales: [columns, blocks],
/// zero points: [columns, blocks]) -> epilogue(a @ transpose(w)). Each block's bytes hold `block`
/// numbers of `bits` bits, lowest bits first, and w is (number - zero point) * scale, in the type
/// of a and the scales. The zero points have that type too, or u8. The last block may reach past
/// the depth.
struct PackedProduct {
  static constexpr std::string_view kName = "PackedProduct";
  int64_t depth = 0;
  int64_t bits = 4;
  int64_t block = 32;
  /// Lets a backend round a to 8 bits, with a scale for each run of gcd(block, 32) elements.
  bool mayRoundInput = false;
  Formula epilogue = {};
  void fields(auto&& f) {
    f("depth", depth), f("bits", bits), f("block", block);
    f("may_round_input", mayRoundInput), f("epilogue", epilogue);
  }
};

/// (x: [batch, in, spatial...], weights: [out, in / groups, kernel...]).
struct Conv {
  static constexpr std::string_view kName = "Conv";
  Window window;
  int64_t groups = 1;
  Formula epilogue = {};
  void fields(auto&& f) { window.fields(f), f("groups", groups), f("epilogue", epilogue); }
};

/// (a: [batch..., rows, depth], b: [depth, columns], a's zero point, b's) ->
/// epilogue((a - its zero point) @ (b - its zero point)), of 8-bit integers and summed in i32. The
/// zero points broadcast to the result: a's may vary with the row, and b's with the column.
struct IntegerProduct {
  static constexpr std::string_view kName = "IntegerProduct";
  Formula epilogue = {};
  void fields(auto&& f) { f("epilogue", epilogue); }
};

/// (x, weights, x's zero point, the weights'), likewise. x's may vary with the image, and the
/// weights' with the filter. The padding holds x's zero point.
struct IntegerConv {
  static constexpr std::string_view kName = "IntegerConv";
  Window window;
  int64_t groups = 1;
  Formula epilogue = {};
  void fields(auto&& f) { window.fields(f), f("groups", groups), f("epilogue", epilogue); }
};

/// The discrete Fourier transform of [batch..., length, real and imaginary], unscaled.
struct Fourier {
  static constexpr std::string_view kName = "Fourier";
  bool inverse = false;
  void fields(auto&& f) { f("inverse", inverse); }
};

/// [batch..., n, n] -> [batch...].
struct Determinant {
  static constexpr std::string_view kName = "Determinant";
  void fields(auto&& /*f*/) {}
};

// Fused

struct Softmax {
  static constexpr std::string_view kName = "Softmax";
  int64_t axis = 0;
  bool log = false;
  void fields(auto&& f) { f("axis", axis), f("log", log); }
};

/// (x) -> epilogue(d / sqrt(mean(d * d) + epsilon)) along the last axis, where d is x - mean(x) if
/// `centered` and x otherwise. A layer's weight and bias are its epilogue.
struct Norm {
  static constexpr std::string_view kName = "Norm";
  double epsilon = 0;
  bool centered = false;
  Formula epilogue = {};
  void fields(auto&& f) { f("epsilon", epsilon), f("centered", centered), f("epilogue", epilogue); }
};

/// (q: [batch..., S, D], k: [batch..., T, D], v: [batch..., T, E]) ->
/// softmax(scores(scale * q @ transpose(k))) @ v. Batch axes broadcast, which is how several query
/// heads share a key head. `scores` is an epilogue of the first product, and holds any mask or
/// bias.
struct Attention {
  static constexpr std::string_view kName = "Attention";
  double scale = 1;
  Formula scores = {};
  bool zeroNaN = false;  ///< Weights that are NaN, as in a row masked wholly by -inf, become 0.
  void fields(auto&& f) { f("scale", scale), f("scores", scores), f("zero_nan", zeroNaN); }
};

/// Attention within each of several sequences, whose tokens lie end to end.
/// (q: [heads..., T, D], k: [heads..., T, D], v: [heads..., T, E], starts: i64[sequences + 1]). The
/// starts rise from 0 to T by at most `longest` a step. The operands of `scores` broadcast to
/// [heads..., T, longest], and count keys within their sequence.
struct RaggedAttention {
  static constexpr std::string_view kName = "RaggedAttention";
  Dim longest;
  double scale = 1;
  Formula scores = {};
  bool zeroNaN = false;
  /// These operands of `scores` broadcast to [heads..., 1, T] instead.
  Extents perToken = {};
  void fields(auto&& f) {
    f("longest", longest), f("scale", scale), f("scores", scores), f("zero_nan", zeroNaN);
    f("per_token", perToken);
  }
};

// Data-dependent extents. `defines` lists new symbols, which take their values from the shapes of
// the op's results.

/// Turns an i64 scalar into the symbol n. The result is an empty bool[0, n].
struct Measure {
  static constexpr std::string_view kName = "Measure";
  Shape defines;
  void fields(auto&& f) { f("defines", defines); }
};

/// The i64 positions of the true elements of a bool vector.
struct NonZero {
  static constexpr std::string_view kName = "NonZero";
  Shape defines;
  void fields(auto&& f) { f("defines", defines); }
};

/// The distinct rows of a matrix, in ascending order, as two i64 vectors: where each first occurs,
/// and which of them each row is.
struct Unique {
  static constexpr std::string_view kName = "Unique";
  Shape defines;
  void fields(auto&& f) { f("defines", defines); }
};

/// (corners: [batch, box, 4], scores: [batch, class, box], most per class, overlap limit, score
/// limit) -> i64[n, 3], the batch, class and box of each that is kept.
struct NonMaxSuppression {
  static constexpr std::string_view kName = "NonMaxSuppression";
  Shape defines;
  void fields(auto&& f) { f("defines", defines); }
};

// Containers. A position is an i64 scalar, and a negative one counts from the end.

/// A container of its operands.
struct Pack {
  static constexpr std::string_view kName = "Pack";
  Type type;
  void fields(auto&& f) { f("type", type); }
};

/// (sequence, position, item) inserts the item; (sequence, position) removes one.
struct Splice {
  static constexpr std::string_view kName = "Splice";
  void fields(auto&& /*f*/) {}
};

/// The number of items, as an i64 scalar.
struct Length {
  static constexpr std::string_view kName = "Length";
  void fields(auto&& /*f*/) {}
};

/// (container, position) -> that item, which must have this type.
struct Item {
  static constexpr std::string_view kName = "Item";
  Type type;
  Shape defines;
  void fields(auto&& f) { f("type", type), f("defines", defines); }
};

/// The items of a sequence concatenated, along a new axis if it `stacks`, which must give `shape`.
struct Join {
  static constexpr std::string_view kName = "Join";
  int64_t axis = 0;
  bool stacks = false;
  Shape shape;
  Shape defines;
  void fields(auto&& f) {
    f("axis", axis), f("stacks", stacks), f("shape", shape), f("defines", defines);
  }
};

// Control

/// (state..., scanned..., captured...) -> (state..., stacked...). The body runs once for each
/// position of the scanned operands' first axis, and returns the next states and a slice of each
/// stacked result. No shape changes from step to step, so it all stays on the device.
struct Scan {
  static constexpr std::string_view kName = "Scan";
  Body body;
  int64_t states = 0;
  int64_t scanned = 1;
  void fields(auto&& f) { f("body", body), f("states", states), f("scanned", scanned); }
};

/// (condition, the inputs of `yes`..., the inputs of `no`...) -> the outputs of one of them.
struct If {
  static constexpr std::string_view kName = "If";
  Body yes;
  Body no;
  std::vector<Type> results;
  Shape defines;
  void fields(auto&& f) {
    f("yes", yes), f("no", no), f("results", results), f("defines", defines);
  }
};

/// (most trips, condition, state..., captured...) -> (state..., stacked...). The body maps (trip,
/// state..., captured...) to (condition, state..., slice...). A state may change its shape.
struct Loop {
  static constexpr std::string_view kName = "Loop";
  Body body;
  int64_t states = 0;
  std::vector<Type> results;
  Shape defines;
  void fields(auto&& f) {
    f("body", body), f("states", states), f("results", results), f("defines", defines);
  }
};

}  // namespace ops

using Op =
    std::variant<ops::Input, ops::Constant, ops::Iota, ops::Dims, ops::Apply, ops::Cast,
                 ops::Elementwise, ops::Reshape, ops::Transpose, ops::Broadcast, ops::Slice,
                 ops::Concat, ops::Gather, ops::Reduce, ops::Pool, ops::FullyConnected, ops::Conv,
                 ops::Softmax, ops::Norm, ops::Attention, ops::Entropy, ops::Bitcast, ops::Scatter,
                 ops::Cumulative, ops::TopK, ops::Fourier, ops::Determinant, ops::Measure,
                 ops::NonZero, ops::Unique, ops::NonMaxSuppression, ops::Pack, ops::Splice,
                 ops::Length, ops::Item, ops::Join, ops::Scan, ops::If, ops::Loop,
                 ops::PackedProduct, ops::IntegerProduct, ops::IntegerConv, ops::UpdateCache,
                 ops::GatherSum, ops::RaggedAttention>;

std::string_view nameOf(const Op& op);

/// Reshape, Transpose, Broadcast or Slice.
bool isView(const Op& op);

/// The graphs that the op runs.
std::vector<Body> bodiesOf(const Op& op);

/// `op` with the bound symbols in its attributes and bodies replaced.
Op substitute(Op op, const Bindings& bindings);

/// A relation between extents that can't be proved, and so is checked before each run.
struct Requirement {
  enum class Relation : uint8_t {
    Equal,
    AtMost,
    BroadcastsTo,  ///< left is 1 or equals right.
  };

  Dim left;
  Relation relation = Relation::Equal;
  Dim right;
  std::string what;  ///< Such as "node 'fc1': the inner extents must agree".

  /// The relation alone, such as "sequence <= 512".
  std::string toString() const;
};

}  // namespace mir
