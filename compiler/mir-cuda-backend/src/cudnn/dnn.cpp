#include "runtime/dnn.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "cudnn/layers.h"
#include "runtime/handle_pool.h"

namespace mir::cuda {
namespace {

using Handle = HandlePool<cudnnHandle_t>::Lease;

struct Plan {
  Descriptor descriptor;
  size_t workspaceBytes;
};

// What an engine may do to the numbers.
struct Demands {
  bool allowsTensorCores;

  bool accept(cudnnBackendNumericalNote_t note) const {
    switch (note) {
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
        return allowsTensorCores;
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
      // These two spread a NaN or an infinity to windows that don't hold it.
      case CUDNN_NUMERICAL_NOTE_FFT:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD:
        return false;
      default:
        return true;
    }
  }

  bool areMetBy(const Descriptor& config) const {
    const Descriptor engine =
        config.getParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
    const auto notes = engine.get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                               CUDNN_TYPE_NUMERICAL_NOTE,
                                                               CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    return std::all_of(notes.begin(), notes.end(), [&](auto note) { return accept(note); });
  }
};

// From the one that cuDNN expects to be fastest. Timing them would make results vary between
// starts.
std::vector<Descriptor> engineConfigs(const Descriptor& operation, cudnnHandle_t handle) {
  constexpr int64_t kMostConfigs = 64;
  const Descriptor graph = Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                               .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
                               .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
                               .finalised();
  return Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
      .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A)
      .finalised()
      .getParts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostConfigs);
}

// An engine may be listed, and then turn the layer down.
std::optional<Plan> tryPlan(const Descriptor& config, cudnnHandle_t handle) {
  try {
    const Descriptor plan = Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                                .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
                                .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config)
                                .finalised();
    const auto bytes =
        plan.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1);
    return Plan{plan, static_cast<size_t>(bytes.at(0))};
  } catch (const Error&) {
    return std::nullopt;
  }
}

// A plan, with the addresses that it runs on.
struct Execution {
  Handle handle;
  Descriptor plan;
  std::vector<void*> tensors;
  std::optional<float> scale;
  std::byte* workspace = nullptr;

  void operator()(CUstream stream) const {
    std::vector<void*> addresses = tensors;
    float onHost = scale.value_or(0);
    if (scale) addresses.push_back(&onHost);
    std::vector<int64_t> numbers(addresses.size());
    std::iota(numbers.begin(), numbers.end(), 1);
    const Descriptor pack =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, numbers)
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses)
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
            .finalised();
    check(cudnn().cudnnSetStream(handle.get(), stream), "set a stream");
    check(cudnn().cudnnBackendExecute(handle.get(), plan.handle(), pack.handle()), "run a layer");
  }

  std::vector<int64_t> identity() const {
    std::vector<int64_t> words = {std::bit_cast<int64_t>(plan.handle()),
                                  std::bit_cast<int64_t>(workspace),
                                  std::bit_cast<int32_t>(scale.value_or(0))};
    for (void* address : tensors) words.push_back(std::bit_cast<int64_t>(address));
    return words;
  }
};

class LoadedDnn final : public Dnn {
 public:
  LoadedDnn(Handle handle, CudaOptions::Precision precision)
      : handle_(std::move(handle)), precision_(precision) {}

  std::optional<Offer> offer(const DnnConvolution& layer) override {
    return offerFor(layer, std::nullopt);
  }
  std::optional<Offer> offer(const DnnAttention& layer) override {
    return offerFor(layer, static_cast<float>(layer.scale));
  }

 private:
  std::optional<Offer> offerFor(const auto& layer, std::optional<float> scale) {
    const std::optional<Plan>& plan = planFor(layer);
    if (!plan) return std::nullopt;
    Execution execution = {handle_, plan->descriptor, {}, scale};
    for (const BoundView& view : tensorsOf(layer)) execution.tensors.push_back(view.data);
    const auto callWith = [execution](std::byte* workspace) {
      Execution placed = execution;
      placed.workspace = workspace;
      return LibraryCall{placed.identity(), placed};
    };
    return Offer{plan->workspaceBytes, callWith};
  }

  const std::optional<Plan>& planFor(const auto& layer) {
    constexpr size_t kMostKept = 4096;
    std::vector<int64_t> key = keyOf(layer);
    if (const auto known = plans_.find(key); known != plans_.end()) return known->second;
    if (plans_.size() == kMostKept) plans_.clear();
    return plans_.emplace(std::move(key), choosePlan(layer)).first->second;
  }

  std::optional<Plan> choosePlan(const auto& layer) const {
    constexpr size_t kMostWorkspace = size_t{256} << 20;
    // Tensor cores take float32 as TF32, which is as exact as any precision but the full one.
    const Demands demands = {.allowsTensorCores = layer.result.element != ElementType::F32 ||
                                                  precision_ != CudaOptions::Precision::Full};
    try {
      for (const Descriptor& config : engineConfigs(describe(layer), handle_.get())) {
        if (!demands.areMetBy(config)) continue;
        std::optional<Plan> plan = tryPlan(config, handle_.get());
        if (plan && plan->workspaceBytes <= kMostWorkspace) return plan;
      }
      return std::nullopt;
    } catch (const Error&) {
      // It calls some layers unsupported and others invalid, and old versions lack attention.
      return std::nullopt;
    }
  }

  Handle handle_;
  CudaOptions::Precision precision_;
  std::map<std::vector<int64_t>, std::optional<Plan>> plans_;
};

}  // namespace

std::unique_ptr<Dnn> Dnn::open(const Gpu& gpu) {
  const auto create = [] {
    cudnnHandle_t handle = nullptr;
    check(cudnn().cudnnCreate(&handle), "start");
    return handle;
  };
  try {
    return std::make_unique<LoadedDnn>(HandlePool<cudnnHandle_t>::lease(gpu, create),
                                       gpu.precision());
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace mir::cuda
