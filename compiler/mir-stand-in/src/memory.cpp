#include "memory.h"

#include <cstdlib>
#include <string_view>

#include "mir/support/format.h"

struct OrtMemoryInfo {
  OrtAllocatorType allocator = OrtDeviceAllocator;
  OrtMemType kind = OrtMemTypeDefault;

  bool operator==(const OrtMemoryInfo&) const = default;
};

namespace mir::stand_in {
namespace {

constexpr const char* kHost = "Cpu";

void* allocate(OrtAllocator* /*self*/, size_t bytes) {
  constexpr size_t kAlignment = 64;
  void* memory = nullptr;
  return posix_memalign(&memory, kAlignment, bytes) == 0 ? memory : nullptr;
}

OrtAllocator hostAllocator = {.version = ORT_API_VERSION,
                              .Alloc = allocate,
                              .Free = [](OrtAllocator*, void* memory) { std::free(memory); },
                              .Info = [](const OrtAllocator*) { return hostMemory(); },
                              .Reserve = allocate};

void serveDescriptions(OrtApi& api) {
  using Info = const OrtMemoryInfo*;
  serve(api.CreateCpuMemoryInfo, [](OrtAllocatorType allocator, OrtMemType kind, auto out) {
    *required(out) = new OrtMemoryInfo{allocator, kind};
  });
  serve(api.CreateMemoryInfo,
        [](const char* name, OrtAllocatorType allocator, int /*id*/, OrtMemType kind, auto out) {
          if (std::string_view(required(name)) != kHost)
            throw Refusal(ORT_NOT_IMPLEMENTED, "MIR's stand-in has no memory " + quote(name));
          *required(out) = new OrtMemoryInfo{allocator, kind};
        });
  serveRelease(api.ReleaseMemoryInfo);
  serve(api.CompareMemoryInfo,
        [](Info a, Info b, int* out) { *required(out) = *required(a) == *required(b) ? 0 : -1; });
  serve(api.MemoryInfoGetName, [](Info, auto out) { *required(out) = kHost; });
  serve(api.MemoryInfoGetId, [](Info, int* out) { *required(out) = 0; });
  serve(api.MemoryInfoGetMemType,
        [](Info info, auto out) { *required(out) = required(info)->kind; });
  serve(api.MemoryInfoGetType,
        [](Info info, auto out) { *required(out) = required(info)->allocator; });
  api.MemoryInfoGetDeviceType = [](Info, OrtMemoryInfoDeviceType* out) {
    if (out != nullptr) *out = OrtMemoryInfoDeviceType_CPU;
  };
}

}  // namespace

const OrtMemoryInfo* hostMemory() {
  static constexpr OrtMemoryInfo kInfo;
  return &kInfo;
}

void serveMemory(OrtApi& api) {
  serveDescriptions(api);
  serve(api.GetAllocatorWithDefaultOptions, [](auto out) { *required(out) = &hostAllocator; });
  // It has no state, so every session shares it, and releasing it does nothing.
  serve(api.CreateAllocator, [](auto, auto, auto out) { *required(out) = &hostAllocator; });
  serve(api.AllocatorAlloc, [](OrtAllocator* allocator, size_t bytes, void** out) {
    *required(out) = required(allocator)->Alloc(allocator, bytes);
    if (*out == nullptr && bytes > 0) throw std::bad_alloc();
  });
  serve(api.AllocatorFree, [](OrtAllocator* allocator, void* memory) {
    required(allocator)->Free(allocator, memory);
  });
  serve(api.AllocatorGetInfo, [](const OrtAllocator* allocator, auto out) {
    *required(out) = required(allocator)->Info(allocator);
  });
}

}  // namespace mir::stand_in
