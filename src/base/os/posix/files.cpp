#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/os/posix/posix.h"

namespace ptec::os {
namespace {

FileStatus converted(const struct stat& status) {
  using enum FileStatus::Kind;
  const timespec time = modification_time(status);
  const FileStatus::Kind special = S_ISDIR(status.st_mode) ? folder : other;
  return {.kind = S_ISREG(status.st_mode) ? regular : special,
          .identity = {status.st_dev, status.st_ino},
          .size = static_cast<uint64_t>(status.st_size),
          .modified = static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec};
}

}  // namespace

std::filesystem::path path_of(std::string_view text) { return text; }
std::string text_of(const std::filesystem::path& path) { return path; }

std::string absolute_path(const std::string& path) {
  std::error_code unknown;
  const std::string absolute = std::filesystem::absolute(path, unknown);
  return unknown ? path : absolute;
}

std::string followed_path(const std::string& path) {
  std::error_code unknown;
  const std::string followed = std::filesystem::weakly_canonical(absolute_path(path), unknown);
  return unknown ? path : followed;
}

Handle::~Handle() {
  if (*this) ::close(descriptor_of(*this));
}

void Handle::close() {
  if (::close(static_cast<int>(std::exchange(value_, none))) != 0) throw_errno();
}

std::optional<FileStatus> status_of(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(converted(status)) : std::nullopt;
}

FileStatus status_of(const Handle& file) {
  struct stat status{};
  if (fstat(descriptor_of(file), &status) != 0) throw_errno();
  return converted(status);
}

bool takes_new_files(const std::string& folder) { return access(folder.c_str(), W_OK) == 0; }

bool is_over_quota(const std::error_code& failure) { return failure.value() == EDQUOT; }

void remove_file(const char* path) { unlink(path); }

Handle open_to_read(const std::string& path) { return checked(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)); }

Handle create_file(const std::string& path) {
  return checked(open(path.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666));
}

void resize_file(const Handle& file, uint64_t size) {
  if (size > 0 && reserve_room(file, size)) return;
  if (ftruncate(descriptor_of(file), static_cast<off_t>(size)) != 0) throw_errno();
}

void write_at(const Handle& file, uint64_t offset, std::span<const std::byte> bytes) {
  constexpr size_t most_at_once = 1 << 30;  // macOS refuses 2 GB.
  while (!bytes.empty()) {
    const ssize_t written =
        pwrite(descriptor_of(file), bytes.data(), std::min(bytes.size(), most_at_once), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) throw_errno();
    bytes = bytes.subspan(written);
    offset += written;
  }
}

std::shared_ptr<const std::byte> map(const Handle& file, size_t size) {
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor_of(file), 0);
  if (start == MAP_FAILED) throw_errno();
  return {static_cast<std::byte*>(start), [size](std::byte* pages) { munmap(pages, size); }};
}

}  // namespace ptec::os
