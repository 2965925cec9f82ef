#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <utility>

#include "base/input_files.h"

namespace ptec {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

std::string temporary_name(const fs::path& folder) {
  // Containers and machines that share a folder have the same process ids.
  static std::atomic<int> count;
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  return folder / fmt::format(".ptec-{}-{}-{:x}.tmp", getpid(), count++, now);
}

// The names of temporary files, where a signal handler can find them. One that gets no place is only cleaned up less
// well.
std::atomic<const char*> unfinished[16];

void replace_unfinished(const char* old_name, const char* new_name) {
  for (std::atomic<const char*>& place : unfinished)
    if (const char* expected = old_name; place.compare_exchange_strong(expected, new_name)) return;
}

std::string descriptor_path(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

// A file with no name vanishes with the process, however that ends. Not every system has them.
int open_unnamed([[maybe_unused]] const fs::path& folder) {
#ifdef O_TMPFILE
  if (access("/proc/self/fd", X_OK) == 0) return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
#endif
  return -1;
}

}  // namespace

Bytes map_file(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) throw Error("cannot open {}: {}", path, last_error()).help("check the path and its permissions");
  const std::shared_ptr<void> closer(nullptr, [descriptor](void*) { close(descriptor); });
  struct stat status{};
  if (fstat(descriptor, &status) != 0) throw Error("cannot read {}: {}", path, last_error());
  if (!S_ISREG(status.st_mode))
    throw Error("cannot read {}: it is {}", path, S_ISDIR(status.st_mode) ? "a folder" : "not a regular file")
        .help("give the path of a file");
  const size_t size = status.st_size;
  if (size == 0) return {};
  const std::shared_ptr<void> watch = watch_while_mapped(path);
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED && errno == ENOMEM) throw std::bad_alloc();
  if (start == MAP_FAILED) throw Error("cannot map {}: {}", path, last_error());
  return {std::shared_ptr<void>(start, [size, watch](void* pages) { munmap(pages, size); }),
          {static_cast<const std::byte*>(start), size},
          true};
}

void make_folder(const std::string& path) {
  std::error_code failure;
  fs::create_directories(path, failure);
  if (failure) throw Error("cannot make the folder {}: {}", path, failure.message()).help("choose another with -o");
}

std::optional<std::vector<std::string>> list_folder(const std::string& path, std::string_view suffix) {
  std::error_code failure;
  if (!fs::is_directory(path, failure)) return std::nullopt;
  std::vector<std::string> paths;
  for (fs::directory_iterator at(path, failure), end; at != end; at.increment(failure))
    if (const std::string name = at->path().filename(); name.ends_with(suffix) && !name.starts_with('.'))
      paths.push_back(at->path());
  if (failure) throw Error("cannot list {}: {}", path, failure.message());
  std::ranges::sort(paths, {}, [](const std::string& each) { return std::pair(each.size(), each); });
  return paths;
}

bool file_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool in_read_only_folder(const std::string& path) {
  const std::string folder = path.substr(0, path.rfind('/') + 1) + '.';
  return file_exists(folder) && access(folder.c_str(), W_OK) != 0;
}

bool same_file(const std::string& a, const std::string& b) {
  std::error_code missing;
  const auto canonical = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(path, missing), missing);
  };
  return !a.empty() && !b.empty() && (fs::equivalent(a, b, missing) || (canonical(a) == canonical(b) && !missing));
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  std::error_code failure;
  target_ = fs::weakly_canonical(fs::absolute(path_, failure), failure);
  if (failure) target_ = path_;
  // Renaming over a device or a pipe would replace it.
  if (const fs::file_status status = fs::status(target_, failure); exists(status) && !is_regular_file(status))
    throw Error("cannot write {}: it is {}", path_, is_directory(status) ? "a folder" : "not a regular file")
        .help("give the path of a file");
  const fs::path folder = fs::path(target_).parent_path();
  descriptor_ = open_unnamed(folder);
  if (descriptor_ >= 0) return;
  temporary_ = temporary_name(folder);
  replace_unfinished(nullptr, temporary_.c_str());
  descriptor_ = open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor_ >= 0) return;
  replace_unfinished(temporary_.c_str(), nullptr);
  fail();
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (temporary_.empty()) return;
  unlink(temporary_.c_str());
  replace_unfinished(temporary_.c_str(), nullptr);
}

void OutputFile::fail() const {
  const bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
  throw Error("cannot write {}: {}", path_, last_error())
      .help("{}", full ? "make room, or write it to another disk" : "choose a folder that exists and is writable");
}

void OutputFile::reserve(uint64_t size) {
#ifdef __linux__
  if (size == 0 || fallocate(descriptor_, 0, 0, static_cast<off_t>(size)) == 0) return;
  if (errno == ENOSPC || errno == EDQUOT) fail();
#endif
  if (ftruncate(descriptor_, static_cast<off_t>(size)) != 0) fail();
}

void OutputFile::write_at(uint64_t offset, ByteSpan bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail();
    bytes = bytes.subspan(written);
    offset += written;
  }
}

Bytes OutputFile::contents() const { return map_file(temporary_.empty() ? descriptor_path(descriptor_) : temporary_); }

void OutputFile::finish() {
  if (descriptor_ < 0) return;
  require_mapped_files_unchanged();
  if (temporary_.empty()) {
    // A link cannot replace a file, so it goes to a spare name first.
    const std::string unnamed = descriptor_path(descriptor_);
    temporary_ = temporary_name(fs::path(target_).parent_path());
    replace_unfinished(nullptr, temporary_.c_str());
    if (linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) fail();
  }
  // A network's disk may say only now that it is full.
  if (close(std::exchange(descriptor_, -1)) != 0) fail();
}

void OutputFile::commit() {
  finish();
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail();
  replace_unfinished(temporary_.c_str(), nullptr);
  temporary_.clear();
}

void remove_unfinished_files() {
  for (const std::atomic<const char*>& place : unfinished)
    if (const char* name = place) unlink(name);
}

}  // namespace ptec
