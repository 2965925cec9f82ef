#include <sys/mman.h>
#include <unistd.h>

#include "base/os/posix/posix.h"

namespace ptec::os {

void advise(std::span<const std::byte> bytes, int advice) {
  const uintptr_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % sysconf(_SC_PAGESIZE);
  if (!bytes.empty()) madvise(const_cast<std::byte*>(bytes.data()) - lead, bytes.size() + lead, advice);
}

std::byte* allocate_pages(size_t size) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  auto* start = static_cast<std::byte*>(memory);
  prefer_huge_pages({start, size});
  return start;
}

void free_pages(std::byte* start, size_t size) { munmap(start, size); }

void release_pages(std::span<const std::byte> bytes) { advise(bytes, MADV_DONTNEED); }

}  // namespace ptec::os
