#include "runtime/shared_library.h"

#include <dlfcn.h>

#include "mir/support/format.h"

namespace mir::cuda {

SharedLibrary::SharedLibrary(std::string_view title, const std::vector<std::string>& files)
    : title_(title) {
  std::string reason;
  for (const std::string& file : files) {
    handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    file_ = file;
    if (handle_ != nullptr) return;
    if (reason.empty()) reason = dlerror();
  }
  fail("the cuda backend needs {}, which can't be loaded: {}", title, reason);
}

void SharedLibrary::loadNeighbours(std::string_view prefix) const {
  if (!file_.has_parent_path()) return;
  for (const auto& entry : std::filesystem::directory_iterator(file_.parent_path())) {
    if (entry.path().filename().string().starts_with(prefix))
      dlopen(entry.path().c_str(), RTLD_NOW | RTLD_LOCAL);
  }
}

void* SharedLibrary::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) fail("{} is too old for the cuda backend: it lacks {}", title_, symbol);
  return address;
}

}  // namespace mir::cuda
