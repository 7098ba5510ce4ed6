#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/gpu.h"

namespace mir::cuda {

/// Lends out a library's handles, each to one user at a time. None is ever destroyed: that
/// synchronises the device, and so spoils any capture that another thread has under way.
template <class Handle>
class HandlePool {
 public:
  using Lease = std::shared_ptr<std::remove_pointer_t<Handle>>;

  /// Calls `create` if none is idle. The GPU's context must be current.
  static Lease lease(const Gpu& gpu, const auto& create) {
    static auto& pool = *new HandlePool;
    const CUdevice device = gpu.device();
    Handle handle = pool.takeIdle(device);
    if (handle == nullptr) {
      handle = create();
      gpu.keepContextForEver();
    }
    return {handle, [device](Handle idle) { pool.giveBack(device, idle); }};
  }

 private:
  Handle takeIdle(CUdevice device) {
    const std::scoped_lock lock(mutex_);
    std::vector<Handle>& idle = idle_[device];
    if (idle.empty()) return nullptr;
    Handle handle = idle.back();
    idle.pop_back();
    return handle;
  }

  void giveBack(CUdevice device, Handle handle) {
    const std::scoped_lock lock(mutex_);
    idle_[device].push_back(handle);
  }

  std::mutex mutex_;
  std::map<CUdevice, std::vector<Handle>> idle_;
};

}  // namespace mir::cuda
