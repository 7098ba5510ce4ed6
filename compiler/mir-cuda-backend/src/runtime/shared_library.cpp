#include "runtime/shared_library.h"

#include <cuda.h>
#include <dlfcn.h>

#include "mir/support/format.h"

namespace mir::cuda {

SharedLibrary::SharedLibrary(std::string_view title, const std::vector<std::string>& files)
    : title_(title) {
  std::string reason;
  for (const std::string& file : files) {
    handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (reason.empty()) reason = dlerror();
  }
  fail("the cuda backend needs {}, which can't be loaded: {}", title, reason);
}

std::vector<std::string> SharedLibrary::toolkitFiles(std::string_view name) {
  // The functions that we call are the same in both major versions.
  constexpr int kBuiltWith = CUDA_VERSION / 1000;
  return {fmt::format("lib{}.so.{}", name, kBuiltWith),
          fmt::format("lib{}.so.{}", name, kBuiltWith == 12 ? 13 : 12)};
}

void* SharedLibrary::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) fail("{} is too old for the cuda backend: it lacks {}", title_, symbol);
  return address;
}

}  // namespace mir::cuda
