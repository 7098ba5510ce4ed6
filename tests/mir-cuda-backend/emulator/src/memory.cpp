// Device memory. Each allocation is mapped apart, ends at a guard page but for its padding to 256
// bytes, has canaries around it, starts out as NaNs, and is closed to the host.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <map>

#include "emulator.h"

namespace emulator {
namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kGuardBytes = size_t{1} << 20;
constexpr int kPoison = 0xff;  // NaN in every float type.

size_t roundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

struct Allocation {
  char* pages;
  size_t pageBytes;
  char* data;
  size_t bytes;

  void open() const { mprotect(pages, pageBytes, PROT_READ | PROT_WRITE); }
  void close() const { mprotect(pages, pageBytes, PROT_NONE); }
  char* canaryBegin() const { return std::max(pages, data - kAlignment); }

  void checkCanaries() const {
    const auto isIntact = [](char byte) { return byte == static_cast<char>(kPoison); };
    if (!std::all_of(canaryBegin(), data, isIntact) ||
        !std::all_of(data + bytes, pages + pageBytes, isIntact))
      fault("a write outside an allocation of " + std::to_string(bytes) + " bytes");
  }
};

auto& allocations = *new std::map<char*, Allocation>;
size_t bytesInUse = 0;
bool isOpen = false;
struct sigaction previousHandler;

size_t capacity() {
  const std::string mebibytes = setting("MEMORY_MIB");
  return (mebibytes.empty() ? 16384 : std::stoull(mebibytes)) << 20;
}

// Names the fault, and lets it happen again under the handler that we displaced.
void onSegmentationFault(int /*signal*/, siginfo_t* info, void* /*context*/) {
  const char* address = static_cast<const char*>(info->si_addr);
  for (const auto& [data, allocation] : allocations) {
    if (address < allocation.pages - kGuardBytes ||
        address >= allocation.pages + allocation.pageBytes + kGuardBytes)
      continue;
    const std::string_view message = isOpen ? "emulated CUDA: an access outside an allocation\n"
                                            : "emulated CUDA: the host touched device memory\n";
    if (write(STDERR_FILENO, message.data(), message.size()) < 0) break;
  }
  sigaction(SIGSEGV, &previousHandler, nullptr);
}

void installHandler() {
  struct sigaction handler = {};
  handler.sa_sigaction = onSegmentationFault;
  handler.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &handler, &previousHandler);
}

// Null unless one allocation holds all those bytes.
const Allocation* allocationHolding(CUdeviceptr device, size_t bytes) {
  char* address = reinterpret_cast<char*>(device);
  const auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  const Allocation& allocation = std::prev(after)->second;
  return address + bytes <= allocation.data + allocation.bytes ? &allocation : nullptr;
}

CUresult enqueueCopy(CUstream stream, CUdeviceptr device, void* to, const void* from,
                     size_t bytes) {
  const Allocation* holder = allocationHolding(device, bytes);
  if (holder == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const Allocation allocation = *holder;
  const auto copy = [=] {
    if (!isOpen) allocation.open();
    std::memcpy(to, from, bytes);
    if (!isOpen) allocation.close();
  };
  return enqueue(stream, {copy, false});
}

}  // namespace

DeviceAccess::DeviceAccess() {
  for (const auto& [data, allocation] : allocations) allocation.open();
  isOpen = true;
}

DeviceAccess::~DeviceAccess() {
  isOpen = false;
  for (const auto& [data, allocation] : allocations) {
    allocation.checkCanaries();
    allocation.close();
  }
}

}  // namespace emulator

using namespace emulator;

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  const Call call;
  *total = capacity();
  *free = *total - std::min(*total, bytesInUse);
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* dptr, size_t bytesize) {
  const Call call("cuMemAlloc");
  static std::once_flag installed;
  std::call_once(installed, installHandler);
  if (!hasContext()) return CUDA_ERROR_INVALID_CONTEXT;
  if (isCapturing()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (bytesize == 0) return CUDA_ERROR_INVALID_VALUE;
  if (bytesize > capacity() - std::min(capacity(), bytesInUse)) return CUDA_ERROR_OUT_OF_MEMORY;

  const size_t padded = roundUp(bytesize, kAlignment);
  const size_t pageBytes = roundUp(padded, getpagesize());
  void* mapped = mmap(nullptr, pageBytes + 2 * kGuardBytes, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  char* pages = static_cast<char*>(mapped) + kGuardBytes;
  const Allocation allocation = {pages, pageBytes, pages + pageBytes - padded, bytesize};
  allocation.open();
  // The middle of a large allocation stays untouched, so that it costs nothing until it is used.
  constexpr size_t kMostPoisoned = size_t{256} << 10;
  const size_t poisoned = std::min(pageBytes, kMostPoisoned);
  std::memset(pages, kPoison, poisoned);
  std::memset(pages + pageBytes - poisoned, kPoison, poisoned);
  allocation.close();
  allocations.emplace(allocation.data, allocation);
  bytesInUse += bytesize;
  *dptr = reinterpret_cast<CUdeviceptr>(allocation.data);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr) {
  const Call call("cuMemFree");
  if (!hasContext()) return CUDA_ERROR_INVALID_CONTEXT;
  if (isCapturing()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  const auto found = allocations.find(reinterpret_cast<char*>(dptr));
  if (found == allocations.end()) return CUDA_ERROR_INVALID_VALUE;
  finishAllStreams();
  munmap(found->second.pages - kGuardBytes, found->second.pageBytes + 2 * kGuardBytes);
  bytesInUse -= found->second.bytes;
  allocations.erase(found);
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** pp, size_t bytesize, unsigned /*Flags*/) {
  const Call call;
  if (!hasContext()) return CUDA_ERROR_INVALID_CONTEXT;
  *pp = std::malloc(bytesize);
  return *pp != nullptr ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* pdptr, void* p, unsigned /*Flags*/) {
  *pdptr = reinterpret_cast<CUdeviceptr>(p);
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* p) {
  std::free(p);
  return CUDA_SUCCESS;
}

// Both treat the host's memory as page-locked, which is the case that waits for nothing.
CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void* srcHost, size_t ByteCount,
                           CUstream hStream) {
  const Call call("cuMemcpyHtoDAsync");
  return enqueueCopy(hStream, dstDevice, reinterpret_cast<void*>(dstDevice), srcHost, ByteCount);
}

CUresult cuMemcpyDtoHAsync(void* dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
  const Call call("cuMemcpyDtoHAsync");
  addToCount("bytes to the host", static_cast<int64_t>(ByteCount));
  return enqueueCopy(hStream, srcDevice, dstHost, reinterpret_cast<void*>(srcDevice), ByteCount);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* pCopy, CUstream hStream) {
  const Call call("cuMemcpy2DAsync");
  const CUDA_MEMCPY2D rows = *pCopy;
  if (rows.srcMemoryType != CU_MEMORYTYPE_DEVICE || rows.dstMemoryType != CU_MEMORYTYPE_DEVICE)
    fault("only copies of rows within the device are emulated");
  const auto isValid = [&](CUdeviceptr address, size_t pitch) {
    return pitch >= rows.WidthInBytes && pitch <= INT32_MAX &&
           allocationHolding(address, (rows.Height - 1) * pitch + rows.WidthInBytes) != nullptr;
  };
  if (!isValid(rows.srcDevice, rows.srcPitch) || !isValid(rows.dstDevice, rows.dstPitch))
    return CUDA_ERROR_INVALID_VALUE;
  const auto copy = [rows] {
    for (size_t i = 0; i < rows.Height; ++i) {
      std::memcpy(reinterpret_cast<void*>(rows.dstDevice + i * rows.dstPitch),
                  reinterpret_cast<void*>(rows.srcDevice + i * rows.srcPitch), rows.WidthInBytes);
    }
  };
  return enqueue(hStream, {copy});
}
