// TensorProto and its kin, in and out.

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstring>

#include "mir/onnx/importer.h"
#include "mir/support/format.h"
#include "model_file.h"

namespace mir::onnx {
namespace {

namespace fs = std::filesystem;

struct DataType {
  std::string_view name;
  std::optional<ElementType> element = {};
};

// By TensorProto.DataType number. The installed schema may be older than this list.
constexpr auto kDataTypes = std::to_array<DataType>({
    {"UNDEFINED"},
    {"FLOAT", ElementType::F32},
    {"UINT8", ElementType::U8},
    {"INT8", ElementType::I8},
    {"UINT16", ElementType::U16},
    {"INT16", ElementType::I16},
    {"INT32", ElementType::I32},
    {"INT64", ElementType::I64},
    {"STRING"},
    {"BOOL", ElementType::Bool},
    {"FLOAT16", ElementType::F16},
    {"DOUBLE", ElementType::F64},
    {"UINT32", ElementType::U32},
    {"UINT64", ElementType::U64},
    {"COMPLEX64"},
    {"COMPLEX128"},
    {"BFLOAT16", ElementType::BF16},
    {"FLOAT8E4M3FN", ElementType::F8E4M3FN},
    {"FLOAT8E4M3FNUZ", ElementType::F8E4M3FNUZ},
    {"FLOAT8E5M2", ElementType::F8E5M2},
    {"FLOAT8E5M2FNUZ", ElementType::F8E5M2FNUZ},
    {"UINT4", ElementType::U4},
    {"INT4", ElementType::I4},
    {"FLOAT4E2M1", ElementType::F4E2M1},
    {"FLOAT8E8M0", ElementType::F8E8M0},
    {"UINT2", ElementType::U2},
    {"INT2", ElementType::I2},
    {"FLOAT6E2M3", ElementType::F6E2M3},
    {"FLOAT6E3M2", ElementType::F6E3M2},
});

// In a file, elements of fewer than 8 bits are packed, lowest bits first.
size_t packedBytes(ElementType element, int64_t count) {
  return bitsOf(element) < 8 ? (count * bitsOf(element) + 7) / 8 : count * bytesOf(element);
}

Tensor unpack(ElementType element, const Extents& shape, std::string_view bytes) {
  Tensor tensor(element, shape);
  const int bits = bitsOf(element);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    uint16_t pair = 0;
    bytes.copy(reinterpret_cast<char*>(&pair), sizeof pair, i * bits / 8);
    tensor.elements<uint8_t>()[i] = (pair >> (i * bits % 8)) & ((1 << bits) - 1);
    if (isSigned(element)) tensor.set(i, tensor.at(i));
  }
  return tensor;
}

std::string pack(const Tensor& tensor) {
  const int bits = bitsOf(tensor.element());
  if (bits >= 8) return {reinterpret_cast<const char*>(tensor.data()), tensor.byteSize()};
  std::string bytes(packedBytes(tensor.element(), tensor.size()) + 1, 0);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int pair = (tensor.elements<uint8_t>()[i] & ((1 << bits) - 1)) << (i * bits % 8);
    bytes[i * bits / 8] |= static_cast<char>(pair);
    bytes[i * bits / 8 + 1] |= static_cast<char>(pair >> 8);
  }
  bytes.pop_back();
  return bytes;
}

Tensor fromBytes(ElementType element, const Extents& shape, const MappedFile& data) {
  const size_t needed = packedBytes(element, elementCount(shape));
  if (data.bytes.size() != needed) {
    fail("it has {} bytes of data, but {}{} needs {}", data.bytes.size(), nameOf(element),
         listOf(shape), needed);
  }
  if (bitsOf(element) < 8) return unpack(element, shape, data.bytes);
  const bool isAligned = reinterpret_cast<uintptr_t>(data.bytes.data()) % bytesOf(element) == 0;
  if (isAligned && data.owner && element != ElementType::Bool) {
    return Tensor::borrow(element, shape, data.bytes.data(), data.owner);
  }
  Tensor tensor(element, shape);
  std::copy(data.bytes.begin(), data.bytes.end(), reinterpret_cast<char*>(tensor.data()));
  if (data.owner) releasePages(data.bytes);
  if (element == ElementType::Bool) {
    for (uint8_t& flag : tensor.elements<uint8_t>()) flag = flag != 0 ? 1 : 0;
  }
  return tensor;
}

// Each entry holds an element's bits in its low bytes, even for float16. For the 4-bit and 2-bit
// types it holds a packed byte.
template <class Field>
Tensor fromField(ElementType element, const Extents& shape, const Field& values) {
  const bool isPacked = bitsOf(element) <= 4;
  const size_t needed = isPacked ? packedBytes(element, elementCount(shape)) : elementCount(shape);
  if (std::cmp_not_equal(values.size(), needed))
    fail("it has {} values, but the shape {} needs {}", values.size(), listOf(shape), needed);
  const size_t width = bytesOf(element);
  std::string bytes(values.size() * width, 0);
  for (int i = 0; i < values.size(); ++i) std::memcpy(&bytes[i * width], &values[i], width);
  if (!isPacked && bitsOf(element) < 8) bytes = pack(Tensor::borrow(element, shape, bytes.data()));
  return fromBytes(element, shape, {bytes, nullptr});
}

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

std::string serialize(const Tensor& tensor, const std::string& name) {
  using google::protobuf::internal::WireFormatLite;
  if (tensor.byteSize() + name.size() > INT_MAX - 1024)
    fail("{} is too large for protobuf; use .npy", quote(name));
  if (tensor.container() == Container::None) {
    proto::TensorProto message;
    message.set_name(name);
    message.set_data_type(dataTypeOf(tensor.element()));
    for (const int64_t extent : tensor.shape()) message.add_dims(extent);
    message.set_raw_data(pack(tensor));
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

size_t parseSize(const std::string& key, const std::string& text) {
  size_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail("its external data has the {} {}, which is not a size", key, quote(text));
  }
  return value;
}

bool isWithin(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

}  // namespace

int32_t dataTypeOf(ElementType element) {
  const auto isIt = [&](const DataType& type) { return type.element == element; };
  return static_cast<int32_t>(std::find_if(kDataTypes.begin(), kDataTypes.end(), isIt) -
                              kDataTypes.begin());
}

std::string_view dataTypeName(int64_t dataType) {
  return kDataTypes[dataType > 0 && dataType < std::ssize(kDataTypes) ? dataType : 0].name;
}

ElementType elementTypeOf(int64_t dataType) {
  if (dataType < 0 || dataType >= std::ssize(kDataTypes))
    fail("the element type {} is unknown", dataType);
  const DataType& type = kDataTypes[dataType];
  if (!type.element) fail("the element type {} is not supported", type.name);
  return *type.element;
}

ElementType elementTypeOf(const std::string& dataTypeName) {
  for (int64_t number = 0; number < std::ssize(kDataTypes); ++number) {
    if (kDataTypes[number].name == dataTypeName) return elementTypeOf(number);
  }
  fail("the element type {} is unknown", quote(dataTypeName));
}

Tensor TensorDecoder::decode(const proto::TensorProto& tensor,
                             const std::optional<MappedFile>& rawData) {
  const ElementType element = elementTypeOf(tensor.data_type());
  const Extents shape(tensor.dims().begin(), tensor.dims().end());
  if (tensor.has_segment()) fail("tensors in segments are not supported");
  if (tensor.data_location() == proto::TensorProto::EXTERNAL) {
    return fromBytes(element, shape,
                     externalData(tensor, packedBytes(element, elementCount(shape))));
  }
  if (rawData) return fromBytes(element, shape, *rawData);
  if (tensor.has_raw_data()) return fromBytes(element, shape, {tensor.raw_data(), nullptr});
  if (element == ElementType::F32) return fromField(element, shape, tensor.float_data());
  if (element == ElementType::F64) return fromField(element, shape, tensor.double_data());
  if (element == ElementType::I64) return fromField(element, shape, tensor.int64_data());
  if (element == ElementType::U32 || element == ElementType::U64)
    return fromField(element, shape, tensor.uint64_data());
  return fromField(element, shape, tensor.int32_data());
}

Tensor TensorDecoder::decode(const proto::SparseTensorProto& tensor) {
  const Tensor values = decode(tensor.values());
  const std::vector<int64_t> indices = decode(tensor.indices()).toIntegers();
  Tensor dense(values.element(), {tensor.dims().begin(), tensor.dims().end()});
  // Each value has one index into the flattened tensor, or one for each axis.
  const Extents limits = tensor.indices().dims_size() == 1 ? Extents{dense.size()} : dense.shape();
  if (indices.size() != values.size() * limits.size())
    fail("it has {} indices for {} values", indices.size(), values.size());
  auto index = indices.begin();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t limit : limits) {
      if (*index < 0 || *index >= limit)
        fail("index {} lies outside the shape {}", *index, listOf(dense.shape()));
      position = position * limit + *index++;
    }
    dense.set(position, values.at(i));
  }
  return dense;
}

MappedFile TensorDecoder::externalData(const proto::TensorProto& tensor, size_t bytes) {
  std::string location;
  size_t offset = 0;
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parseSize(entry.key(), entry.value());
    if (entry.key() == "length") bytes = parseSize(entry.key(), entry.value());
  }
  return withErrorContext([&] { return "external data " + quote(location); },
                          [&] {
                            if (!externalFiles_.contains(location))
                              externalFiles_[location] = mapFile(resolve(location));
                            const MappedFile& file = externalFiles_[location];
                            if (offset > file.bytes.size() || bytes > file.bytes.size() - offset) {
                              fail("the file has {} bytes, too few for {} bytes at offset {}",
                                   file.bytes.size(), bytes, offset);
                            }
                            return MappedFile{file.bytes.substr(offset, bytes), file.owner};
                          });
}

fs::path TensorDecoder::resolve(const std::string& location) const {
  const fs::path relative(location);
  if (relative.empty() || relative.is_absolute())
    fail("the location must be relative to the model's folder");
  const fs::path folder = fs::absolute(file_).parent_path();
  const auto outside = [] { fail("the location leads outside the model's folder"); };
  if (std::count(relative.begin(), relative.end(), "..") > 0) outside();
  std::error_code error;
  fs::path resolved = fs::canonical(folder / relative, error);
  if (error) fail("{}; it belongs beside the model", error.message());
  // Hugging Face's cache links both the model and its data into one folder of blobs.
  if (!isWithin(resolved, fs::canonical(folder)) &&
      !isWithin(resolved, fs::canonical(file_).parent_path()))
    outside();
  return resolved;
}

Tensor readValue(const fs::path& path, const Type& type) {
  TensorDecoder decoder(path);
  return parseValue(mapFile(path).bytes, type, decoder);
}

Tensor readTensor(const fs::path& path) { return readValue(path, {}); }

void writeTensor(const Tensor& tensor, const std::string& name, std::ostream& out) {
  out << serialize(tensor, name);
}

}  // namespace mir::onnx
