// NVRTC, modules and launches. A "cubin" is the kernel's text, and loading it compiles that with
// g++. The kernel must be `entry`, and take one `Arguments`.

#include <dlfcn.h>
#include <fmt/format.h>
#include <nvrtc.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <vector>

#include "emulator.h"

struct _nvrtcProgram {
  std::string source;
};

namespace emulator {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kImagePrefix = "// An image for the emulated GPU.\n";
constexpr std::string_view kBuiltins =
#include "builtins.inc"
    ;
constexpr std::string_view kExport = R"(
emulator::Module emulatedModule = {
    sizeof(Arguments), [](const void* arguments) { entry(*static_cast<const Arguments*>(arguments)); },
    __bss_start, _end};
)";

// Compiling takes longer than running, so nothing is optimised.
constexpr auto kCompiler = std::to_array<const char*>(
    {"g++", "-std=c++17", "-O0", "-w", "-pipe", "-shared", "-fPIC", "-nostdlib", "-fno-exceptions",
     "-fno-rtti", "-fno-gnu-unique", "-fno-asynchronous-unwind-tables", "-fvisibility=hidden",
     "-ffp-contract=off", "-fno-sanitize-recover=all",
     "-fsanitize=bounds,alignment,shift,signed-integer-overflow,integer-divide-by-zero,"
     "float-cast-overflow"});

bool compile(const std::string& source, const std::string& library) {
  std::vector<const char*> command(kCompiler.begin(), kCompiler.end());
  command.insert(command.end(), {"-x", "c++", source.c_str(), "-o", library.c_str(), "-lubsan",
                                 "-lm", "-lgcc", nullptr});
  pid_t child = 0;
  int status = 0;
  return posix_spawnp(&child, command[0], nullptr, nullptr, const_cast<char**>(command.data()),
                      environ) == 0 &&
         waitpid(child, &status, 0) == child && status == 0;
}

size_t hashOf(std::string_view text) { return std::hash<std::string_view>()(text); }

// Keeps the text of each kernel that is loaded, for the real compilers to check.
void record(std::string_view source) {
  const fs::path folder = setting("RECORD");
  if (folder.empty()) return;
  fs::create_directories(folder);
  std::ofstream(folder / fmt::format("{:016x}.cu", hashOf(source))) << source;
}

Module* load(std::string_view source) {
  const std::string text = fmt::format("// {}\n{}#line 1 \"kernel.cu\"\n{}{}",
                                       fmt::join(kCompiler, " "), kBuiltins, source, kExport);
  const fs::path folder = setting("MODULES");
  if (folder.empty()) fault("start the program with ./dev emulated-cuda");
  const std::string library = folder / fmt::format("{:016x}.so", hashOf(text));
  if (!fs::exists(library)) {
    fs::create_directories(folder);
    const std::string draft = fmt::format("{}.{}", library, getpid());
    std::ofstream(draft + ".cpp") << text;
    if (!compile(draft + ".cpp", draft)) return nullptr;
    fs::rename(draft, library);
    fs::remove(draft + ".cpp");
  }
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fault(dlerror());
  return static_cast<Module*>(dlsym(handle, "emulatedModule"));
}

bool isWithin(Dim3 size, Dim3 most) {
  return size.x >= 1 && size.y >= 1 && size.z >= 1 && size.x <= most.x && size.y <= most.y &&
         size.z <= most.z;
}

}  // namespace

std::optional<Work> kernelWork(const CUDA_KERNEL_NODE_PARAMS& launch) {
  Module& module = *reinterpret_cast<Module*>(launch.func);
  const Dim3 grid = {launch.gridDimX, launch.gridDimY, launch.gridDimZ};
  const Dim3 block = {launch.blockDimX, launch.blockDimY, launch.blockDimZ};
  if (!isWithin(grid, {INT32_MAX, 65535, 65535}) || !isWithin(block, {1024, 1024, 64}) ||
      block.x * block.y * block.z > 1024 || module.argumentBytes > 4096 ||
      module.sharedEnd - module.sharedBegin > 48 << 10)
    return std::nullopt;
  void* const* extra = launch.extra;
  if (launch.sharedMemBytes != 0 || launch.kernelParams != nullptr ||
      extra[0] != CU_LAUNCH_PARAM_BUFFER_POINTER || extra[2] != CU_LAUNCH_PARAM_BUFFER_SIZE ||
      extra[4] != CU_LAUNCH_PARAM_END)
    fault("only a buffer of arguments and static shared memory are emulated");
  if (const size_t bytes = *static_cast<size_t*>(extra[3]); bytes != module.argumentBytes)
    fault(fmt::format("a kernel takes {} bytes of arguments, not {}", module.argumentBytes, bytes));
  const char* given = static_cast<const char*>(extra[1]);
  std::vector<char> arguments(given, given + module.argumentBytes);
  return Work{[=, &module] { runGrid(module, grid, block, arguments.data()); }};
}

}  // namespace emulator

using namespace emulator;

// No real NVRTC has this version, so the backend's disk cache keeps our images apart.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = *minor = 0;
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult /*result*/) { return "an error of the emulated NVRTC"; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* prog, const char* src, const char* /*name*/,
                               int /*numHeaders*/, const char* const* /*headers*/,
                               const char* const* /*includeNames*/) {
  *prog = new _nvrtcProgram{std::string(kImagePrefix) + src};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* prog) {
  delete *prog;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram /*prog*/, int /*numOptions*/,
                                const char* const* /*options*/) {
  const Call call;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram /*prog*/, size_t* logSizeRet) {
  *logSizeRet = 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram /*prog*/, char* log) {
  *log = '\0';
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t* cubinSizeRet) {
  *cubinSizeRet = prog->source.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char* cubin) {
  std::memcpy(cubin, prog->source.c_str(), prog->source.size() + 1);
  return NVRTC_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const Call call;
  if (!hasContext()) return CUDA_ERROR_INVALID_CONTEXT;
  std::string_view source = static_cast<const char*>(image);
  if (!source.starts_with(kImagePrefix)) return CUDA_ERROR_INVALID_IMAGE;
  source.remove_prefix(kImagePrefix.size());
  record(source);
  *module = reinterpret_cast<CUmodule>(load(source));
  return *module != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction* hfunc, CUmodule hmod, const char* name) {
  *hfunc = reinterpret_cast<CUfunction>(hmod);
  return std::string_view(name) == "entry" ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleUnload(CUmodule /*hmod*/) { return CUDA_SUCCESS; }

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void** kernelParams,
                        void** extra) {
  const Call call;
  const std::optional<Work> work =
      kernelWork({f, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes,
                  kernelParams, extra});
  return work ? enqueue(hStream, *work) : CUDA_ERROR_INVALID_VALUE;
}

// Kernels never overlap here, so the attribute that allows it changes nothing.
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction f, void** kernelParams,
                          void** extra) {
  return cuLaunchKernel(f, config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX,
                        config->blockDimY, config->blockDimZ, config->sharedMemBytes,
                        config->hStream, kernelParams, extra);
}
