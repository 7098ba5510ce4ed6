#include "cudnn/descriptor.h"

#include <algorithm>

#include "mir/support/format.h"

namespace mir::cuda {

const Cudnn& cudnn() {
  static const Cudnn* const loaded = new Cudnn;
  return *loaded;
}

void check(cudnnStatus_t status, const char* doing) {
  if (status != CUDNN_STATUS_SUCCESS)
    fail("cuDNN failed to {}: {}", doing, cudnn().cudnnGetErrorString(status));
}

struct Descriptor::State {
  std::vector<Descriptor> parts;  // First, so that they outlive the handle.
  std::unique_ptr<void, decltype(Cudnn::cudnnBackendDestroyDescriptor)> handle;
};

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t handle = nullptr;
  check(cudnn().cudnnBackendCreateDescriptor(type, &handle), "create a descriptor");
  state_ = std::make_shared<State>(State{{}, {handle, cudnn().cudnnBackendDestroyDescriptor}});
}

Descriptor& Descriptor::set(Name name, std::span<const int64_t> values) {
  return setAll(name, CUDNN_TYPE_INT64, std::ssize(values), values.data());
}

Descriptor& Descriptor::set(Name name, std::span<void* const> addresses) {
  return setAll(name, CUDNN_TYPE_VOID_PTR, std::ssize(addresses), addresses.data());
}

Descriptor& Descriptor::set(Name name, const Descriptor& part) {
  state_->parts.push_back(part);
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.handle());
}

Descriptor Descriptor::finalised() const {
  check(cudnn().cudnnBackendFinalize(handle()), "accept a description");
  return *this;
}

std::vector<Descriptor> Descriptor::getParts(Name name, cudnnBackendDescriptorType_t type,
                                             int64_t most) const {
  std::vector<Descriptor> parts;
  std::vector<cudnnBackendDescriptor_t> handles;
  for (int64_t i = 0; i < most; ++i) {
    Descriptor& part = parts.emplace_back(type);
    part.state_->parts.push_back(*this);
    handles.push_back(part.handle());
  }
  const int64_t count = getAll(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, handles.data());
  parts.erase(parts.begin() + count, parts.end());
  return parts;
}

cudnnBackendDescriptor_t Descriptor::handle() const { return state_->handle.get(); }

Descriptor& Descriptor::setAll(Name name, Type type, int64_t count, const void* values) {
  check(cudnn().cudnnBackendSetAttribute(handle(), name, type, count, values), "describe a layer");
  return *this;
}

int64_t Descriptor::getAll(Name name, Type type, int64_t most, void* values) const {
  int64_t count = 0;
  check(cudnn().cudnnBackendGetAttribute(handle(), name, type, most, &count, values),
        "answer a question");
  return std::min(count, most);
}

}  // namespace mir::cuda
