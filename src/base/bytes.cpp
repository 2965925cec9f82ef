#include "base/bytes.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <new>

#include "base/os/os.h"

namespace ptec {

static_assert(std::endian::native == std::endian::little, "every format that ptec reads or writes is little-endian");

Bytes Bytes::copy_of(ByteSpan span) {
  const std::shared_ptr<std::byte> memory = allocate(span.size());
  std::ranges::copy(span, memory.get());
  return {memory, {memory.get(), span.size()}};
}

void Bytes::check_range(uint64_t offset, uint64_t count) const {
  require(offset <= size() && count <= size() - offset, "{} bytes at offset {} lie past the end, at {}", count, offset,
          size());
}

Bytes Bytes::slice(uint64_t offset, uint64_t size) const {
  check_range(offset, size);
  return {owner_, span_.subspan(offset, size), mapped_};
}

void Bytes::prefetch() const {
  if (mapped_) os::prefetch_pages(span_);
}

void Bytes::release() const {
  if (mapped_) os::release_pages(span_);
}

std::shared_ptr<std::byte> allocate(size_t size) {
  constexpr std::align_val_t alignment{64};
  return {static_cast<std::byte*>(::operator new(size, alignment)),
          [](std::byte* memory) { ::operator delete(memory, alignment); }};
}

uint64_t hash_bytes(ByteSpan bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace ptec
