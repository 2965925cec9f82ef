#include <fcntl.h>
#include <mach-o/dyld.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>
#include <xlocale.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <thread>

#include "base/os/posix/posix.h"

namespace ptec::os {

constinit const Conventions conventions{.family = Family::macos,
                                        .separators = "/",
                                        .list_separator = ':',
                                        .program_suffix = "",
                                        .python = "python3",
                                        .scripts_folder = "bin",
                                        .home_variable = "HOME"};
// A child inherits only its streams, even while another thread is between socketpair() and fcntl().
const short extra_spawn_flags = POSIX_SPAWN_CLOEXEC_DEFAULT;

timespec modification_time(const struct stat& status) { return status.st_mtimespec; }

// A file that has lost its name cannot be given one.
Handle create_transient_file(const std::string&) { return Handle(); }
void keep_file(const Handle&, const std::string&) { throw_errno(ENOTSUP); }

Handle create_scratch_file() {
  std::string name = std::filesystem::temp_directory_path() / "ptec-XXXXXX";
  Handle file = checked(mkostemp(name.data(), O_CLOEXEC));
  unlink(name.c_str());
  return file;
}

// APFS copies on write, so it promises no room.
bool reserve_room(const Handle&, uint64_t) { return false; }

void prefer_huge_pages(std::span<const std::byte>) {}

void prefetch_pages(std::span<const std::byte> bytes) { advise(bytes, MADV_WILLNEED); }

void tune_allocator() {}

std::string executable_path() {
  char path[PATH_MAX];
  uint32_t size = sizeof path;
  std::error_code unknown;
  return _NSGetExecutablePath(path, &size) == 0 ? text_of(std::filesystem::canonical(path, unknown)) : "";
}

uint64_t peak_resident_bytes() {
  rusage used{};
  getrusage(RUSAGE_SELF, &used);
  return used.ru_maxrss;  // In bytes here.
}

int available_cpus() { return std::max<int>(1, std::thread::hardware_concurrency()); }

std::array<Handle, 2> socket_pair() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) throw_errno();
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
  return {Handle(ends[0]), Handle(ends[1])};
}

void forbid_piped_core() {}

std::from_chars_result read_real(const char* first, const char* last, double& value) {
  // strtod needs an end, and would also take spaces, a plus sign and hexadecimal digits.
  const std::string_view rest(first, last);
  const std::string text(rest.substr(0, rest.find_first_not_of("0123456789.+-eEinfatyINFATY")));
  char* end = nullptr;
  errno = 0;
  const double read = strtod_l(text.c_str(), &end, /*the C locale*/ nullptr);
  if (end == text.c_str() || text[0] == '+') return {first, std::errc::invalid_argument};
  const char* after = first + (end - text.c_str());
  if (errno == ERANGE && (read == 0 || std::isinf(read))) return {after, std::errc::result_out_of_range};
  value = read;
  return {after, std::errc()};
}

}  // namespace ptec::os
