#include "types.h"

#include <algorithm>
#include <array>

#include "mir/support/format.h"

namespace mir::stand_in {
namespace {

using enum ElementType;

constexpr auto kElements = std::to_array<std::pair<ElementType, ONNXTensorElementDataType>>({
    {F16, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16},
    {BF16, ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16},
    {F32, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT},
    {F64, ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE},
    {I8, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8},
    {I16, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16},
    {I32, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32},
    {I64, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64},
    {U8, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8},
    {U16, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16},
    {U32, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32},
    {U64, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64},
    {Bool, ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL},
});

ONNXType kindOf(Container container) {
  if (container == Container::None) return ONNX_TYPE_TENSOR;
  return container == Container::Sequence ? ONNX_TYPE_SEQUENCE : ONNX_TYPE_OPTIONAL;
}

// As onnxruntime counts them.
size_t elementCountOrMinusOne(const Extents& extents) {
  const bool isKnown =
      std::all_of(extents.begin(), extents.end(), [](int64_t n) { return n >= 0; });
  return isKnown ? elementCount(extents) : -1;
}

}  // namespace

ElementType elementFor(ONNXTensorElementDataType type) {
  for (const auto& [ours, theirs] : kElements) {
    if (theirs == type) return ours;
  }
  throw Refusal(ORT_NOT_IMPLEMENTED, fmt::format("MIR's stand-in has no tensors of element type {}",
                                                 static_cast<int>(type)));
}

OrtTypeInfo typeInfoOf(const Type& type) {
  OrtTypeInfo info = {.kind = kindOf(type.container)};
  for (const auto& [ours, theirs] : kElements) {
    if (ours == type.element) info.tensor.element = theirs;
  }
  for (const Dim& extent : type.shape) {
    info.tensor.extents.push_back(extent.constant().value_or(-1));
    info.tensor.symbols.emplace_back(extent.symbolName().value_or(""));
  }
  return info;
}

void serveTypes(OrtApi& api) {
  serve(api.GetOnnxTypeFromTypeInfo,
        [](const OrtTypeInfo* info, auto out) { *required(out) = required(info)->kind; });
  serve(api.CastTypeInfoToTensorInfo, [](const OrtTypeInfo* info, auto out) {
    *required(out) = required(info)->kind == ONNX_TYPE_TENSOR ? &info->tensor : nullptr;
  });
  serveRelease(api.ReleaseTypeInfo);

  using Info = const OrtTensorTypeAndShapeInfo*;
  serve(api.GetTensorElementType,
        [](Info info, auto out) { *required(out) = required(info)->element; });
  serve(api.GetDimensionsCount,
        [](Info info, size_t* out) { *required(out) = required(info)->extents.size(); });
  serve(api.GetDimensions, [](Info info, int64_t* out, size_t room) {
    const size_t count = std::min(room, required(info)->extents.size());
    for (size_t i = 0; i < count; ++i) required(out)[i] = info->extents[i];
  });
  serve(api.GetSymbolicDimensions, [](Info info, const char** out, size_t room) {
    const size_t count = std::min(room, required(info)->symbols.size());
    for (size_t i = 0; i < count; ++i) required(out)[i] = info->symbols[i].c_str();
  });
  serve(api.GetTensorShapeElementCount, [](Info info, size_t* out) {
    *required(out) = elementCountOrMinusOne(required(info)->extents);
  });
  api.TensorTypeAndShape_HasShape = [](Info) noexcept { return true; };
  serveRelease(api.ReleaseTensorTypeAndShapeInfo);
}

}  // namespace mir::stand_in
