#include "base/bytes.h"

#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <new>

namespace ptec {
namespace {

static_assert(std::endian::native == std::endian::little, "every format that ptec reads or writes is little-endian");

// Applies `advice` to every page that `span` touches. Failure is harmless.
void advise(ByteSpan span, int advice) {
  static const uintptr_t page = sysconf(_SC_PAGESIZE);
  const uintptr_t lead = reinterpret_cast<uintptr_t>(span.data()) % page;
  if (!span.empty()) madvise(const_cast<std::byte*>(span.data()) - lead, span.size() + lead, advice);
}

}  // namespace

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
#ifdef MADV_POPULATE_READ
  if (mapped_) advise(span_, MADV_POPULATE_READ);
#endif
}

void Bytes::release() const {
  if (mapped_) advise(span_, MADV_DONTNEED);
}

std::shared_ptr<std::byte> allocate(size_t size) {
  constexpr std::align_val_t alignment{64};
  return {static_cast<std::byte*>(::operator new(size, alignment)),
          [](std::byte* memory) { ::operator delete(memory, alignment); }};
}

uint64_t hash_bytes(ByteSpan bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace ptec
