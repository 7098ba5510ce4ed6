#pragma once

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>

#include "mir/cuda_backend.h"
#include "mir/interpreter.h"
#include "mir/program.h"
#include "runtime/dnn.h"
#include "support/graphs.h"

namespace mir::test {

inline constexpr Tolerance kSums = {1e-4, 1e-4};
inline constexpr Tolerance kHalf = {1e-2, 1e-2};

inline const std::shared_ptr<const Backend>& gpu() {
  static const std::shared_ptr<const Backend> backend = createCudaBackend();
  return backend;
}

/// How often the stand-in's entry point was called, or -1 on a real GPU.
inline int64_t callsOf(const char* name) {
  void* count = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "emulatedCallCount");
  return count != nullptr ? reinterpret_cast<int64_t (*)(const char*)>(count)(name) : -1;
}
inline bool isEmulated() { return callsOf("") >= 0; }

inline bool hasCudnn() {
  const cuda::Gpu opened({});
  const cuda::Gpu::Scope scope(opened);
  return cuda::Dnn::open(opened) != nullptr;
}

/// Sets an environment variable while it lives.
class Setting {
 public:
  Setting(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value, 1);
  }
  ~Setting() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

/// Compares with the interpreter at each pair of values for the symbols a and b.
inline void check(const std::string& text,
                  std::initializer_list<std::pair<int64_t, int64_t>> values,
                  const Tolerance& tolerance = kSums) {
  std::vector<Bindings> all;
  for (const auto& [a, b] : values) all.push_back(sizes({{"a", a}, {"b", b}}));
  expectBackendAgrees(gpu(), text, all, tolerance);
}

inline Program compiled(std::string_view text, const std::shared_ptr<const Backend>& on = gpu()) {
  return {graphOf(text), on, evaluateOp};
}

}  // namespace mir::test
