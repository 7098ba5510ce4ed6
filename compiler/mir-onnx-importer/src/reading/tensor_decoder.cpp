#include "reading/tensor_decoder.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "mir/support/format.h"
#include "mir/support/spill.h"
#include "reading/data_types.h"

namespace mir::onnx {
namespace {

namespace fs = std::filesystem;

// In a file, elements of fewer than 8 bits are packed, lowest bits first.
bool isSubByte(ElementType element) { return bitsOf(element) < 8; }

size_t packedBytes(ElementType element, int64_t count) {
  return isSubByte(element) ? (count * bitsOf(element) + 7) / 8 : count * bytesOf(element);
}

Tensor unpack(ElementType element, const Extents& shape, std::string_view bytes) {
  Tensor tensor(element, shape);
  const int bits = bitsOf(element);
  const int mask = (1 << bits) - 1;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    // An element may straddle two bytes.
    const int64_t firstBit = i * bits;
    uint16_t pair = 0;
    bytes.copy(reinterpret_cast<char*>(&pair), sizeof pair, firstBit / 8);
    tensor.elements<uint8_t>()[i] = (pair >> (firstBit % 8)) & mask;
    if (isSigned(element)) tensor.set(i, tensor.at(i));
  }
  return tensor;
}

// In chunks, so that a large table is not resident twice.
Tensor copyOf(ElementType element, const Extents& shape, const MappedFile& data) {
  Tensor tensor(element, shape);
  char* next = reinterpret_cast<char*>(tensor.data());
  forEachChunk(data, [&](std::string_view chunk) { next += chunk.copy(next, chunk.size()); });
  if (element == ElementType::Bool) {
    for (uint8_t& flag : tensor.elements<uint8_t>()) flag = flag != 0 ? 1 : 0;
  }
  return tensor;
}

Tensor fromBytes(ElementType element, const Extents& shape, const MappedFile& data) {
  const size_t needed = packedBytes(element, elementCount(shape));
  if (data.bytes.size() != needed) {
    fail("it has {} bytes of data, but {}{} needs {}", data.bytes.size(), nameOf(element),
         listOf(shape), needed);
  }
  const bool isAligned = reinterpret_cast<uintptr_t>(data.bytes.data()) % bytesOf(element) == 0;
  if (isAligned && data.owner && !isSubByte(element) && element != ElementType::Bool)
    return Tensor::borrow(element, shape, data.bytes.data(), data.owner);
  Tensor tensor =
      isSubByte(element) ? unpack(element, shape, data.bytes) : copyOf(element, shape, data);
  releasePages(data);
  return spilled(std::move(tensor));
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
  for (int i = 0; i < values.size(); ++i) {
    if (element == ElementType::Bool) {
      bytes[i] = values[i] != 0 ? 1 : 0;
    } else {
      std::memcpy(&bytes[i * width], &values[i], width);
    }
  }
  if (!isPacked && isSubByte(element))
    bytes = rawDataOf(Tensor::borrow(element, shape, bytes.data()));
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
  if (folder.empty()) return false;
  const auto difference = std::mismatch(folder.begin(), folder.end(), file.begin(), file.end());
  return difference.first == folder.end();
}

}  // namespace

std::string rawDataOf(const Tensor& tensor) {
  if (!isSubByte(tensor.element())) return std::string(bytesOf(tensor));
  const int bits = bitsOf(tensor.element());
  const int mask = (1 << bits) - 1;
  // An element may straddle two bytes, so there is a spare one for the last to write to.
  std::string bytes(packedBytes(tensor.element(), tensor.size()) + 1, 0);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int64_t firstBit = i * bits;
    const int pair = (tensor.elements<uint8_t>()[i] & mask) << (firstBit % 8);
    bytes[firstBit / 8] |= static_cast<char>(pair);
    bytes[firstBit / 8 + 1] |= static_cast<char>(pair >> 8);
  }
  bytes.pop_back();
  return bytes;
}

TensorDecoder::TensorDecoder(std::span<const MappedFile> packed) {
  for (size_t i = 0; i < packed.size(); ++i) externalFiles_[std::to_string(i)] = packed[i];
}

Tensor TensorDecoder::decode(const proto::TensorProto& tensor,
                             const std::optional<MappedFile>& rawData) {
  const ElementType element = elementTypeOf(tensor.data_type());
  const Extents shape(tensor.dims().begin(), tensor.dims().end());
  if (tensor.has_segment()) fail("tensors in segments are not supported");
  if (tensor.data_location() == proto::TensorProto::EXTERNAL)
    return fromBytes(element, shape, externalData(tensor));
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
  const Extents shape(tensor.dims().begin(), tensor.dims().end());
  constexpr size_t kMostDenseBytes = size_t{2} << 30;
  const size_t bytes = elementCount(shape) * bytesOf(values.element());
  denseBytes_ += bytes;
  if (denseBytes_ > kMostDenseBytes) {
    fail("it is too large: sparse tensors are made dense, up to {} in all, and it needs {}",
         humanBytes(kMostDenseBytes), humanBytes(static_cast<double>(bytes)));
  }
  Tensor dense(values.element(), shape);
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
      position = position * limit + *index;
      ++index;
    }
    dense.set(position, values.at(i));
  }
  return dense;
}

MappedFile TensorDecoder::externalData(const proto::TensorProto& tensor) {
  std::string location;
  size_t offset = 0;
  size_t bytes = 0;
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parseSize(entry.key(), entry.value());
    if (entry.key() == "length") bytes = parseSize(entry.key(), entry.value());
  }
  // onnxruntime takes a length of 0 to mean that none is given.
  if (bytes == 0) {
    const Extents shape(tensor.dims().begin(), tensor.dims().end());
    bytes = packedBytes(elementTypeOf(tensor.data_type()), elementCount(shape));
  }
  const auto context = [&] { return "external data " + quote(location); };
  return withErrorContext(context, [&] { return mapRange(location, offset, bytes); });
}

std::vector<std::string> TensorDecoder::mappedLocations() const {
  std::vector<std::string> locations;
  for (const auto& [location, file] : externalFiles_) locations.push_back(location);
  return locations;
}

MappedFile TensorDecoder::mapRange(const std::string& location, size_t offset, size_t bytes) {
  if (!externalFiles_.contains(location)) externalFiles_[location] = mapFile(resolve(location));
  const MappedFile& file = externalFiles_[location];
  if (offset > file.bytes.size() || bytes > file.bytes.size() - offset) {
    fail("the file has {} bytes, too few for {} bytes at offset {}", file.bytes.size(), bytes,
         offset);
  }
  return {file.bytes.substr(offset, bytes), file.owner};
}

fs::path TensorDecoder::resolve(const std::string& location) const {
  if (file_.empty()) fail("it is not among the file's tensors");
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
  if (!isWithin(resolved, fs::canonical(folder, error)) &&
      !isWithin(resolved, fs::canonical(file_, error).parent_path()))
    outside();
  return resolved;
}

}  // namespace mir::onnx
