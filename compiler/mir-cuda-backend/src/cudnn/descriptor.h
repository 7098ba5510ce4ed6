#pragma once

#include <cudnn.h>

#include <memory>
#include <span>
#include <vector>

#include "mir/error.h"
#include "runtime/shared_library.h"
#include "runtime/toolkit.h"

namespace mir::cuda {

struct Cudnn {
  SharedLibrary library = {"cuDNN", libraryFiles("libcudnn.so.9", "cudnn")};
  MIR_IMPORT(cudnnGetErrorString);
  MIR_IMPORT(cudnnCreate);
  MIR_IMPORT(cudnnSetStream);
  MIR_IMPORT(cudnnBackendCreateDescriptor);
  MIR_IMPORT(cudnnBackendDestroyDescriptor);
  MIR_IMPORT(cudnnBackendSetAttribute);
  MIR_IMPORT(cudnnBackendGetAttribute);
  MIR_IMPORT(cudnnBackendFinalize);
  MIR_IMPORT(cudnnBackendExecute);
};

/// Loads it on first use, and throws if it is missing.
const Cudnn& cudnn();

/// As for the driver's statuses.
void check(cudnnStatus_t status, const char* doing);

/// A descriptor of cuDNN's backend API. Copies share it, and it keeps alive those that it was
/// given.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  Descriptor& set(Name name, Type type, auto value) { return setAll(name, type, 1, &value); }
  Descriptor& set(Name name, int64_t value) { return set(name, CUDNN_TYPE_INT64, value); }
  Descriptor& set(Name name, std::span<const int64_t> values);
  Descriptor& set(Name name, std::span<void* const> addresses);
  Descriptor& set(Name name, const Descriptor& part);
  /// Throws if cuDNN refuses what it describes.
  Descriptor finalised() const;

  /// At most `most` values.
  template <class T>
  std::vector<T> get(Name name, Type type, int64_t most) const {
    std::vector<T> values(most);
    values.resize(getAll(name, type, most, values.data()));
    return values;
  }
  std::vector<Descriptor> getParts(Name name, cudnnBackendDescriptorType_t type,
                                   int64_t most) const;

  cudnnBackendDescriptor_t handle() const;

 private:
  struct State;

  Descriptor& setAll(Name name, Type type, int64_t count, const void* values);
  int64_t getAll(Name name, Type type, int64_t most, void* values) const;

  std::shared_ptr<State> state_;
};

}  // namespace mir::cuda
