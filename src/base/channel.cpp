#include "base/channel.h"

#include <algorithm>

#include "base/pages.h"
#include "base/process.h"

namespace ptec {

void Channel::send(ByteSpan message) {
  const uint64_t size = message.size();
  write(std::as_bytes(std::span(&size, 1)));
  write(message);
}

Bytes Channel::receive() {
  uint64_t size = 0;
  read(std::as_writable_bytes(std::span(&size, 1)));
  // Clearing fresh pages costs as much as the copy, so large messages share one buffer, unless the last is still held.
  constexpr uint64_t large = 256 << 10, least_kept = 16 << 20;
  if (size >= large && (size > kept_size_ || kept_.use_count() != 1)) {
    kept_ = zeroed_pages(std::max(size, least_kept));
    kept_size_ = std::max(size, least_kept);
  }
  const std::shared_ptr<std::byte> memory = size < large ? allocate(size) : kept_;
  read({memory.get(), size});
  return {memory, {memory.get(), size}};
}

void Channel::write(ByteSpan bytes) {
  if (!connection_ || !os::send(connection_, bytes, [] { allow_interrupt(); })) throw Closed();
}

void Channel::read(std::span<std::byte> bytes) {
  if (!connection_ || !os::receive(connection_, bytes, [] { allow_interrupt(); })) throw Closed();
}

}  // namespace ptec
