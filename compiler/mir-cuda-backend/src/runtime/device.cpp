#include "runtime/device.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <utility>

#include "mir/support/format.h"

namespace mir::cuda {
namespace {

constexpr uint32_t kKiB = 1024;
constexpr uint32_t kDefaultSliceKiB = 256 * 1024;

// The value of an environment variable, or `fallback` if it is unset or empty.
int64_t setting(const char* variable, uint32_t fallback) {
  const char* given = std::getenv(variable);
  const std::string_view text = given != nullptr ? given : "";
  if (text.empty()) return fallback;
  const char* end = text.data() + text.size();
  uint32_t value = 0;
  const auto [last, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || last != end)
    fail("{} must be a whole number, not {}", variable, quote(text));
  return value;
}

}  // namespace

CudaDevice::CudaDevice(std::shared_ptr<Gpu> gpu)
    : gpu_(std::move(gpu)),
      separatesBuffers_(setting("MIR_CUDA_SEPARATE_BUFFERS", 0) != 0),
      sliceBytes_(setting("MIR_CUDA_SLICE_KIB", kDefaultSliceKiB) * kKiB),
      usesDnn_(setting("MIR_CUDA_NO_CUDNN", 0) == 0) {
  const Gpu::Scope scope(*gpu_);
  const Driver& api = driver();
  if (setting("MIR_CUDA_NO_GRAPHS", 0) == 0) graphs_.emplace();
  try {
    if (gpu_->stream() == nullptr) ownStream_ = createStream(CU_STREAM_DEFAULT);
    stream_ = ownStream_ ? ownStream_.get() : gpu_->stream();
    void* memory = nullptr;
    check(api.cuMemHostAlloc(&memory, sizeof(Pinned), CU_MEMHOSTALLOC_DEVICEMAP), "pin memory");
    pinned_ = static_cast<Pinned*>(memory);
    pinned_->fault = {};
    check(api.cuMemHostGetDevicePointer(&faultAddress_, &pinned_->fault, 0), "map memory");
  } catch (...) {
    release();
    throw;
  }
}

CudaDevice::~CudaDevice() { release(); }

void CudaDevice::release() {
  const Gpu::Scope scope(*gpu_);
  const Driver& api = driver();
  if (stream_ == nullptr) return;
  checkRelease(api.cuStreamSynchronize(stream_), "finish its work");
  graphs_.reset();
  blas_.reset();
  dnn_.reset();
  if (pinned_ != nullptr) checkRelease(api.cuMemFreeHost(pinned_), "free pinned memory");
  ownStream_.reset();
}

std::shared_ptr<std::byte> CudaDevice::allocate(size_t bytes) {
  const Gpu::Scope scope(*gpu_);
  CUdeviceptr address = 0;
  const CUresult status = driver().cuMemAlloc(&address, std::max<size_t>(bytes, 1));
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    size_t free = 0;
    size_t total = 0;
    check(driver().cuMemGetInfo(&free, &total), "measure the free memory");
    fail("the GPU is out of memory: {} more is needed, and {} of its {} is free", humanBytes(bytes),
         humanBytes(free), humanBytes(total));
  }
  check(status, "allocate memory");
  return {reinterpret_cast<std::byte*>(address), [gpu = gpu_](std::byte* data) {
            const Gpu::Scope owner(*gpu);
            checkRelease(driver().cuMemFree(addressOf(data)), "free memory");
          }};
}

void CudaDevice::upload(std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes == 0) return;
  const Gpu::Scope scope(*gpu_);
  launchPending();
  // The caller may reuse its memory on return, so we either keep a copy or wait.
  const bool keepsCopy = bytes <= pinned_->uploads.size() - uploadsInUse_;
  if (keepsCopy) {
    std::byte* copy = pinned_->uploads.data() + uploadsInUse_;
    std::copy_n(from, bytes, copy);
    uploadsInUse_ += bytes;
    from = copy;
  }
  check(driver().cuMemcpyHtoDAsync(addressOf(to), from, bytes, stream_), "copy to the GPU");
  if (!keepsCopy) wait();
}

void CudaDevice::download(std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes == 0) return;
  const Gpu::Scope scope(*gpu_);
  launchPending();
  check(driver().cuMemcpyDtoHAsync(to, addressOf(from), bytes, stream_), "copy from the GPU");
  wait();
}

void CudaDevice::copyRows(const RowCopy& rows) {
  if (rows.count == 0 || rows.bytes == 0) return;
  if (std::max(rows.toPitch, rows.fromPitch) > INT32_MAX) return Device::copyRows(rows);
  const Gpu::Scope scope(*gpu_);
  launchPending();
  CUDA_MEMCPY2D copy = {};
  copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.srcDevice = addressOf(rows.from);
  copy.srcPitch = rows.fromPitch;
  copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.dstDevice = addressOf(rows.to);
  copy.dstPitch = rows.toPitch;
  copy.WidthInBytes = rows.bytes;
  copy.Height = rows.count;
  check(driver().cuMemcpy2DAsync(&copy, stream_), "copy within the GPU");
}

// No step overwrites what it or the run starts from, so either may be launched twice.
void CudaDevice::repeatWhileRefused(const auto& attempt) {
  while (true) {
    try {
      return attempt();
    } catch (const LateRefusal&) {
      ++refusals_;
    }
  }
}

void CudaDevice::submit(const std::function<std::shared_ptr<const Recording>()>& record) {
  if (pending_) return pending_->push_back(record());
  repeatWhileRefused([&] {
    const std::shared_ptr<const Recording> step = record();
    for (const Command& command : step->commands) launch(command, stream_);
  });
}

// What needs the work so far gets it, and the run then goes on without a graph.
void CudaDevice::launchPending() {
  if (const std::optional<Recordings> steps = std::exchange(pending_, std::nullopt))
    launch(*steps, stream_);
}

void CudaDevice::executeThroughGraph(std::span<const int64_t> signature,
                                     const std::function<void()>& launchAll) {
  if (graphs_->tryReplay(signature, stream_)) return;
  pending_.emplace();
  launchAll();
  if (std::optional<Recordings> steps = std::exchange(pending_, std::nullopt))
    graphs_->launch(signature, std::move(*steps), stream_);
}

void CudaDevice::execute(std::span<const int64_t> signature,
                         const std::function<void()>& launchAll) {
  const Gpu::Scope scope(*gpu_);
  try {
    if (graphs_ && !signature.empty()) {
      repeatWhileRefused([&] { executeThroughGraph(signature, launchAll); });
    } else {
      launchAll();
    }
  } catch (...) {
    pending_.reset();
    // What was queued must not outlive the caller's tensors, nor fault the next run.
    checkRelease(driver().cuStreamSynchronize(stream_), "finish a failed run");
    pinned_->fault = {};
    throw;
  }
}

void CudaDevice::finish() {
  const Gpu::Scope scope(*gpu_);
  launchPending();
  wait();
}

void CudaDevice::wait() {
  check(driver().cuStreamSynchronize(stream_), "run the model");
  uploadsInUse_ = 0;
  const Fault fault = pinned_->fault;
  pinned_->fault = {};
  if (fault.operation != nullptr) {
    fail("{}: index {} is out of range for an axis of size {}", fault.operation->describe(),
         fault.index, fault.extent);
  }
}

Blas& CudaDevice::blas() {
  if (!blas_) blas_.emplace(*gpu_);
  return *blas_;
}

Dnn* CudaDevice::dnn() {
  if (!dnn_) dnn_ = usesDnn_ ? Dnn::open(*gpu_) : nullptr;
  return dnn_->get();
}

std::byte* CudaDevice::counters() {
  if (!counters_) {
    const std::vector<std::byte> zeros(kCounters * sizeof(uint32_t));
    std::shared_ptr<std::byte> memory = allocate(zeros.size());
    upload(memory.get(), zeros.data(), zeros.size());
    counters_ = std::move(memory);
  }
  return counters_.get();
}

}  // namespace mir::cuda
