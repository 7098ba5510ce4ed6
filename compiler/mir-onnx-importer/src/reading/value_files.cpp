// The files of ONNX's test data: one TensorProto, SequenceProto or OptionalProto each.

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include <climits>

#include "mir/onnx/importer.h"
#include "mir/onnx/test_data.h"
#include "mir/support/format.h"
#include "reading/model_file.h"
#include "reading/tensor_decoder.h"

namespace mir::onnx {
namespace {

namespace fs = std::filesystem;

// SequenceProto and OptionalProto number their fields alike. Their schema is a file of its own,
// which is more than these four numbers are worth.
enum ContainerField : uint8_t { kName = 1, kItemKind = 2, kTensorItem = 3, kSequenceItem = 5 };

Tensor parseValue(std::string_view bytes, const Type& type, TensorDecoder& decoder) {
  if (bytes.size() > INT_MAX) fail("protobuf allows at most 2 GiB");
  if (type.container == Container::None) {
    proto::TensorProto tensor;
    if (!tensor.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
        !tensor.has_data_type()) {
      fail("this is not a serialized ONNX tensor");
    }
    return decoder.decode(tensor);
  }
  const bool holdsSequence = type.container == Container::OptionalSequence;
  const Type inner = {type.element, {}, holdsSequence ? Container::Sequence : Container::None};
  // Field 9 is a tensor's raw data, and neither container has one.
  if (!fieldsNumbered(bytes, proto::TensorProto::kRawDataFieldNumber).empty())
    fail("this is a tensor, but {} is expected", type.toString());
  std::vector<Tensor> items;
  for (const auto item : fieldsNumbered(bytes, holdsSequence ? kSequenceItem : kTensorItem))
    items.push_back(parseValue(item, inner, decoder));
  const ElementType element = items.empty() ? type.element : items[0].element();
  return Tensor::holding(type.container, element, std::move(items));
}

// At least the size of its message, apart from the name.
size_t serializedBytes(const Tensor& tensor) {
  constexpr size_t kFraming = 256;
  if (tensor.container() == Container::None) return kFraming + tensor.byteSize();
  size_t bytes = kFraming;
  for (const Tensor& item : tensor.items()) bytes += serializedBytes(item);
  return bytes;
}

std::string serialize(const Tensor& tensor, const std::string& name) {
  using google::protobuf::internal::WireFormatLite;
  if (tensor.container() == Container::None) {
    proto::TensorProto message;
    message.set_name(name);
    message.set_data_type(dataTypeOf(tensor.element()));
    for (const int64_t extent : tensor.shape()) message.add_dims(extent);
    message.set_raw_data(rawDataOf(tensor));
    return message.SerializeAsString();
  }
  constexpr int kTensorKind = 1;
  constexpr int kSequenceKind = 3;
  const bool holdsSequence = tensor.container() == Container::OptionalSequence;
  const bool isAbsent = tensor.container() != Container::Sequence && tensor.items().empty();
  std::string bytes;
  google::protobuf::io::StringOutputStream sink(&bytes);
  google::protobuf::io::CodedOutputStream stream(&sink);
  WireFormatLite::WriteBytes(kName, name, &stream);
  if (!isAbsent)
    WireFormatLite::WriteInt32(kItemKind, holdsSequence ? kSequenceKind : kTensorKind, &stream);
  for (const Tensor& item : tensor.items())
    WireFormatLite::WriteBytes(holdsSequence ? kSequenceItem : kTensorItem, serialize(item, ""),
                               &stream);
  stream.Trim();
  return bytes;
}

fs::path inputFile(const fs::path& dataSet, size_t position) {
  return dataSet / fmt::format("input_{}.pb", position);
}

}  // namespace

Tensor readValue(const fs::path& path, const Type& type) {
  TensorDecoder decoder(path);
  return parseValue(mapFile(path).bytes, type, decoder);
}

Tensor readValueAt(const fs::path& path, const Type& type, std::span<const std::string> names,
                   size_t position) {
  Tensor value = readValue(path, type);
  const MappedFile file = mapFile(path);
  const int field =
      type.container == Container::None ? int{proto::TensorProto::kNameFieldNumber} : int{kName};
  for (const std::string_view name : fieldsNumbered(file.bytes, field)) {
    if (name != names[position] && std::count(names.begin(), names.end(), name) > 0)
      fail("it holds {}, but its number is that of {}; renumber the files", quote(name),
           quote(names[position]));
  }
  return value;
}

std::vector<std::string> initializersFedBy(const fs::path& dataSet, const Signature& signature) {
  const std::vector<std::string>& overridable = signature.overridable;
  std::vector<std::string> fed;
  while (fed.size() < overridable.size()) {
    const fs::path path = inputFile(dataSet, signature.inputs.size() + fed.size());
    if (!fs::exists(path)) break;
    const auto nameInFile = [&] {
      const MappedFile file = mapFile(path);
      const auto names = fieldsNumbered(file.bytes, proto::TensorProto::kNameFieldNumber);
      // A file with no name goes by its position, as the others do.
      std::string name(names.empty() || names[0].empty() ? overridable[fed.size()] : names[0]);
      if (std::count(overridable.begin(), overridable.end(), name) == 0)
        fail("it holds {}, which is not an input that has an initializer", quote(name));
      if (std::count(fed.begin(), fed.end(), name) > 0) fail("{} is given twice", quote(name));
      return name;
    };
    fed.push_back(withErrorContext([&] { return path.string(); }, nameInFile));
  }
  return fed;
}

std::map<std::string, Tensor> readOverrides(const fs::path& dataSet, const Signature& signature) {
  std::map<std::string, Tensor> overrides;
  for (const std::string& name : initializersFedBy(dataSet, signature)) {
    const fs::path path = inputFile(dataSet, signature.inputs.size() + overrides.size());
    const auto read = [&] { return readValue(path); };
    overrides[name] = withErrorContext([&] { return path.string(); }, read);
  }
  return overrides;
}

void writeValue(const Tensor& tensor, const std::string& name, std::ostream& out) {
  if (serializedBytes(tensor) + name.size() > INT_MAX) {
    fail("{} is too large for protobuf{}", quote(name),
         tensor.container() == Container::None ? "; use .npy" : "");
  }
  out << serialize(tensor, name);
}

}  // namespace mir::onnx
