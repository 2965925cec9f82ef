#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <fstream>

#include "base/os/posix/posix.h"

namespace ptec::os {

constinit const Conventions conventions{.family = Family::gnu_linux,
                                        .separators = "/",
                                        .list_separator = ':',
                                        .program_suffix = "",
                                        .python = "python3",
                                        .scripts_folder = "bin",
                                        .home_variable = "HOME"};
const short extra_spawn_flags = 0;

timespec modification_time(const struct stat& status) { return status.st_mtim; }

// It has no name at all until it is kept, which takes /proc.
Handle create_transient_file(const std::string& path) {
  if (access("/proc/self/fd", X_OK) != 0) return Handle();
  return Handle(open(path_of(path).parent_path().c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666));
}

void keep_file(const Handle& file, const std::string& path) {
  const std::string unnamed = "/proc/self/fd/" + std::to_string(file.value());
  if (linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) != 0) throw_errno();
}

Handle create_scratch_file() { return checked(memfd_create("ptec", MFD_CLOEXEC)); }

bool reserve_room(const Handle& file, uint64_t size) {
  if (fallocate(descriptor_of(file), 0, 0, static_cast<off_t>(size)) == 0) return true;
  if (errno == ENOSPC || errno == EDQUOT) throw_errno();
  return false;
}

void prefer_huge_pages(std::span<const std::byte> bytes) { advise(bytes, MADV_HUGEPAGE); }

void prefetch_pages(std::span<const std::byte> bytes) {
  constexpr int populate_read = 22;  // From Linux 5.14, so manylinux's headers have no name for it.
  advise(bytes, populate_read);
}

void tune_allocator() {
#ifdef __GLIBC__
  // Weights pass through buffers of a few megabytes. Reusing them saves a page fault for every 4 kB.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  mallopt(M_ARENA_MAX, 1);
#endif
}

std::string executable_path() {
  std::error_code unknown;
  const std::string link = "/proc/self/exe", path = std::filesystem::read_symlink(link, unknown);
  // Only the link leads to a program that was upgraded as it ran.
  return path.ends_with(" (deleted)") ? link : path;
}

// getrusage() would count the process that started us, if that was larger.
uint64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  uint64_t kilobytes = 0;
  for (std::string word; status >> word && !(word == "VmHWM:" && status >> kilobytes);) continue;
  return kilobytes << 10;
}

std::array<Handle, 2> socket_pair() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) throw_errno();
  return {Handle(ends[0]), Handle(ends[1])};
}

void forbid_piped_core() { prctl(PR_SET_DUMPABLE, 0); }

std::from_chars_result read_real(const char* first, const char* last, double& value) {
  return std::from_chars(first, last, value);
}

}  // namespace ptec::os
