#include "mir/support/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <new>

#include "mir/support/format.h"

namespace mir {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

std::atomic<size_t> allocated = 0;

size_t findLimit() {
  if (const char* chosen = std::getenv("MIR_MEMORY_MIB"); chosen && std::atoi(chosen) > 0)
    return static_cast<size_t>(std::atoi(chosen)) << 20;
  auto limit = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  // A container's share, which reads "max" if it has none.
  if (size_t share = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> share)
    limit = std::min(limit, share);
  return limit;
}

std::string sizeText(size_t bytes) { return humanBytes(static_cast<double>(bytes)); }

void reserve(size_t bytes) {
  static const size_t kLimit = findLimit();
  size_t used = allocated;
  do {
    if (bytes > kLimit - used) {
      fail("{} of memory is needed, but only {} of the limit of {} is free (see MIR_MEMORY_MIB)",
           sizeText(bytes), sizeText(kLimit - used), sizeText(kLimit));
    }
  } while (!allocated.compare_exchange_weak(used, used + bytes));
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

}  // namespace

std::shared_ptr<std::byte> allocateBytes(size_t bytes) {
  reserve(bytes);
  if (auto block = bytes >= kHugePage ? mapHugePages(bytes) : takeFromHeap(bytes)) return block;
  allocated -= bytes;
  fail("{} of memory is needed, but the system refuses it", sizeText(bytes));
}

size_t allocatedBytes() { return allocated; }

}  // namespace mir
