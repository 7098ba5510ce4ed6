#pragma once

#include <algorithm>
#include <span>

#include "entries.h"

namespace mir::stand_in {

/// All memory is the host's.
const OrtMemoryInfo* hostMemory();

/// A copy for the caller to free with the same allocator. Null if it is empty.
template <class T>
T* allocateCopy(OrtAllocator* allocator, std::span<const T> items) {
  if (items.empty()) return nullptr;
  void* memory = required(allocator)->Alloc(allocator, items.size_bytes());
  if (memory == nullptr) throw std::bad_alloc();
  std::copy(items.begin(), items.end(), static_cast<T*>(memory));
  return static_cast<T*>(memory);
}

inline char* allocateText(OrtAllocator* allocator, const std::string& text) {
  return allocateCopy<char>(allocator, {text.c_str(), text.size() + 1});
}

}  // namespace mir::stand_in
