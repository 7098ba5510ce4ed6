#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "mir/formula.h"
#include "mir/tensor.h"

namespace mir {

/// Axis numbers, never negative. As a permutation, result axis i is source axis `axes[i]`.
using Axes = std::vector<int64_t>;

/// Each op is a plain struct. `fields` lists its attributes once, and printing, parsing, saving,
/// hashing and binding derive from that list. The type rules are in src/ir/type_rules.cpp.
namespace ops {

// Sources

struct Input {
  static constexpr std::string_view kName = "Input";
  Type type;
  void fields(auto&& f) { f("element", type.element), f("shape", type.shape); }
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

// Reductions

enum class Reduction : uint8_t { Sum, Mean, Product, Min, Max };

/// The reduced axes, in ascending order, stay with extent 1.
struct Reduce {
  static constexpr std::string_view kName = "Reduce";
  Reduction kind = Reduction::Sum;
  Axes axes;
  void fields(auto&& f) { f("kind", kind), f("axes", axes); }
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

/// (x: [batch, in, spatial...], weights: [out, in / groups, kernel...]).
struct Conv {
  static constexpr std::string_view kName = "Conv";
  Window window;
  int64_t groups = 1;
  Formula epilogue = {};
  void fields(auto&& f) { window.fields(f), f("groups", groups), f("epilogue", epilogue); }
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

}  // namespace ops

using Op = std::variant<ops::Input, ops::Constant, ops::Iota, ops::Dims, ops::Apply, ops::Cast,
                        ops::Elementwise, ops::Reshape, ops::Transpose, ops::Broadcast, ops::Slice,
                        ops::Concat, ops::Gather, ops::Reduce, ops::Pool, ops::FullyConnected,
                        ops::Conv, ops::Softmax, ops::Norm, ops::Attention>;

std::string_view nameOf(const Op& op);

/// Reshape, Transpose, Broadcast or Slice.
bool isView(const Op& op);

/// What an Apply, Cast or Elementwise computes from operands of these types; nothing for the rest.
std::optional<Formula> formulaOf(const Op& op, std::span<const ElementType> operands);

/// The type of an epilogue's operand 0, given that of the op's first operand.
ElementType rawElementOf(const Op& op, ElementType first);

/// The result of reducing no elements; for a mean, the start of its sum.
Scalar identityOf(ops::Reduction kind, ElementType type);

/// Whether no attribute holds a symbol.
bool isStatic(Op op);

/// `op` with the bound symbols in its attributes replaced.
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

/// Applies the op's type rule. Throws if the operands can never suit it, and appends to
/// `requirements` whatever depends on the symbols.
std::vector<Type> inferTypes(const Op& op, std::span<const Type> operands,
                             std::vector<Requirement>& requirements);

}  // namespace mir
