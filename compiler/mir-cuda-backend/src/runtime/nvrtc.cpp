#include "runtime/nvrtc.h"

#include <fmt/format.h>
#include <nvrtc.h>

#include <array>
#include <memory>

#include "mir/support/disk_cache.h"
#include "mir/support/format.h"
#include "runtime/shared_library.h"
#include "runtime/toolkit.h"

namespace mir::cuda {
namespace {

struct Nvrtc {
  Nvrtc() { library.loadNeighbours("libnvrtc-builtins.so"); }

  SharedLibrary library = {"NVRTC", toolkitFiles("nvrtc", "cuda_nvrtc")};
  MIR_IMPORT(nvrtcVersion);
  MIR_IMPORT(nvrtcGetErrorString);
  MIR_IMPORT(nvrtcCreateProgram);
  MIR_IMPORT(nvrtcDestroyProgram);
  MIR_IMPORT(nvrtcCompileProgram);
  MIR_IMPORT(nvrtcGetProgramLogSize);
  MIR_IMPORT(nvrtcGetProgramLog);
  MIR_IMPORT(nvrtcGetCUBINSize);
  MIR_IMPORT(nvrtcGetCUBIN);
};

const Nvrtc& nvrtc() {
  static const Nvrtc loaded;
  return loaded;
}

void check(nvrtcResult status) {
  if (status != NVRTC_SUCCESS) fail("NVRTC failed: {}", nvrtc().nvrtcGetErrorString(status));
}

std::string fetch(nvrtcProgram program, auto getSize, auto get) {
  size_t size = 0;
  check(getSize(program, &size));
  std::string bytes(size, '\0');
  check(get(program, bytes.data()));
  return bytes;
}

std::string compile(const std::string& source, std::span<const char* const> options) {
  const Nvrtc& api = nvrtc();
  nvrtcProgram program = nullptr;
  check(api.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(
      &program, api.nvrtcDestroyProgram);
  const nvrtcResult status = api.nvrtcCompileProgram(program, std::ssize(options), options.data());
  if (status != NVRTC_SUCCESS) {
    fail("NVRTC can't compile a kernel with {}: {}\n{}", options[0],
         api.nvrtcGetErrorString(status),
         fetch(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog).c_str());
  }
  return fetch(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN);
}

}  // namespace

void loadNvrtc() { nvrtc(); }

std::string compileKernel(const std::string& source, int architecture) {
  const std::string target = fmt::format("--gpu-architecture=sm_{}", architecture);
  // As on the host, a * b + c rounds twice unless a kernel calls fma.
  const std::array options = {target.c_str(), "--std=c++17", "--fmad=false"};
  int major = 0;
  int minor = 0;
  check(nvrtc().nvrtcVersion(&major, &minor));
  const std::string key =
      fmt::format("NVRTC {}.{} {}\n{}", major, minor, fmt::join(options, " "), source);
  if (const std::optional<MappedFile> cached = findInCache(key)) return std::string(cached->bytes);
  std::string cubin = compile(source, options);
  storeInCache(key, cubin);
  return cubin;
}

}  // namespace mir::cuda
