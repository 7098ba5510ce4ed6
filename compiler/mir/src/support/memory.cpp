#include "mir/support/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <new>

#include "mir/support/cgroups.h"
#include "mir/support/format.h"
#include "mir/support/idle_memory.h"

namespace mir {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

std::atomic<size_t> allocated = 0;

size_t findLimit() {
  if (const char* chosen = std::getenv("MIR_MEMORY_MIB"); chosen && std::atoi(chosen) > 0)
    return static_cast<size_t>(std::atoi(chosen)) << 20;
  const int64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(installed, cgroupMemoryLimit().value_or(installed));
}

// Not a guarded static, whose guard a fork could leave locked.
size_t memoryLimit() {
  static std::atomic<size_t> limit = 0;
  if (limit == 0) limit = findLimit();
  return limit;
}

std::string sizeText(size_t bytes) { return humanBytes(static_cast<double>(bytes)); }

bool reserve(size_t bytes) {
  size_t used = allocated;
  do {
    if (bytes > memoryLimit() - used) return false;
  } while (!allocated.compare_exchange_weak(used, used + bytes));
  return true;
}

[[noreturn]] void refuse(size_t bytes) {
  const size_t free = memoryLimit() - allocated;
  if (bytes <= free) {
    throw OutOfMemory(
        fmt::format("{} of memory is needed, but the system refuses it", sizeText(bytes)));
  }
  throw OutOfMemory(fmt::format(
      "{} of memory is needed, but only {} of the limit of {} is free (see MIR_MEMORY_MIB)",
      sizeText(bytes), sizeText(free), sizeText(memoryLimit())));
}

// Each of these returns null if the system refuses.

std::shared_ptr<std::byte> mapHugePages(size_t bytes) {
  // The spare page lets the block start on a huge page's boundary.
  const size_t length = bytes + kHugePage;
  void* base = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) return nullptr;
  void* start = base;
  size_t space = length;
  std::align(kHugePage, bytes, start, space);
  madvise(start, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), [base, bytes](std::byte*) {
            munmap(base, bytes + kHugePage);
            allocated -= bytes;
          }};
}

std::shared_ptr<std::byte> takeFromHeap(size_t bytes) {
  void* block = operator new(bytes, std::align_val_t(kAlignment), std::nothrow);
  if (block == nullptr) return nullptr;
  std::memset(block, 0, bytes);
  return {static_cast<std::byte*>(block), [bytes](std::byte* freed) {
            operator delete(freed, std::align_val_t(kAlignment));
            allocated -= bytes;
          }};
}

std::shared_ptr<std::byte> tryToAllocate(size_t bytes) {
  if (!reserve(bytes)) return nullptr;
  auto block = bytes >= kHugePage ? mapHugePages(bytes) : takeFromHeap(bytes);
  if (!block) allocated -= bytes;
  return block;
}

}  // namespace

std::shared_ptr<std::byte> allocateBytes(size_t bytes) {
  if (auto block = tryToAllocate(bytes)) return block;
  if (bytes <= memoryLimit()) IdleMemory::releaseAll();
  if (auto block = tryToAllocate(bytes)) return block;
  refuse(bytes);
}

size_t allocatedBytes() { return allocated; }

}  // namespace mir
