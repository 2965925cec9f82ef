#include "base/pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace ptec {

std::shared_ptr<std::byte> zeroed_pages(size_t size) {
  size = std::max<size_t>(size, 1);
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  madvise(memory, size, MADV_HUGEPAGE);  // Failure is harmless.
  return {static_cast<std::byte*>(memory), [size](std::byte* start) { munmap(start, size); }};
}

}  // namespace ptec
