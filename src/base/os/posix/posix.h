// What the files for POSIX share, and what Linux and macOS each supply to them.
#pragma once

#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "base/os/os.h"

namespace ptec::os {

[[noreturn]] inline void throw_errno(int cause = errno) { throw std::system_error(cause, std::generic_category()); }

// Of a call that gives -1 on failure.
inline Handle checked(int descriptor) {
  if (descriptor < 0) throw_errno();
  return Handle(descriptor);
}
inline int descriptor_of(const Handle& handle) { return static_cast<int>(handle.value()); }

// Applies `advice` to every page that `bytes` touches. Failure is harmless.
void advise(std::span<const std::byte> bytes, int advice);

// From each system.
timespec modification_time(const struct stat& status);
// False if the disk cannot set room aside.
bool reserve_room(const Handle& file, uint64_t size);
void prefer_huge_pages(std::span<const std::byte> bytes);
void tune_allocator();
// Connected sockets that no program inherits.
std::array<Handle, 2> socket_pair();
extern const short extra_spawn_flags;
// The limit on a core's size does not bind one that is piped to a program.
void forbid_piped_core();

}  // namespace ptec::os
