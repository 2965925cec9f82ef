#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>

#include "base/error.h"

namespace ptec {

using ByteSpan = std::span<const std::byte>;

// Read-only bytes that keep their owner, such as a mapped file, alive. Copies share them. No alignment is promised.
class Bytes {
 public:
  Bytes() = default;
  // `mapped` says that the bytes are a file's pages, which can be dropped and read again.
  Bytes(std::shared_ptr<const void> owner, ByteSpan span, bool mapped = false)
      : owner_(std::move(owner)), span_(span), mapped_(mapped) {}
  static Bytes copy_of(ByteSpan span);

  const std::byte* data() const { return span_.data(); }
  size_t size() const { return span_.size(); }
  ByteSpan span() const { return span_; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data()), size()}; }

  // Refuses a range that is not inside.
  Bytes slice(uint64_t offset, uint64_t size) const;
  // The little-endian number at `offset`. Refuses one that is not inside.
  template <class T>
  T read(uint64_t offset) const {
    check_range(offset, sizeof(T));
    T value;
    std::memcpy(&value, data() + offset, sizeof(T));
    return value;
  }

  // Hints for mapped bytes: all will be read now, or none soon. The bytes stay readable either way.
  void prefetch() const;
  void release() const;

 private:
  void check_range(uint64_t offset, uint64_t count) const;

  std::shared_ptr<const void> owner_;
  ByteSpan span_;
  bool mapped_ = false;
};

// Uninitialized memory that is aligned for any vector instruction.
std::shared_ptr<std::byte> allocate(size_t size);

inline ByteSpan bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }
uint64_t hash_bytes(ByteSpan bytes);

}  // namespace ptec
