#include "base/os/windows/win32.h"

namespace ptec::os {

std::byte* allocate_pages(size_t size) {
  return static_cast<std::byte*>(VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
}

void free_pages(std::byte* start, size_t) { VirtualFree(start, 0, MEM_RELEASE); }

void prefetch_pages(std::span<const std::byte> bytes) {
  WIN32_MEMORY_RANGE_ENTRY range{const_cast<std::byte*>(bytes.data()), bytes.size()};
  PrefetchVirtualMemory(GetCurrentProcess(), 1, &range, 0);
}

// On pages that are not locked, this takes them out of the working set.
void release_pages(std::span<const std::byte> bytes) {
  VirtualUnlock(const_cast<std::byte*>(bytes.data()), bytes.size());
}

}  // namespace ptec::os
