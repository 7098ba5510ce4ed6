// cuDNN's backend API, for graphs of one convolution or one attention. Its heuristics list an
// engine that would round the operands before the sound one, and none under
// MIR_EMULATED_CUDA_NO_CUDNN.

#if __has_include(<cudnn.h>)
#include <cudnn.h>
#endif
#if CUDNN_VERSION >= 91300

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "emulator.h"
#include "layers.h"

struct cudnnContext {
  CUstream stream = nullptr;
};

using namespace emulator;

namespace {

constexpr int64_t kWorkspaceBytes = 1024;

// A descriptor holds copies of those that it was given.
struct Descriptor {
  cudnnBackendDescriptorType_t type;
  bool isFinal = false;
  bool roundsOperands = false;
  std::map<cudnnBackendAttributeName_t, std::vector<int64_t>> numbers = {};
  std::map<cudnnBackendAttributeName_t, std::vector<Descriptor>> parts = {};

  int64_t number(cudnnBackendAttributeName_t name) const { return list(name).at(0); }
  const std::vector<int64_t>& list(cudnnBackendAttributeName_t name) const {
    if (!numbers.contains(name)) fault("cuDNN needs attribute " + std::to_string(name));
    return numbers.at(name);
  }
  const Descriptor& part(cudnnBackendAttributeName_t name) const {
    if (!parts.contains(name)) fault("cuDNN needs attribute " + std::to_string(name));
    return parts.at(name).at(0);
  }
};

Descriptor& as(const void* handle) { return *static_cast<Descriptor*>(const_cast<void*>(handle)); }

size_t bytesOf(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN) return sizeof(bool);
  const bool isWide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE ||
                      type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE;
  return isWide ? sizeof(int64_t) : sizeof(int32_t);
}

mir::ElementType elementOf(int64_t type) {
  if (type == CUDNN_DATA_HALF) return mir::ElementType::F16;
  if (type == CUDNN_DATA_BFLOAT16) return mir::ElementType::BF16;
  return type == CUDNN_DATA_FLOAT ? mir::ElementType::F32 : mir::ElementType::F64;
}

Array arrayOf(const Descriptor& tensor, const Descriptor& addresses) {
  const std::vector<int64_t>& ids = addresses.list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto id = std::find(ids.begin(), ids.end(), tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID));
  if (id == ids.end()) fault("a tensor of a cuDNN graph was given no address");
  const int64_t address =
      addresses.list(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(id - ids.begin());
  if (address % tensor.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) != 0)
    fault("a tensor is less aligned than cuDNN was told");
  return {.data = reinterpret_cast<std::byte*>(address),
          .element = elementOf(tensor.number(CUDNN_ATTR_TENSOR_DATA_TYPE)),
          .shape = tensor.list(CUDNN_ATTR_TENSOR_DIMENSIONS),
          .strides = tensor.list(CUDNN_ATTR_TENSOR_STRIDES)};
}

std::function<void()> workOf(const Descriptor& operation, const Descriptor& addresses) {
  const auto array = [&](cudnnBackendAttributeName_t name) {
    return arrayOf(operation.part(name), addresses);
  };
  if (operation.type == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR) {
    if (operation.part(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC)
            .number(CUDNN_ATTR_TENSOR_IS_BY_VALUE) == 0)
      fault("only a scale on the host is emulated");
    const Attention attention = {
        .result = array(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC),
        .queries = array(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC),
        .keys = array(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC),
        .values = array(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC),
        .scale = array(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC).read({0, 0, 0, 0})};
    return [attention] { attend(attention); };
  }
  const Descriptor& window = operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC);
  if (window.number(CUDNN_ATTR_CONVOLUTION_CONV_MODE) != CUDNN_CROSS_CORRELATION)
    fault("only cross-correlation is emulated");
  const Convolution convolution = {.result = array(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y),
                                   .input = array(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X),
                                   .filters = array(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W),
                                   .strides = window.list(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                                   .dilations = window.list(CUDNN_ATTR_CONVOLUTION_DILATIONS),
                                   .padsBefore = window.list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
                                   .padsAfter = window.list(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS)};
  return [convolution] { convolve(convolution); };
}

int64_t listEngines(const Descriptor& heuristics, int64_t room, cudnnBackendDescriptor_t* configs) {
  const int64_t count = setting("NO_CUDNN").empty() ? std::min<int64_t>(room, 2) : 0;
  for (int64_t i = 0; i < count; ++i) {
    Descriptor engine = {CUDNN_BACKEND_ENGINE_DESCRIPTOR, true, /*roundsOperands=*/i == 0};
    engine.parts[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] = {
        heuristics.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)};
    as(configs[i]).parts[CUDNN_ATTR_ENGINECFG_ENGINE] = {engine};
    as(configs[i]).isFinal = true;
  }
  return count;
}

}  // namespace

size_t cudnnGetVersion() { return CUDNN_VERSION; }

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) {
  return "an error of the emulated cuDNN";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  const Call call;
  if (!hasContext() || isCapturing()) return CUDNN_STATUS_NOT_INITIALIZED;
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
  handle->stream = streamId;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t* descriptor) {
  *descriptor = new Descriptor{descriptorType};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete &as(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t elementCount, const void* arrayOfElements) {
  Descriptor& target = as(descriptor);
  if (target.isFinal) fault("a cuDNN descriptor was changed after it was finalised");
  const size_t width = bytesOf(attributeType);
  for (int64_t i = 0; i < elementCount; ++i) {
    if (attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      const Descriptor& part = as(static_cast<void* const*>(arrayOfElements)[i]);
      if (!part.isFinal) fault("a cuDNN descriptor was used before it was finalised");
      target.parts[attributeName].push_back(part);
    } else {
      int64_t& number = target.numbers[attributeName].emplace_back();
      std::memcpy(&number, static_cast<const char*>(arrayOfElements) + i * width, width);
    }
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  Descriptor& target = as(descriptor);
  if (target.type == CUDNN_BACKEND_TENSOR_DESCRIPTOR) {
    for (const auto name : {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_ATTR_TENSOR_STRIDES}) {
      const std::vector<int64_t>& values = target.list(name);
      if (*std::min_element(values.begin(), values.end()) < 1) return CUDNN_STATUS_BAD_PARAM;
    }
  }
  target.isFinal = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(void* const descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t /*attributeType*/,
                                       int64_t requestedElementCount, int64_t* elementCount,
                                       void* arrayOfElements) {
  const Descriptor& source = as(descriptor);
  if (!source.isFinal) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  auto* descriptors = static_cast<cudnnBackendDescriptor_t*>(arrayOfElements);
  *elementCount = 1;
  if (attributeName == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    *elementCount = listEngines(source, requestedElementCount, descriptors);
  } else if (attributeName == CUDNN_ATTR_ENGINECFG_ENGINE) {
    as(descriptors[0]) = source.part(attributeName);
  } else if (attributeName == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    *elementCount = source.roundsOperands ? 1 : 0;
    *static_cast<cudnnBackendNumericalNote_t*>(arrayOfElements) =
        CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS;
  } else if (attributeName == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    *static_cast<int64_t*>(arrayOfElements) = kWorkspaceBytes;
  } else {
    return CUDNN_STATUS_NOT_SUPPORTED;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
  const Call call;
  const Descriptor& engine = as(executionPlan)
                                 .part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
                                 .part(CUDNN_ATTR_ENGINECFG_ENGINE);
  if (engine.roundsOperands) fault("a cuDNN engine was chosen that rounds its operands");
  const Descriptor& operation =
      engine.part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH).part(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const Descriptor& addresses = as(variantPack);
  auto* workspace = reinterpret_cast<char*>(addresses.number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE));
  const auto run = [workspace, work = workOf(operation, addresses)] {
    std::memset(workspace, 0xff, kWorkspaceBytes);
    work();
  };
  return enqueue(handle->stream, {run}) == CUDA_SUCCESS ? CUDNN_STATUS_SUCCESS
                                                        : CUDNN_STATUS_EXECUTION_FAILED;
}

#endif
