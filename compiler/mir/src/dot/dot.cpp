#include "mir/dot.h"

#include <algorithm>
#include <map>
#include <ostream>
#include <set>

#include "mir/support/format.h"
#include "ops/attributes.h"

namespace mir {
namespace {

using Lines = std::vector<std::string>;

// A value that more nodes than this read, such as a mask, is named in them instead of having an
// edge to each.
constexpr size_t kMostEdges = 6;

constexpr size_t kLongestName = 56;
constexpr size_t kLongestType = 96;

// Safe to print, and short enough for a node. The end of a name says the most.
std::string shortened(std::string_view name, size_t most = kLongestName) {
  // A control character is escaped anyway, so as the quotation mark it adds no escapes.
  constexpr char kMark = '\x7f';
  const bool isLong = name.size() > most;
  const std::string quoted = quote(isLong ? name.substr(name.size() - most) : name, kMark);
  const std::string escaped = quoted.substr(1, quoted.size() - 2);
  return isLong ? "..." + escaped : escaped;
}

std::string dotString(const Lines& lines) {
  std::string text;
  for (const std::string& line : lines) {
    if (!text.empty()) text += "\\n";
    for (const char c : line) {
      if (c == '"' || c == '\\') text += '\\';
      text += c == '&' ? "&amp;" : std::string(1, c);
    }
  }
  return '"' + text + '"';
}

std::string typeText(Value value) { return shortened(value.type().toString(), kLongestType); }

std::string formulaSummary(const Formula& formula) {
  constexpr size_t kMostNamed = 6;
  std::string text;
  size_t calls = 0;
  for (const Instruction& instruction : formula.instructions()) {
    if (instruction.kind != Instruction::Kind::Call) continue;
    if (calls < kMostNamed)
      text += fmt::format("{}{}", text.empty() ? "" : ", ", nameOf(instruction.function));
    ++calls;
  }
  return calls > kMostNamed ? fmt::format("{} and {} more", text, calls - kMostNamed) : text;
}

// The attributes that differ from their defaults, apart from those that the result's type shows.
Lines attributeLines(Op op) {
  Op blank = *opNamed(nameOf(op));
  const std::vector<Field> defaults = fieldsOf(blank);
  const std::vector<Field> fields = fieldsOf(op);
  Lines lines;
  for (size_t i = 0; i < fields.size(); ++i) {
    if (sameValue(fields[i].pointer, defaults[i].pointer)) continue;
    const std::string text = std::visit(
        Overloaded{[](const Choice& choice) { return std::string(choice.words[*choice.index]); },
                   [](bool* flag) { return fmt::format("{}", *flag); },
                   [](int64_t* integer) { return std::to_string(*integer); },
                   [](double* real) { return fmt::format("{:g}", *real); },
                   [](Extents* list) { return listOf(*list); },
                   [](Formula* formula) { return formulaSummary(*formula); },
                   [](const auto& /*other*/) { return std::string(); }},
        fields[i].pointer);
    if (!text.empty()) lines.push_back(fmt::format("{}: {}", fields[i].name, text));
  }
  return lines;
}

std::string_view colourOf(const Operation& operation) {
  if (operation.as<ops::FullyConnected>() != nullptr ||
      operation.as<ops::PackedProduct>() != nullptr || operation.as<ops::Conv>() != nullptr ||
      operation.as<ops::IntegerProduct>() != nullptr || operation.as<ops::IntegerConv>() != nullptr)
    return "#cfe2ff";
  if (operation.as<ops::Attention>() != nullptr || operation.as<ops::RaggedAttention>() != nullptr)
    return "#ffd8b0";
  if (operation.as<ops::Norm>() != nullptr || operation.as<ops::Softmax>() != nullptr)
    return "#d3f0d0";
  return "#f0f0f0";
}

// "/encoder/layer.3/output/Add" and "encoder.layer.3.output.bias" both give "encoder.layer.3".
std::string layerOf(std::string name) {
  std::replace(name.begin(), name.end(), '/', '.');
  name.erase(0, name.find_first_not_of('.'));
  for (size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
    const size_t end = name.find_first_not_of("0123456789", dot + 1);
    if (end != std::string::npos && end > dot + 1 && name[end] == '.') return name.substr(0, end);
  }
  return {};
}

// A value seen through the views that lead to it.
struct Origin {
  Value value;
  std::string views;

  explicit Origin(Value seen) : value(seen) {
    constexpr int kMostNamed = 4;
    int count = 0;
    while (isView(value.producer().op())) {
      if (count < kMostNamed)
        views = fmt::format("{}{}{}", nameOf(value.producer().op()), count > 0 ? ", " : "", views);
      ++count;
      value = value.producer().operand(0);
    }
  }
  bool isKnown() const {
    return value.definedBy<ops::Constant>() != nullptr || value.definedBy<ops::Dims>() != nullptr ||
           value.definedBy<ops::Iota>() != nullptr;
  }
};

class Drawing {
 public:
  explicit Drawing(const Graph& graph) {
    std::vector<Operation*> work = graph.operations();
    std::erase_if(work, [](const Operation* operation) {
      return isView(operation->op()) || operation->as<ops::Input>() != nullptr ||
             Origin(operation->result()).isKnown();
    });
    for (const Operation* operation : work) {
      for (const Value operand : operation->operands())
        readers_[Origin(operand).value.output()].insert(operation);
    }
    for (const auto& [name, value] : graph.inputs())
      addInputOrOutput(idOf(value.producer()), name, value);
    for (const Operation* operation : work) addNode(*operation);
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const auto& [name, value] = graph.outputs()[i];
      addInputOrOutput(fmt::format("out{}", i), name, value);
      if (!Origin(value).isKnown()) addEdge(value, fmt::format("out{}", i));
    }
  }

  void print(std::ostream& out) const {
    out << "digraph mir {\n"
           "  graph [fontname=Helvetica, fontsize=14, labeljust=l, ranksep=0.25, style=rounded, "
           "color=gray]\n"
           "  node [fontname=Helvetica, fontsize=11, shape=box, style=\"rounded,filled\"]\n"
           "  edge [fontname=Helvetica, fontsize=9, fontcolor=gray30]\n";
    size_t clusters = 0;
    for (const auto& [layer, nodes] : layers_) {
      if (layer.empty()) {
        out << nodes;
        continue;
      }
      out << fmt::format("  subgraph cluster{} {{\n  label={}\n{}  }}\n", clusters,
                         dotString({shortened(layer)}), nodes);
      ++clusters;
    }
    out << edges_ << "}\n";
  }

 private:
  std::string idOf(const Operation& operation) {
    ids_.try_emplace(&operation, ids_.size());
    return fmt::format("n{}", ids_.at(&operation));
  }

  bool isShared(Value value) { return readers_[value.output()].size() > kMostEdges; }

  void addInputOrOutput(const std::string& id, const std::string& name, Value value) {
    layers_[""] += fmt::format("  {} [label={}, shape=ellipse, fillcolor=\"#fff6c8\"]\n", id,
                               dotString({shortened(name), typeText(value)}));
  }

  void addEdge(Value value, const std::string& to) {
    const Origin origin(value);
    Lines label = {" " + typeText(value)};
    if (!origin.views.empty()) label.insert(label.begin(), " " + origin.views);
    edges_ +=
        fmt::format("  {} -> {} [label={}]\n", idOf(origin.value.producer()), to, dotString(label));
  }

  std::string sharedName(Value value) {
    return value.name().empty() ? idOf(value.producer()) : shortened(value.name());
  }

  static std::string knownText(Value value) {
    const auto* constant = value.definedBy<ops::Constant>();
    if (constant == nullptr)
      return fmt::format("{} {}", nameOf(value.producer().op()), typeText(value));
    if (constant->value.size() == 1 && (isFloat(value.element()) || isInteger(value.element())))
      return fmt::format("constant {:g}", constant->value.toReals()[0]);
    return "constant " + typeText(value);
  }

  void addNode(const Operation& operation) {
    const std::string id = idOf(operation);
    Lines lines = attributeLines(operation.op());
    lines.insert(lines.begin(), std::string(nameOf(operation.op())));
    Lines names = operation.sources();
    for (const Value operand : operation.operands()) {
      const Origin origin(operand);
      if (origin.isKnown()) {
        lines.push_back(knownText(origin.value));
        names.push_back(origin.value.name());
      } else if (isShared(origin.value) && withEdge_.contains(origin.value.output())) {
        lines.push_back("reads " + sharedName(origin.value));
      } else {
        addEdge(operand, id);
        withEdge_.insert(origin.value.output());
      }
    }
    for (size_t i = 0; i < operation.resultCount(); ++i) {
      if (isShared(operation.result(i)))
        lines.push_back("gives " + sharedName(operation.result(i)));
    }
    std::string layer;
    for (const std::string& name : names) {
      if (layer.empty()) layer = layerOf(name);
    }
    Lines tooltip = {std::string(nameOf(operation.op()))};
    for (const std::string& source : operation.sources()) tooltip.push_back(shortened(source));
    layers_[layer] += fmt::format("  {} [label={}, fillcolor=\"{}\", tooltip={}]\n", id,
                                  dotString(lines), colourOf(operation), dotString(tooltip));
  }

  std::map<const Operation*, size_t> ids_;
  std::map<const Output*, std::set<const Operation*>> readers_;
  std::set<const Output*> withEdge_;
  std::map<std::string, std::string> layers_;
  std::string edges_;
};

}  // namespace

void printDot(const Graph& graph, std::ostream& out) { Drawing(graph).print(out); }

}  // namespace mir
