#include "cudnn/layers.h"

#include <bit>

namespace mir::cuda {
namespace {

cudnnDataType_t dataTypeOf(ElementType element) {
  if (element == ElementType::F16) return CUDNN_DATA_HALF;
  if (element == ElementType::BF16) return CUDNN_DATA_BFLOAT16;
  return element == ElementType::F32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
}

int64_t alignmentOf(const BoundView& view) {
  constexpr uint64_t kMostAlignment = 16;
  return int64_t{1} << std::countr_zero(addressOf(view.data) | kMostAlignment);
}

Descriptor tensor(const BoundView& view, int64_t number, bool isOnHost = false) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, number)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, dataTypeOf(view.element))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, std::span(view.shape).first(view.rank))
      .set(CUDNN_ATTR_TENSOR_STRIDES, std::span(view.strides).first(view.rank))
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, isOnHost ? int64_t{alignof(float)} : alignmentOf(view))
      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, isOnHost)
      .finalised();
}

std::vector<int64_t> keyOfTensors(std::span<const BoundView> views) {
  std::vector<int64_t> key = {std::ssize(views)};
  for (const BoundView& view : views) {
    key.insert(key.end(), {static_cast<int64_t>(view.element), view.rank, alignmentOf(view)});
    key.insert(key.end(), view.shape.begin(), view.shape.begin() + view.rank);
    key.insert(key.end(), view.strides.begin(), view.strides.begin() + view.rank);
  }
  return key;
}

}  // namespace

std::vector<BoundView> tensorsOf(const DnnConvolution& layer) {
  return {layer.result, layer.input, layer.filters};
}

std::vector<BoundView> tensorsOf(const DnnAttention& layer) {
  return {layer.result, layer.queries, layer.keys, layer.values};
}

std::vector<int64_t> keyOf(const DnnConvolution& layer) {
  std::vector<int64_t> key = keyOfTensors(tensorsOf(layer));
  for (const Extents* list :
       {&layer.strides, &layer.dilations, &layer.padsBefore, &layer.padsAfter})
    key.insert(key.end(), list->begin(), list->end());
  return key;
}

std::vector<int64_t> keyOf(const DnnAttention& layer) { return keyOfTensors(tensorsOf(layer)); }

Descriptor describe(const DnnConvolution& layer) {
  const ElementType sums = accumulatorOf(layer.input.element);
  const Descriptor window =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, dataTypeOf(sums))
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::ssize(layer.strides))
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, layer.padsBefore)
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, layer.padsAfter)
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, layer.dilations)
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, layer.strides)
          .finalised();
  Descriptor operation(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
  const auto setFactor = [&](Descriptor::Name name, float factor) {
    if (sums == ElementType::F64) {
      operation.set(name, CUDNN_TYPE_DOUBLE, double{factor});
    } else {
      operation.set(name, CUDNN_TYPE_FLOAT, factor);
    }
  };
  setFactor(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1);
  setFactor(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0);
  return operation.set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, tensor(layer.result, 1))
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, tensor(layer.input, 2))
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, tensor(layer.filters, 3))
      .finalised();
}

Descriptor describe(const DnnAttention& layer) {
  const BoundView scale = {.rank = 4, .shape = {1, 1, 1, 1}, .strides = {1, 1, 1, 1}};
  return Descriptor(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, tensor(layer.result, 1))
      .set(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, tensor(layer.queries, 2))
      .set(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, tensor(layer.keys, 3))
      .set(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, tensor(layer.values, 4))
      .set(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, tensor(scale, 5, /*isOnHost=*/true))
      .finalised();
}

}  // namespace mir::cuda
