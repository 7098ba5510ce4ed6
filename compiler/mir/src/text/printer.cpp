#include <cmath>
#include <ostream>
#include <sstream>
#include <unordered_map>
#include <unordered_set>

#include "mir/support/format.h"
#include "mir/text.h"
#include "ops/attributes.h"
#include "text/base64.h"
#include "text/structure.h"

namespace mir {
namespace {

constexpr int64_t kMaxInlineElements = 64;

std::string scalarText(Scalar value, ElementType type) {
  if (type == ElementType::F64) return fmt::format("{}", value.real());
  if (isFloat(type)) return fmt::format("{}", static_cast<float>(value.real()));
  if (type == ElementType::U64) return std::to_string(static_cast<uint64_t>(value.integer()));
  return std::to_string(value.integer());
}

// Nests the registers that are read once, and names the calls that are read more often.
std::string formulaText(const Formula& formula) {
  const std::span<const Instruction> code = formula.instructions();
  std::vector<int> reads(code.size());
  for (const Instruction& instruction : code) {
    for (const int argument : instruction.arguments()) ++reads[argument];
  }
  std::string definitions;
  std::vector<std::string> texts;
  int named = 0;
  for (const Instruction& instruction : code) {
    std::string text;
    if (instruction.kind == Instruction::Kind::Operand) {
      text = fmt::format("${}", instruction.operand);
    } else if (instruction.kind == Instruction::Kind::Literal) {
      text = fmt::format("{}({})", nameOf(instruction.type),
                         scalarText(instruction.literal, instruction.type));
    } else {
      for (const int argument : instruction.arguments())
        text += (text.empty() ? "" : ", ") + texts[argument];
      const bool isCast = instruction.function == Function::Cast;
      text = fmt::format("{}({})", isCast ? nameOf(instruction.type) : nameOf(instruction.function),
                         text);
      if (reads[texts.size()] > 1) {
        definitions += fmt::format("t{} = {}; ", named, text);
        text = fmt::format("t{}", named);
        ++named;
      }
    }
    texts.push_back(std::move(text));
  }
  return definitions + texts.back();
}

class Printer {
 public:
  // What a graph's printer shares with those of its bodies.
  struct Numbered {
    std::vector<Tensor> largeTensors;
    size_t bodies = 0;
  };

  Printer(std::ostream& out, Numbered& numbered, std::string indent = {})
      : out_(out), numbered_(numbered), indent_(std::move(indent)) {}

  void print(const Graph& graph) {
    for (const auto& [name, value] : graph.inputs()) {
      out_ << indent_ << "input " << define(value, name) << ": " << value.type().toString() << '\n';
    }
    for (const Requirement& requirement : graph.requirements()) {
      out_ << indent_ << "require " << requirement.toString() << " else "
           << quote(requirement.what, '"') << '\n';
    }
    for (const Operation* operation : graph.operations()) {
      if (operation->as<ops::Input>() == nullptr) print(*operation);
    }
    for (const auto& [name, value] : graph.outputs()) {
      out_ << indent_ << "output " << quote(name, '"') << " = " << labels_.at(value.output())
           << '\n';
    }
  }

 private:
  // Returns the value's label: its name, or a number if it has none or the name is taken.
  std::string define(Value value, const std::string& name) {
    std::string label = "%";
    if (name.empty() || takenNames_.contains(name)) {
      label += std::to_string(unnamed_);
      ++unnamed_;
    } else {
      label += isIdentifier(name) ? name : quote(name, '"');
      takenNames_.insert(name);
    }
    labels_[value.output()] = label;
    return label;
  }

  void print(const Operation& operation) {
    for (const Body& body : bodiesOf(operation.op())) {
      bodyNumbers_[body] = numbered_.bodies;
      out_ << indent_ << "body ^" << std::to_string(numbered_.bodies) << '\n';
      ++numbered_.bodies;
      Printer(out_, numbered_, indent_ + "  ").print(*body);
      out_ << indent_ << "end\n";
    }
    out_ << indent_;
    std::string types;
    for (size_t i = 0; i < operation.resultCount(); ++i) {
      const Value result = operation.result(i);
      out_ << (i > 0 ? ", " : "") << define(result, result.name());
      types += (i > 0 ? ", " : "") + result.type().toString();
    }
    out_ << " = " << nameOf(operation.op());
    for (size_t i = 0; i < operation.operands().size(); ++i) {
      out_ << (i > 0 ? ", " : " ") << labels_.at(operation.operand(i).output());
    }
    out_ << attributesText(operation.op());
    if (operation.as<ops::Constant>() == nullptr) out_ << " : " << types;
    for (size_t i = 0; i < operation.sources().size(); ++i) {
      out_ << (i > 0 ? ", " : " from ") << quote(operation.sources()[i], '"');
    }
    out_ << '\n';
  }

  // Attributes that have their default value are left out.
  std::string attributesText(Op op) {
    Op blank = *opNamed(nameOf(op));
    const std::vector<Field> defaults = fieldsOf(blank);
    const std::vector<Field> fields = fieldsOf(op);
    std::string text;
    for (size_t i = 0; i < fields.size(); ++i) {
      const bool isTelling =
          fields[i].name == "axis" || fields[i].name == "kind" || fields[i].name == "to";
      if (!isTelling && sameValue(fields[i].pointer, defaults[i].pointer)) continue;
      text += fmt::format("{}{} = {}", text.empty() ? "" : ", ", fields[i].name,
                          fieldText(fields[i].pointer));
    }
    return text.empty() ? "" : " {" + text + "}";
  }

  std::string fieldText(const FieldPointer& pointer) {
    return std::visit(
        Overloaded{
            [](const Choice& choice) { return std::string(choice.words[*choice.index]); },
            [](ElementType* type) { return std::string(nameOf(*type)); },
            [](Extents* list) { return listOf(*list); },
            [](Dim* dim) { return dim->toString(); },
            [](std::vector<Dim>* list) { return toString(*list); },
            [&](Tensor* tensor) { return tensorText(*tensor); },
            [](Formula* formula) { return formulaText(*formula); },
            [](Type* type) { return type->toString(); },
            [](std::vector<Type>* types) {
              std::string text;
              for (const Type& type : *types) text += (text.empty() ? "" : ", ") + type.toString();
              return "[" + text + "]";
            },
            [&](Body* body) { return fmt::format("^{}", bodyNumbers_.at(*body)); },
            [](auto* number) { return fmt::format("{}", *number); },
        },
        pointer);
  }

  std::string tensorText(const Tensor& tensor) {
    if (tensor.size() > kMaxInlineElements) {
      numbered_.largeTensors.push_back(tensor);
      return fmt::format("{} @{}", tensor.type().toString(), numbered_.largeTensors.size() - 1);
    }
    std::string elements;
    for (int64_t i = 0; i < tensor.size(); ++i) {
      elements += (i > 0 ? ", " : "") + scalarText(tensor.at(i), tensor.element());
    }
    if (tensor.shape().empty()) return fmt::format("{}({})", nameOf(tensor.element()), elements);
    return fmt::format("{}({})", tensor.type().toString(), elements);
  }

  std::ostream& out_;
  Numbered& numbered_;
  std::string indent_;
  std::unordered_map<Body, size_t> bodyNumbers_;
  std::unordered_map<const Output*, std::string> labels_;
  std::unordered_set<std::string> takenNames_;
  size_t unnamed_ = 0;
};

}  // namespace

std::vector<Tensor> printStructure(const Graph& graph, std::ostream& out) {
  Printer::Numbered numbered;
  out << "mir 1\n";
  Printer(out, numbered).print(graph);
  return std::move(numbered.largeTensors);
}

void printText(const Graph& graph, std::ostream& out) {
  const std::vector<Tensor> tensors = printStructure(graph, out);
  for (size_t i = 0; i < tensors.size(); ++i) {
    out << "data @" << std::to_string(i) << " = \"";
    writeBase64({tensors[i].data(), tensors[i].byteSize()}, out);
    out << "\"\n";
  }
}

std::string toText(const Graph& graph) {
  std::ostringstream out;
  printText(graph, out);
  return std::move(out).str();
}

}  // namespace mir
