#include "model_file.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <climits>

#include "mir/support/format.h"

namespace mir::onnx {
namespace {

using google::protobuf::internal::WireFormatLite;
using namespace std::string_view_literals;

// What people most often hand over in place of a model, by its first bytes.
void refuseLookalike(std::string_view bytes) {
  if (bytes.empty()) fail("the file is empty");
  if (bytes.starts_with("version https://git-lfs"))
    fail("this is a Git LFS pointer, not a model; run `git lfs pull`");
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\x80\x02")) {
    fail(
        "this is a zip archive or a pickle, such as a PyTorch checkpoint; export it to ONNX first");
  }
  if (bytes.starts_with("\x1f\x8b")) fail("this is a gzip archive; unpack it first");
  const size_t start = bytes.substr(0, 64).find_first_not_of(" \t\r\n\xEF\xBB\xBF"sv);
  if (start != std::string_view::npos && bytes[start] == '<') {
    fail("this is an HTML web page, not a model; download the raw file");
  }
}

// Parses `bytes` into `message`, except that the contents of field `kept` are returned unparsed.
std::vector<std::string_view> parseExcept(std::string_view bytes, int kept,
                                          google::protobuf::MessageLite* message) {
  const auto damaged = [] { fail("this is not an ONNX model, or it is truncated or corrupt"); };
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  std::vector<std::string_view> contents;
  std::string rest;
  for (size_t start = 0; start < bytes.size(); start = stream.CurrentPosition()) {
    const uint32_t tag = stream.ReadTag();
    if (tag == WireFormatLite::MakeTag(kept, WireFormatLite::WIRETYPE_LENGTH_DELIMITED)) {
      int length = 0;
      if (!stream.ReadVarintSizeAsInt(&length)) damaged();
      const std::string_view field = bytes.substr(stream.CurrentPosition(), length);
      if (!stream.Skip(length)) {
        fail("the file is truncated or corrupt: it ends {} bytes early", length - field.size());
      }
      contents.push_back(field);
    } else {
      if (tag == 0 || !WireFormatLite::SkipField(&stream, tag)) damaged();
      rest += bytes.substr(start, stream.CurrentPosition() - start);
    }
  }
  if (message != nullptr && !message->MergeFromString(rest)) damaged();
  return contents;
}

}  // namespace

std::vector<std::string_view> fieldsNumbered(std::string_view message, int number) {
  return parseExcept(message, number, nullptr);
}

std::pair<Type, const proto::TypeProto::Tensor*> unwrapType(const proto::TypeProto& type) {
  const bool isOptional = type.has_optional_type();
  const proto::TypeProto& present = isOptional ? type.optional_type().elem_type() : type;
  const bool isSequence = present.has_sequence_type();
  const proto::TypeProto& item = isSequence ? present.sequence_type().elem_type() : present;
  if (!item.has_tensor_type()) return {};
  Type result = {elementTypeOf(item.tensor_type().elem_type()), {}};
  if (isSequence) result.container = Container::Sequence;
  if (isOptional) result.container = isSequence ? Container::OptionalSequence : Container::Optional;
  return {result, &item.tensor_type()};
}

ModelFile readModelFile(const std::filesystem::path& path) {
  const MappedFile file = mapFile(path);
  refuseLookalike(file.bytes);
  if (file.bytes.size() > INT_MAX)
    fail("protobuf allows at most 2 GiB; save the weights as external data");

  ModelFile result;
  for (const std::string_view graph :
       parseExcept(file.bytes, proto::ModelProto::kGraphFieldNumber, &result.model)) {
    proto::GraphProto& parsed = *result.model.mutable_graph();
    for (const std::string_view tensor :
         parseExcept(graph, proto::GraphProto::kInitializerFieldNumber, &parsed)) {
      const auto raw =
          parseExcept(tensor, proto::TensorProto::kRawDataFieldNumber, parsed.add_initializer());
      result.rawData.push_back(raw.empty() ? std::nullopt
                                           : std::optional(MappedFile{raw.back(), file.owner}));
    }
  }
  if (!result.model.has_graph()) fail("this is not an ONNX model: it has no graph");
  return result;
}

}  // namespace mir::onnx
