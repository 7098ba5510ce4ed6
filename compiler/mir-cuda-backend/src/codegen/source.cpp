#include "codegen/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "codegen/functions.h"
#include "mir/ir/quantization.h"
#include "mir/support/format.h"

namespace mir::cuda {
namespace {

using Kind = Instruction::Kind;
using enum ElementType;

struct DeviceFile {
  std::string_view name;
  std::string_view text;
};

constexpr auto kDeviceFiles = std::to_array<DeviceFile>({
#include "device_files.inc"
});

std::string_view deviceFile(std::string_view name) {
  for (const DeviceFile& file : kDeviceFiles) {
    if (file.name == name) return file.text;
  }
  fail("there is no kernel file {}", name);
}

// Floats go by their bits, because kernel text has no names for infinity and NaN.
std::string literalText(Scalar value, ElementType type) {
  if (!isFloat(type)) {
    return fmt::format("Value<{}>({:#x}ull)", typeName(type),
                       static_cast<uint64_t>(value.integer()));
  }
  if (type == F64)
    return fmt::format("__longlong_as_double({:#x}ull)", std::bit_cast<uint64_t>(value.real()));
  return fmt::format("__uint_as_float({:#x}u)",
                     std::bit_cast<uint32_t>(static_cast<float>(value.real())));
}

// The type that picks a function's definition: not that of Select's condition.
ElementType argumentType(const Instruction& call, const Formula& formula) {
  return formula.instructions()[call.arguments().back()].type;
}

// Whether a call on narrow floats may give a value that their type doesn't hold.
bool mayNeedRounding(Function function) {
  using enum Function;
  constexpr std::array kExact = {Neg, Abs, Sign, Relu, Floor, Ceil, Round, Min, Max, Select};
  return std::find(kExact.begin(), kExact.end(), function) == kExact.end();
}

}  // namespace

bool isSupported(ElementType type) {
  constexpr std::array kKnown = {F16, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool};
  return std::find(kKnown.begin(), kKnown.end(), type) != kKnown.end();
}

bool isSupported(const Formula& formula) {
  const Formula plain = withoutQuantization(formula);
  const std::span<const Instruction> code = plain.instructions();
  return std::all_of(code.begin(), code.end(), [&](const Instruction& instruction) {
    return isSupported(instruction.type) &&
           (instruction.kind != Kind::Call || instruction.function == Function::Cast ||
            defineFunction("", instruction.function, argumentType(instruction, plain)));
  });
}

std::string_view typeName(ElementType type) { return type == Bool ? "b8" : nameOf(type); }

ElementType bitsTypeOf(ElementType type) {
  constexpr std::array kByLog2Bytes = {U8, U16, U32, U64};
  return kByLog2Bytes[std::countr_zero(bytesOf(type))];
}

Source::Source(std::initializer_list<std::string_view> files, int width)
    : files_(files), width_(width) {}

int Source::widthFor(ElementType type) {
  constexpr int kMostLanes = 8;
  return std::min<int>(kVectorBytes / bytesOf(type), kMostLanes);
}

Source& Source::type(std::string_view name, ElementType element) {
  given_ += fmt::format("using {} = {};\n", name, typeName(element));
  return *this;
}

Source& Source::constant(std::string_view name, int value) {
  given_ += fmt::format("constexpr int {} = {};\n", name, value);
  return *this;
}

Source& Source::function(std::string_view name, Function function, ElementType element) {
  given_ += defineFunction(name, function, element).value();
  return *this;
}

Source& Source::value(std::string_view name, Scalar value, ElementType element) {
  given_ += fmt::format("DEVICE auto {}() {{ return {}; }}\n", name, literalText(value, element));
  return *this;
}

Source& Source::formula(const Formula& given, ElementType raw, size_t firstExtra, size_t extras) {
  const Formula formula = withoutQuantization(given);
  type("Raw", raw).type("Result", formula.empty() ? raw : formula.resultType());
  constant("kViews", firstExtra + extras);
  given_ += "\n";
  std::set<std::string> defined;
  std::string loads;
  std::string body;
  int count = 0;
  for (const Instruction& instruction : formula.instructions()) {
    const std::string_view result = typeName(instruction.type);
    std::string expression;
    if (instruction.kind == Kind::Operand) {
      if (instruction.operand > 0) {
        loads += fmt::format("  const auto pack{} = at.template load<{}>({});\n",
                             instruction.operand, result, firstExtra + instruction.operand - 1);
      }
      expression = fmt::format("widen(pack{}.lanes[lane])", instruction.operand);
    } else if (instruction.kind == Kind::Literal) {
      expression = literalText(instruction.literal, instruction.type);
    } else if (instruction.function == Function::Cast) {
      expression = fmt::format("convert<{}>(r{})", result, instruction.arguments()[0]);
    } else {
      const ElementType argument = argumentType(instruction, formula);
      const std::string name = fmt::format("{}_{}", nameOf(instruction.function), nameOf(argument));
      if (defined.insert(name).second) function(name, instruction.function, argument);
      // The last value is rounded as it is stored.
      const bool isRounded =
          mayNeedRounding(instruction.function) && &instruction != &formula.instructions().back();
      expression = fmt::format("{}<{}>({}(r{}))", isRounded ? "rounded" : "Value", result, name,
                               fmt::join(instruction.arguments(), ", r"));
    }
    body += fmt::format("    const auto r{} = {};\n", count, expression);
    ++count;
  }
  given_ += fmt::format(
      "template <class At>\n"
      "DEVICE Pack<Result> applyFormula(const Pack<Raw>& pack0, const At& at) {{\n"
      "{}  Pack<Result> result;\n"
      "#pragma unroll\n"
      "  for (int lane = 0; lane < kWidth; ++lane) {{\n"
      "{}    result.lanes[lane] = {};\n"
      "  }}\n"
      "  return result;\n"
      "}}\n",
      loads, body,
      count == 0 ? "pack0.lanes[lane]" : fmt::format("narrow<Result>(r{})", count - 1));
  return *this;
}

std::string Source::text(Variant variant) const {
  std::string text = fmt::format(
      "constexpr int kWidth = {};\n"
      "constexpr bool kIsWide = {};\n"
      "constexpr bool kHasWholePacks = {};\n"
      "constexpr unsigned kRepeatedViews = {};\n",
      width_, variant.addressing == Addressing::Wide, variant.addressing == Addressing::WholePacks,
      variant.repeatedViews);
  for (const std::string_view name : {"platform", "elements", "arithmetic", "layout"})
    text += deviceFile(name);
  text += given_;
  for (const std::string_view name : files_) text += deviceFile(name);
  text += deviceFile("entry");
  return text;
}

}  // namespace mir::cuda
