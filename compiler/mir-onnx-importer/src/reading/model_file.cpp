#include "reading/model_file.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <array>
#include <climits>
#include <unordered_set>

#include "mir/support/format.h"

namespace mir::onnx {
namespace {

using google::protobuf::internal::WireFormatLite;
using namespace std::string_view_literals;

constexpr int kDeepestNesting = 48;

// What people most often hand over in place of a model, by its first bytes.
struct ForeignFormat {
  size_t offset;
  std::string_view magic;
  std::string_view advice;
};

constexpr auto kForeignFormats = std::to_array<ForeignFormat>({
    {0, "version https://git-lfs", "a Git LFS pointer, not a model; run `git lfs pull`"},
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint; export it to ONNX first"},
    {0, "\x80\x02", "a pickle, such as a PyTorch checkpoint; export it to ONNX first"},
    {0, "\x1f\x8b", "a gzip archive; unpack it first"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model; export it to ONNX first"},
    {0, "\x93NUMPY", "a NumPy array, not a model"},
    {0, "GGUF", "a GGUF model, not an ONNX one"},
    {0, "\xFF\xFE", "UTF-16 text; save it as UTF-8"},
    {0, "\xFE\xFF", "UTF-16 text; save it as UTF-8"},
    {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX first"},
    {4, "ORTM", "in onnxruntime's own format; use the .onnx file that it was made from"},
    {4, "\0\0\0\0{\""sv, "a safetensors file, which has no graph; export the model to ONNX"},
});

void refuseForeignFormat(std::string_view bytes) {
  if (bytes.empty()) fail("the file is empty");
  for (const auto& [offset, magic, advice] : kForeignFormats) {
    if (bytes.size() > offset && bytes.substr(offset).starts_with(magic))
      fail("this is {}", advice);
  }
  constexpr size_t kLongestIndent = 64;
  constexpr size_t kLongestHeader = 256;
  const size_t start = bytes.substr(0, kLongestIndent).find_first_not_of(" \t\r\n\xEF\xBB\xBF"sv);
  if (start != std::string_view::npos && bytes[start] == '<') {
    if (bytes.substr(0, kLongestHeader).find("ir_version") != std::string_view::npos)
      fail("this is ONNX's textual syntax; save the model with onnx.save as a .onnx file");
    fail("this is an HTML web page, not a model; download the raw file");
  }
}

google::protobuf::io::CodedInputStream streamOver(std::string_view bytes) {
  return google::protobuf::io::CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
}

// Protobuf's default limit would call a file corrupt when its subgraphs are only 33 deep.
bool merge(std::string_view bytes, google::protobuf::MessageLite& message) {
  constexpr int kMessagesPerSubgraph = 3;
  auto stream = streamOver(bytes);
  stream.SetRecursionLimit(2 * kMessagesPerSubgraph * kDeepestNesting);
  return message.MergeFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

// Tells a graph that is too deep for protobuf from one that is corrupt.
void checkNestingOf(std::string_view graph, int depth = 0) {
  checkNesting(depth);
  for (const auto node : fieldsNumbered(graph, proto::GraphProto::kNodeFieldNumber)) {
    for (const auto attribute : fieldsNumbered(node, proto::NodeProto::kAttributeFieldNumber)) {
      for (const auto inner : fieldsNumbered(attribute, proto::AttributeProto::kGFieldNumber))
        checkNestingOf(inner, depth + 1);
    }
  }
}

[[noreturn]] void failDamaged() {
  fail("this is not an ONNX model, or it is truncated or corrupt");
}

// Parses `bytes` into `message`, except that the contents of field `kept` are returned unparsed.
std::vector<std::string_view> parseExcept(std::string_view bytes, int kept,
                                          google::protobuf::MessageLite* message) {
  auto stream = streamOver(bytes);
  std::vector<std::string_view> contents;
  std::string rest;
  for (size_t start = 0; start < bytes.size(); start = stream.CurrentPosition()) {
    const uint32_t tag = stream.ReadTag();
    if (tag == WireFormatLite::MakeTag(kept, WireFormatLite::WIRETYPE_LENGTH_DELIMITED)) {
      int length = 0;
      if (!stream.ReadVarintSizeAsInt(&length)) failDamaged();
      const std::string_view field = bytes.substr(stream.CurrentPosition(), length);
      if (!stream.Skip(length)) {
        fail("the file is truncated or corrupt: it ends {} bytes early", length - field.size());
      }
      contents.push_back(field);
    } else {
      if (tag == 0 || !WireFormatLite::SkipField(&stream, tag)) failDamaged();
      if (message != nullptr) rest += bytes.substr(start, stream.CurrentPosition() - start);
    }
  }
  if (message != nullptr && !merge(rest, *message)) {
    if (kept == proto::GraphProto::kInitializerFieldNumber) checkNestingOf(bytes);
    failDamaged();
  }
  return contents;
}

std::vector<const proto::ValueInfoProto*> inputsOf(const proto::GraphProto& graph,
                                                   bool haveInitializer) {
  std::unordered_set<std::string_view> initializers;
  for (const proto::TensorProto& tensor : graph.initializer()) initializers.insert(tensor.name());
  for (const auto& sparse : graph.sparse_initializer()) initializers.insert(sparse.values().name());
  std::vector<const proto::ValueInfoProto*> inputs;
  for (const proto::ValueInfoProto& input : graph.input()) {
    if (initializers.contains(input.name()) == haveInitializer) inputs.push_back(&input);
  }
  return inputs;
}

}  // namespace

void checkNesting(int depth) {
  if (depth > kDeepestNesting)
    failMalformed("subgraphs and functions are nested deeper than the limit of {}",
                  kDeepestNesting);
}

std::vector<std::string_view> fieldsNumbered(std::string_view message, int number) {
  return parseExcept(message, number, nullptr);
}

UnwrappedType unwrapType(const proto::TypeProto& type) {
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

const std::string& nameOf(const proto::NodeProto& node) {
  if (!node.name().empty()) return node.name();
  for (const std::string& output : node.output()) {
    if (!output.empty()) return output;
  }
  return node.op_type();
}

std::string axisName(const std::string& input, size_t axis) {
  return fmt::format("{}[{}]", input, axis);
}

// Exporters write "?" or nothing for a size that has no name, and two such needn't be equal.
std::string dimensionName(const std::string& input, size_t axis,
                          const proto::TensorShapeProto::Dimension& dim) {
  const std::string& name = dim.dim_param();
  return name.empty() || name == "?" || name == "None" ? axisName(input, axis) : name;
}

std::vector<const proto::ValueInfoProto*> runtimeInputs(const proto::GraphProto& graph) {
  return inputsOf(graph, /*haveInitializer=*/false);
}

std::vector<const proto::ValueInfoProto*> overridableInputs(const proto::GraphProto& graph) {
  return inputsOf(graph, /*haveInitializer=*/true);
}

ModelFile parseModelFile(const MappedFile& file) {
  refuseForeignFormat(file.bytes);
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
