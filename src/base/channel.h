#pragma once

#include "base/bytes.h"
#include "base/os/os.h"

namespace ptec {

// One end of a connection between processes, which carries whole messages: each is its length and its bytes.
class Channel {
 public:
  // Thrown when the other end is gone.
  struct Closed : std::exception {};

  // Closed from the start.
  Channel() = default;
  explicit Channel(os::Handle connection) : connection_(std::move(connection)) {}

  void send(ByteSpan message);
  Bytes receive();
  const os::Handle& connection() const { return connection_; }

 private:
  void write(ByteSpan bytes);
  void read(std::span<std::byte> bytes);

  os::Handle connection_;
  std::shared_ptr<std::byte> kept_;
  uint64_t kept_size_ = 0;
};

}  // namespace ptec
