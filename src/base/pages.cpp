#include "base/pages.h"

#include <algorithm>
#include <mutex>
#include <new>

#include "base/os/os.h"

namespace ptec {

std::shared_ptr<std::byte> zeroed_pages(size_t size) {
  size = std::max<size_t>(size, 1);
  std::byte* memory = os::allocate_pages(size);
  if (!memory) throw std::bad_alloc();
  return {memory, [size](std::byte* start) { os::free_pages(start, size); }};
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
  static std::mutex mutex;
  static std::weak_ptr<std::byte> current;
  static size_t used = 0;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<std::byte> block = current.lock();
  if (!block || used + size > block_size) current = block = zeroed_pages(block_size), used = 0;
  return {block, block.get() + (used += size) - size};
}

}  // namespace ptec
