#include "mir/language_model.h"

#include <algorithm>

#include "mir/support/format.h"

namespace mir {
namespace {

bool mentions(const NamedValue& each, std::string_view word) {
  return each.name.find(word) != std::string::npos;
}

std::vector<NamedValue> untied(std::vector<NamedValue> values, std::span<const Tie> ties,
                               std::string Tie::*side) {
  for (const Tie& tie : ties)
    std::erase_if(values, [&](const NamedValue& each) { return each.name == tie.*side; });
  return values;
}

enum class Role : uint8_t { Ids, Mask, Positions, TokenTypes, Unknown };

Role roleOf(const NamedValue& input) {
  const Value value = input.value;
  if (value.type().container != Container::None || value.rank() < 1 || value.rank() > 2)
    return Role::Unknown;
  if (mentions(input, "mask")) return Role::Mask;
  if (!isInteger(value.element())) return Role::Unknown;
  if (mentions(input, "position")) return Role::Positions;
  if (mentions(input, "token_type")) return Role::TokenTypes;
  const bool areIds = mentions(input, "ids") || mentions(input, "token");
  return areIds && value.rank() == 2 ? Role::Ids : Role::Unknown;
}

// One row of `count` elements, which `elementAt` gives.
Tensor rowFor(const NamedValue& input, int64_t count, const auto& elementAt) {
  Extents shape(input.value.rank(), 1);
  shape.back() = count;
  Tensor row(input.value.element(), shape);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t element = elementAt(i);
    row.set(i, isFloat(row.element()) ? Scalar::ofReal(static_cast<double>(element))
                                      : Scalar::ofInteger(element));
    if (isInteger(row.element()) && row.at(i).integer() != element)
      fail("{} doesn't fit the input {}", element, quote(input.name));
  }
  return row;
}

}  // namespace

std::vector<Tie> tiesByName(const Graph& graph) {
  constexpr std::string_view kPresent = "present";
  std::vector<Tie> ties;
  for (const NamedValue& output : graph.outputs()) {
    const size_t at = output.name.find(kPresent);
    if (at == std::string::npos) continue;
    for (const char* word : {"past_key_values", "past"}) {
      const std::string past = std::string(output.name).replace(at, kPresent.size(), word);
      const auto isPast = [&](const NamedValue& input) { return input.name == past; };
      if (std::none_of(graph.inputs().begin(), graph.inputs().end(), isPast)) continue;
      ties.push_back({output.name, past});
      break;
    }
  }
  return ties;
}

std::optional<LanguageModel> LanguageModel::find(const Graph& graph, std::span<const Tie> ties) {
  LanguageModel model;
  model.inputs_ = untied(graph.inputs(), ties, &Tie::input);
  const std::vector<NamedValue> outputs = untied(graph.outputs(), ties, &Tie::output);
  const auto ids = std::find_if(model.inputs_.begin(), model.inputs_.end(),
                                [](const NamedValue& input) { return roleOf(input) == Role::Ids; });
  const auto logits = std::find_if(outputs.begin(), outputs.end(), [](const NamedValue& output) {
    return mentions(output, "logits") && isFloat(output.value.element()) &&
           output.value.rank() >= 2;
  });
  if (ids == model.inputs_.end() || logits == outputs.end()) return std::nullopt;
  model.idsPosition_ = ids - model.inputs_.begin();
  model.logitsPosition_ = logits - outputs.begin();
  model.logits_ = logits->value;
  return model;
}

Value LanguageModel::logitsOfEachToken() const {
  const Dim& tokens = inputs_[idsPosition_].value.extent(1);
  const bool hasRows = logits_.rank() == 3 && logits_.extent(1) == tokens && !tokens.isConstant();
  return hasRows ? logits_ : Value();
}

std::vector<Tensor> LanguageModel::inputsFor(std::span<const int64_t> ids, int64_t length) const {
  const int64_t count = std::ssize(ids);
  std::vector<Tensor> tensors;
  for (const NamedValue& input : inputs_) {
    const Role role = roleOf(input);
    if (tensors.size() == idsPosition_) {
      tensors.push_back(rowFor(input, count, [&](int64_t i) { return ids[i]; }));
    } else if (role == Role::Mask) {
      tensors.push_back(rowFor(input, length + count, [](int64_t) { return 1; }));
    } else if (role == Role::Positions) {
      tensors.push_back(rowFor(input, count, [&](int64_t i) { return length + i; }));
    } else if (role == Role::TokenTypes) {
      tensors.push_back(rowFor(input, count, [](int64_t) { return 0; }));
    } else {
      fail("generate can't work out the input {}, which is not a mask or positions; use run",
           quote(input.name));
    }
  }
  return tensors;
}

}  // namespace mir
