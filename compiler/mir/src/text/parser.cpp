#include <algorithm>
#include <map>
#include <unordered_map>

#include "mir/builder.h"
#include "mir/ops/traits.h"
#include "mir/support/format.h"
#include "mir/text.h"
#include "ops/attributes.h"
#include "text/base64.h"
#include "text/lexer.h"
#include "text/structure.h"

namespace mir {
namespace {

// A value's label. A number is only a label, where anything else is also the value's name.
struct Label {
  std::string key;
  std::string name;
};

class Parser {
 public:
  explicit Parser(TensorSource source) : source_(std::move(source)) {}

  Graph parse(std::string_view text) {
    unclaimedBytes_ = std::ssize(text);
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
    if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
    for (size_t number = 1; !text.empty(); ++number) {
      const size_t length = std::min(text.find('\n'), text.size());
      line_ = Lexer(text.substr(0, length));
      text.remove_prefix(std::min(length + 1, text.size()));
      if (line_.atEnd()) continue;
      withErrorContext([&] { return fmt::format("line {}", number); }, [&] { statement(); });
    }
    if (!enclosing_.empty()) fail("a body has no end; the file may be truncated");
    if (!awaitedData_.empty())
      fail("data @{} is missing; the file may be truncated", awaitedData_.begin()->first);
    if (graph_->outputs().empty()) fail("the graph has no output; the file may be truncated");
    verify(*graph_);
    return std::move(*graph_);
  }

 private:
  void statement() {
    if (!sawHeader_) {
      header();
    } else if (line_.accept("input")) {
      const Label label = readLabel();
      line_.expect(":");
      define(label, graph_->addInput(label.name, line_.type()));
    } else if (line_.accept("output")) {
      std::string name = line_.string();
      line_.expect("=");
      graph_->addOutput(std::move(name), readValue());
    } else if (line_.accept("require")) {
      requirement();
    } else if (line_.accept("body")) {
      beginBody();
    } else if (line_.accept("end")) {
      endBody();
    } else if (line_.accept("data")) {
      data();
    } else {
      operation();
    }
    if (!line_.atEnd()) line_.unexpected("the end of the line");
  }

  void header() {
    line_.expect("mir");
    const int64_t version = line_.integer();
    if (version != 1)
      fail("this is version {} of the text form, and this release reads version 1", version);
    sawHeader_ = true;
  }

  void beginBody() {
    constexpr size_t kDeepest = 64;
    if (enclosing_.size() == kDeepest) fail("bodies are nested more than {} deep", kDeepest);
    line_.expect("^");
    const int64_t number = line_.integer();
    enclosing_.push_back({number, std::move(graph_), std::move(values_)});
    graph_ = std::make_shared<Graph>();
    values_.clear();
  }

  void endBody() {
    if (enclosing_.empty()) fail("there is no body to end");
    Enclosing& outer = enclosing_.back();
    const size_t outerDepth = enclosing_.size() - 1;
    const std::pair key = {outerDepth, outer.number};
    if (bodies_.contains(key)) fail("body ^{} is defined twice", outer.number);
    bodies_[key] = graph_;
    // The bodies that were defined inside this one go out of scope.
    bodies_.erase(bodies_.lower_bound({outerDepth + 1, INT64_MIN}), bodies_.end());
    graph_ = std::move(outer.graph);
    values_ = std::move(outer.values);
    enclosing_.pop_back();
  }

  // A body has one user, in the graph where it is written, which bounds the work of walking them.
  Body readBody() {
    line_.expect("^");
    const int64_t number = line_.integer();
    auto found = bodies_.extract({enclosing_.size(), number});
    if (!found) fail("body ^{} is not defined above, or is already used", number);
    return found.mapped();
  }

  void requirement() {
    Requirement requirement;
    requirement.left = line_.dim();
    if (line_.accept("<=")) {
      requirement.relation = Requirement::Relation::AtMost;
    } else if (line_.accept("broadcasts_to")) {
      requirement.relation = Requirement::Relation::BroadcastsTo;
    } else {
      line_.expect("==");
    }
    requirement.right = line_.dim();
    line_.expect("else");
    requirement.what = line_.string();
    graph_->require(std::move(requirement));
  }

  // Large tensors come last, to keep the graph readable, and fill Constants that already exist.
  void data() {
    line_.expect("@");
    const int64_t number = line_.integer();
    auto awaited = awaitedData_.extract(number);
    if (!awaited) fail("no constant is waiting for data @{}", number);
    line_.expect("=");
    Tensor& tensor = awaited.mapped();
    readBase64(line_.rawString(), {tensor.data(), tensor.byteSize()});
    if (tensor.element() == ElementType::Bool) {
      // Any byte but 0 becomes 1.
      for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, tensor.at(i));
    }
  }

  void operation() {
    std::vector<Label> labels;
    line_.listUntil("=", [&] { labels.push_back(readLabel()); });
    const std::string_view name = line_.word();
    std::optional<Op> op = opNamed(name);
    if (!op) fail("there is no operation {}", quote(name));
    std::vector<Value> operands;
    if (atOperand()) line_.list([&] { operands.push_back(readOperand(operands)); });
    if (line_.accept("{")) line_.listUntil("}", [&] { attribute(*op, operands); });
    std::vector<Type> declared;
    if (line_.accept(":")) line_.list([&] { declared.push_back(line_.type()); });
    std::vector<std::string> sources;
    if (line_.accept("from")) line_.list([&] { sources.push_back(line_.string()); });

    graph_->setCurrentSources(std::move(sources));
    const Operation& added = graph_->add(std::move(*op), std::move(operands)).producer();
    graph_->setCurrentSources({});
    if (labels.size() != added.resultCount()) fail("{} has {} results", name, added.resultCount());
    for (size_t i = 0; i < labels.size(); ++i) {
      if (i < declared.size() && declared[i] != added.result(i).type()) {
        fail("the result has type {}, not {}", added.result(i).type().toString(),
             declared[i].toString());
      }
      define(labels[i], added.result(i));
    }
  }

  bool atOperand() {
    return line_.peek() == '%' || line_.atNumber() || elementTypeNamed(line_.peekWord());
  }

  // A bare number is a scalar of the type of the operand before it.
  Value readOperand(const std::vector<Value>& earlier) {
    if (line_.peek() == '%') return readValue();
    if (!line_.atNumber()) return constant(*graph_, readTensor());
    if (earlier.empty()) fail("a first operand needs its type, as in f32(2)");
    Tensor value(earlier.back().element(), {});
    value.set(0, line_.scalar(value.element()));
    return constant(*graph_, std::move(value));
  }

  void attribute(Op& op, const std::vector<Value>& operands) {
    const std::string_view name = line_.word();
    const std::vector<Field> fields = fieldsOf(op);
    const auto field =
        std::find_if(fields.begin(), fields.end(), [&](const Field& f) { return f.name == name; });
    if (field == fields.end()) fail("{} has no attribute {}", nameOf(op), quote(name));
    line_.expect("=");
    std::visit(
        Overloaded{
            [&](bool* flag) {
              *flag = readChoice(std::array<std::string_view, 2>{"false", "true"}) == 1;
            },
            [&](int64_t* integer) { *integer = line_.integer(); },
            [&](double* real) { *real = line_.scalar(ElementType::F64).real(); },
            [&](ElementType* type) { *type = line_.elementType(); },
            [&](const Choice& choice) { *choice.index = readChoice(choice.words); },
            [&](Extents* list) { *list = readExtents(line_.shape()); },
            [&](Dim* dim) { *dim = line_.dim(); },
            [&](std::vector<Dim>* list) { *list = line_.shape(); },
            [&](Tensor* tensor) { *tensor = readTensor(); },
            [&](Formula* formula) { *formula = line_.formula(formulaOperands(op, operands)); },
            [&](Type* type) { *type = line_.type(); },
            [&](std::vector<Type>* types) {
              line_.expect("[");
              line_.listUntil("]", [&] { types->push_back(line_.type()); });
            },
            [&](Body* body) { *body = readBody(); },
        },
        field->pointer);
  }

  static std::vector<ElementType> formulaOperands(const Op& op,
                                                  const std::vector<Value>& operands) {
    std::vector<ElementType> types;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (i == 0) types.push_back(rawElementOf(op, operands[0].element()));
      if (i >= firstExtraOperand(op)) types.push_back(operands[i].element());
    }
    return types;
  }

  uint8_t readChoice(std::span<const std::string_view> words) {
    std::string wanted;
    for (size_t i = 0; i < words.size(); ++i) {
      if (line_.accept(words[i])) return static_cast<uint8_t>(i);
      wanted += (i > 0 ? " or " : "") + quote(words[i]);
    }
    line_.unexpected(wanted);
  }

  static Extents readExtents(const Shape& shape) {
    const std::optional<Extents> extents = staticExtents(shape);
    if (!extents) fail("{} must hold only numbers", toString(shape));
    return *extents;
  }

  Tensor readTensor() {
    const Type type = line_.type();
    if (type.container != Container::None) fail("a constant can't be a {}", type.toString());
    if (source_ && line_.accept("@"))
      return source_(line_.integer(), type.element, readExtents(type.shape));
    unclaimedBytes_ -= elementCount(readExtents(type.shape));
    if (unclaimedBytes_ < 0)
      fail("the file is too short to hold {}; it may be truncated", type.toString());
    Tensor tensor(type.element, readExtents(type.shape));
    if (line_.accept("@")) {
      const int64_t number = line_.integer();
      if (!awaitedData_.emplace(number, tensor).second) fail("data @{} is used twice", number);
      return tensor;
    }
    int64_t count = 0;
    line_.expect("(");
    line_.listUntil(")", [&] {
      const Scalar value = line_.scalar(type.element);
      if (count < tensor.size()) tensor.set(count, value);
      ++count;
    });
    if (count != tensor.size())
      fail("{} needs {} values, not {}", type.toString(), tensor.size(), count);
    return tensor;
  }

  Label readLabel() {
    line_.expect("%");
    const bool isNumber = line_.peek() >= '0' && line_.peek() <= '9';
    const std::string text = line_.peek() == '"' ? line_.string() : std::string(line_.word());
    return isNumber ? Label{text, ""} : Label{quote(text), text};
  }

  Value readValue() {
    const Label label = readLabel();
    const auto found = values_.find(label.key);
    if (found == values_.end()) fail("the value {} is not defined above", label.key);
    return found->second;
  }

  void define(const Label& label, Value value) {
    if (!values_.emplace(label.key, value).second) fail("the value {} is defined twice", label.key);
    value.setName(label.name);
  }

  struct Enclosing {
    int64_t number;  // Of the body that interrupts this graph.
    std::shared_ptr<Graph> graph;
    std::unordered_map<std::string, Value> values;
  };

  TensorSource source_;
  std::vector<Enclosing> enclosing_;
  std::map<std::pair<size_t, int64_t>, Body> bodies_;  // By depth and number.
  // Held by pointer, because moving a graph takes as long as it is large.
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  Lexer line_{""};
  bool sawHeader_ = false;
  int64_t unclaimedBytes_ = 0;  // Each element of a constant takes at least one.
  std::unordered_map<std::string, Value> values_;
  std::map<int64_t, Tensor> awaitedData_;
};

}  // namespace

Graph parseStructure(std::string_view text, const TensorSource& source) {
  return Parser(source).parse(text);
}

Graph parseText(std::string_view text) { return parseStructure(text, nullptr); }

}  // namespace mir
