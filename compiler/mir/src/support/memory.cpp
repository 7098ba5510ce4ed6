#include "mir/support/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <new>

#include "mir/support/format.h"

namespace mir {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

std::shared_ptr<std::byte> mapHugePages(size_t bytes) {
  // The spare page lets the block start on a huge page's boundary.
  const size_t length = bytes + kHugePage;
  void* base = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED)
    fail("out of memory allocating {}", humanBytes(static_cast<double>(bytes)));
  void* start = base;
  size_t space = length;
  std::align(kHugePage, bytes, start, space);
  madvise(start, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), [base, length](std::byte*) { munmap(base, length); }};
}

}  // namespace

void checkAllocation(size_t bytes) {
  static const auto installed =
      static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (bytes > installed) {
    fail("{} of memory is needed, but this machine has {}", humanBytes(static_cast<double>(bytes)),
         humanBytes(static_cast<double>(installed)));
  }
}

std::shared_ptr<std::byte> allocateBytes(size_t bytes) {
  checkAllocation(bytes);
  if (bytes >= kHugePage) return mapHugePages(bytes);
  auto* block = static_cast<std::byte*>(operator new(bytes, std::align_val_t(kAlignment)));
  std::memset(block, 0, bytes);
  return {block, [](std::byte* freed) { operator delete(freed, std::align_val_t(kAlignment)); }};
}

}  // namespace mir
