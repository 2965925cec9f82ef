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

std::shared_ptr<std::byte> lasting_pages(size_t size) {
  constexpr size_t block_size = 32 << 20, least = 32 << 10;
  size = (size + 63) / 64 * 64;
  if (size < least) {
    std::shared_ptr<std::byte> memory = allocate(size);
    std::memset(memory.get(), 0, size);
    return memory;
  }
  if (size > block_size / 2) return zeroed_pages(size);
  thread_local std::weak_ptr<std::byte> current;
  thread_local size_t used = 0;
  std::shared_ptr<std::byte> block = current.lock();
  if (!block || used + size > block_size) current = block = zeroed_pages(block_size), used = 0;
  return {block, block.get() + (used += size) - size};
}

}  // namespace ptec
