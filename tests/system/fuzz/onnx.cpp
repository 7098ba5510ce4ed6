#include <map>

#include "mir/onnx/description.h"
#include "mir/onnx/importer.h"
#include "mutation.h"

namespace mir::fuzz {
namespace {

// Changing bytes at random would break the lengths around them, so a model is changed as a tree of
// protobuf fields. Whatever parses as a message is taken for one.
struct Field {
  enum Wire : uint8_t { kVarint = 0, kDelimited = 2, kFixed32 = 5 };

  uint64_t tag = 0;
  uint64_t number = 0;
  std::string bytes;

  uint64_t wire() const { return tag & 7; }
};

std::optional<uint64_t> takeVarint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

// Empty if it is no message.
std::vector<Field> fieldsIn(std::string_view bytes) {
  std::vector<Field> fields;
  while (!bytes.empty()) {
    Field& field = fields.emplace_back(Field{takeVarint(bytes).value_or(0)});
    const auto number = field.wire() == Field::kFixed32 ? 4 : takeVarint(bytes);
    if (field.tag < 8 || !number) return {};
    field.number = *number;
    if (field.wire() == Field::kVarint) continue;
    if ((field.wire() != Field::kDelimited && field.wire() != Field::kFixed32) ||
        *number > bytes.size()) {
      return {};
    }
    field.bytes = bytes.substr(0, *number);
    bytes.remove_prefix(*number);
  }
  return fields;
}

std::string serialized(const std::vector<Field>& fields) {
  std::string bytes;
  for (const Field& field : fields) {
    bytes += varint(field.tag);
    if (field.wire() == Field::kVarint) bytes += varint(field.number);
    if (field.wire() == Field::kDelimited) bytes += varint(field.bytes.size());
    bytes += field.bytes;
  }
  return bytes;
}

std::string mutatedLeaf(std::string bytes, Random& random) {
  // It may be the raw data of an int64 tensor, or the name of an operator.
  if (!bytes.empty() && bytes.size() % 8 == 0 && random() % 4 != 0) {
    const int64_t value = interestingInteger(random);
    return bytes.replace(random() % (bytes.size() / 8) * 8, 8,
                         reinterpret_cast<const char*>(&value), 8);
  }
  const std::vector<onnx::Converter>& converters = onnx::standardConverters();
  if (!bytes.empty() && std::isupper(static_cast<unsigned char>(bytes[0])) != 0)
    return converters[random() % converters.size()].name;
  return mutatedBytes(std::move(bytes));
}

// `place` stands for the tags on the way down, so that models can trade fields of one kind.
void mutateFields(std::vector<Field>& fields, uint64_t place, Random& random) {
  static std::map<uint64_t, std::array<Field, 64>> seen;
  // The better of two tries favours the graph over the small fields beside it.
  const auto pick = [&] {
    return fields.begin() + static_cast<ptrdiff_t>(random() % fields.size());
  };
  auto field = pick();
  for (int tries = place == 0 ? 6 : 1; tries > 0; --tries) {
    if (const auto other = pick(); other->bytes.size() > 2 * field->bytes.size()) field = other;
  }
  constexpr uint64_t kPlaces = 4093;
  Field& spare = seen[place][random() % 64];
  const Field earlier = std::exchange(spare, *field);
  const auto choice = random() % (place == 0 ? 200 : 24);
  if (choice == 0) {
    fields.erase(field);
  } else if (choice == 1) {
    fields.insert(field, Field(*field));
  } else if (choice <= 5 && earlier.tag != 0) {
    earlier.tag == field->tag&& choice > 2 ? void(*field = earlier) : fields.push_back(earlier);
  } else if (field->wire() == Field::kVarint) {
    field->number = random() % 4 == 0 ? random() % 30 : interestingInteger(random);
  } else if (field->wire() == Field::kFixed32) {
    field->bytes = (mutatedBytes(field->bytes) + "\x80\x7F\x80\x7F").substr(0, 4);
  } else if (std::vector<Field> inner = fieldsIn(field->bytes); !inner.empty()) {
    mutateFields(inner, (place * 131 + field->tag) % kPlaces + 1, random);
    field->bytes = serialized(inner);
  } else {
    field->bytes = mutatedLeaf(field->bytes, random);
  }
}

std::string mutatedModel(const std::string& model, Random& random) {
  std::vector<Field> fields = fieldsIn(model);
  if (fields.empty()) return mutatedBytes(model);
  mutateFields(fields, 0, random);
  return serialized(fields);
}

// As a Session does once it has its inputs.
Graph importWithPins(const std::filesystem::path& path, const std::vector<std::string>& needed) {
  const onnx::Signature signature = onnx::readSignature(path);
  onnx::ImportOptions options;
  for (const onnx::Declaration& input : onnx::describeModel(path).inputs) {
    Extents& shape = options.pinnedShapes[input.name] = {};
    for (const auto& extent : input.shape.value_or(std::vector<onnx::Declaration::Extent>(1)))
      shape.push_back(std::holds_alternative<int64_t>(extent) ? std::get<int64_t>(extent) : 2);
  }
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const std::string& name = signature.inputs[i];
    if (std::count(needed.begin(), needed.end(), name) == 0) continue;
    options.pinnedValues[name] =
        exampleOf(signature.inputTypes[i].element, options.pinnedShapes[name]);
  }
  return onnx::importModel(path, options);
}

}  // namespace

void feed(std::string_view bytes) {
  const std::filesystem::path path = fileHolding(bytes);
  try {
    exercise(onnx::importModel(path));
  } catch (const onnx::InputsNeeded& needed) {
    exercise(importWithPins(path, needed.names()));
  }
}

}  // namespace mir::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t maxSize,
                                          unsigned seed) {
  return mir::fuzz::mutateWith(mir::fuzz::mutatedModel, data, size, maxSize, seed);
}
