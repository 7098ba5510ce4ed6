// TensorProto, in and out.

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
    {"FLOAT8E4M3FN"},
    {"FLOAT8E4M3FNUZ"},
    {"FLOAT8E5M2"},
    {"FLOAT8E5M2FNUZ"},
    {"UINT4"},
    {"INT4"},
    {"FLOAT4E2M1"},
    {"FLOAT8E8M0"},
    {"UINT2"},
    {"INT2"},
});

int32_t dataTypeOf(ElementType element) {
  const auto isIt = [&](const DataType& type) { return type.element == element; };
  return static_cast<int32_t>(std::find_if(kDataTypes.begin(), kDataTypes.end(), isIt) -
                              kDataTypes.begin());
}

Tensor fromBytes(ElementType element, const Extents& shape, const MappedFile& data) {
  const size_t needed = elementCount(shape) * bytesOf(element);
  if (data.bytes.size() != needed) {
    fail("it has {} bytes of data, but {}{} needs {}", data.bytes.size(), nameOf(element),
         listOf(shape), needed);
  }
  const bool isAligned = reinterpret_cast<uintptr_t>(data.bytes.data()) % bytesOf(element) == 0;
  if (isAligned && data.owner && element != ElementType::Bool) {
    return Tensor::borrow(element, shape, data.bytes.data(), data.owner);
  }
  Tensor tensor(element, shape);
  std::copy(data.bytes.begin(), data.bytes.end(), reinterpret_cast<char*>(tensor.data()));
  if (element == ElementType::Bool) {
    for (uint8_t& flag : tensor.elements<uint8_t>()) flag = flag != 0 ? 1 : 0;
  }
  return tensor;
}

// Each entry holds an element's bits in its low bytes, even for float16.
template <class Field>
Tensor fromField(ElementType element, const Extents& shape, const Field& values) {
  if (values.size() != elementCount(shape)) {
    fail("it has {} values, but the shape {} needs {}", values.size(), listOf(shape),
         elementCount(shape));
  }
  const size_t width = bytesOf(element);
  std::string bytes(values.size() * width, 0);
  for (int i = 0; i < values.size(); ++i) std::memcpy(&bytes[i * width], &values[i], width);
  return fromBytes(element, shape, {bytes, nullptr});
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
    return fromBytes(element, shape, externalData(tensor, elementCount(shape) * bytesOf(element)));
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

Tensor readTensor(const fs::path& path) {
  const MappedFile file = mapFile(path);
  proto::TensorProto tensor;
  if (file.bytes.size() > INT_MAX ||
      !tensor.ParseFromArray(file.bytes.data(), static_cast<int>(file.bytes.size())) ||
      !tensor.has_data_type()) {
    fail("this is not a serialized ONNX tensor");
  }
  return TensorDecoder(path).decode(tensor);
}

void writeTensor(const Tensor& tensor, const std::string& name, std::ostream& out) {
  if (tensor.byteSize() + name.size() > INT_MAX - 1024)
    fail("{} is too large for protobuf; use .npy", quote(name));
  proto::TensorProto message;
  message.set_name(name);
  message.set_data_type(dataTypeOf(tensor.element()));
  for (const int64_t extent : tensor.shape()) message.add_dims(extent);
  message.set_raw_data(tensor.data(), tensor.byteSize());
  out << message.SerializeAsString();
}

}  // namespace mir::onnx
