#include "base/file.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <utility>

#include "base/input_files.h"
#include "base/paths.h"

namespace ptec {
namespace {

namespace fs = std::filesystem;

// In the same words on every system, where they have the same error.
std::string reason_for(const std::error_code& failure) { return failure.default_error_condition().message(); }

void require_regular(const os::FileStatus& status, std::string_view verb, const std::string& path) {
  using enum os::FileStatus::Kind;
  if (status.kind == regular) return;
  throw Error("cannot {} {}: it is {}", verb, path, status.kind == folder ? "a folder" : "not a regular file")
      .help("give the path of a file");
}

Bytes map_whole(const os::Handle& file, const std::string& path, const std::shared_ptr<void>& watch) {
  try {
    const size_t size = os::status_of(file).size;
    if (size == 0) return {};
    std::shared_ptr<const std::byte> pages = os::map(file, size);
    const ByteSpan span(pages.get(), size);
    return {std::make_shared<std::pair<std::shared_ptr<void>, std::shared_ptr<const void>>>(watch, pages), span, true};
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::not_enough_memory) throw std::bad_alloc();
    throw Error("cannot map {}: {}", path, reason_for(error.code()));
  }
}

std::string temporary_beside(const std::string& path) {
  // Containers and machines that share a folder have the same process ids.
  static std::atomic<int> count;
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  return fmt::format("{}.ptec-{}-{}-{:x}.tmp", folder_part(path), os::process_id(), count++, now);
}

// The names of temporary files, where a signal handler can find them. One that gets no place is only cleaned up less
// well.
std::atomic<const char*> unfinished[16];

void replace_unfinished(const char* old_name, const char* new_name) {
  for (std::atomic<const char*>& place : unfinished)
    if (const char* expected = old_name; place.compare_exchange_strong(expected, new_name)) return;
}

}  // namespace

Bytes map_file(const std::string& path) {
  os::Handle file;
  try {
    file = os::open_to_read(path);
    require_regular(os::status_of(file), "read", path);
  } catch (const std::system_error& error) {
    throw Error("cannot open {}: {}", path, reason_for(error.code())).help("check the path and its permissions");
  }
  return map_whole(file, path, watch_while_mapped(path));
}

void make_folder(const std::string& path) {
  std::error_code failure;
  fs::create_directories(os::path_of(path), failure);
  if (failure) throw Error("cannot make the folder {}: {}", path, reason_for(failure)).help("choose another with -o");
}

std::optional<std::vector<std::string>> list_folder(const std::string& path, std::string_view suffix) {
  if (!is_folder(path)) return std::nullopt;
  std::error_code failure;
  std::vector<std::string> paths;
  for (fs::directory_iterator at(os::path_of(path), failure), end; at != end; at.increment(failure))
    if (const std::string name = os::text_of(at->path().filename()); name.ends_with(suffix) && !name.starts_with('.'))
      paths.push_back(os::text_of(at->path()));
  if (failure) throw Error("cannot list {}: {}", path, reason_for(failure));
  std::ranges::sort(paths, {}, [](const std::string& each) { return std::pair(each.size(), each); });
  return paths;
}

bool file_exists(const std::string& path) { return os::status_of(path).has_value(); }

bool is_folder(const std::string& path) {
  const std::optional<os::FileStatus> status = os::status_of(path);
  return status && status->kind == os::FileStatus::Kind::folder;
}

bool in_read_only_folder(const std::string& path) {
  const std::string folder = folder_part(path) + '.';
  return is_folder(folder) && !os::takes_new_files(folder);
}

bool same_file(const std::string& a, const std::string& b) {
  if (a.empty() || b.empty()) return false;
  const std::optional<os::FileStatus> first = os::status_of(a), second = os::status_of(b);
  return first && second ? first->identity == second->identity : os::followed_path(a) == os::followed_path(b);
}

template <class Step>
void OutputFile::attempt(const Step& step) const {
  try {
    step();
  } catch (const std::system_error& error) {
    const std::error_code failure = error.code();
    const bool full =
        failure == std::errc::no_space_on_device || failure == std::errc::file_too_large || os::is_over_quota(failure);
    const bool was_written = !file_ && file_exists(temporary_);
    throw Error("cannot write {}: {}", path_, reason_for(failure))
        .help("{}", full          ? "make room, or write it to another disk"
                    : was_written ? "close any program that has it open, or choose another name"
                                  : "choose a folder that exists and is writable");
  }
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  // Renaming over a device or a pipe would replace it.
  if (const std::optional<os::FileStatus> status = os::status_of(path_)) require_regular(*status, "write", path_);
  target_ = os::followed_path(path_);
  temporary_ = temporary_beside(target_);
  replace_unfinished(nullptr, temporary_.c_str());
  try {
    attempt([&] {
      file_ = os::create_transient_file(temporary_);
      transient_ = static_cast<bool>(file_);
      if (!transient_) file_ = os::create_file(temporary_);
    });
  } catch (...) {
    replace_unfinished(temporary_.c_str(), nullptr);
    throw;
  }
}

OutputFile::~OutputFile() {
  if (temporary_.empty()) return;
  os::remove_file(temporary_.c_str());
  replace_unfinished(temporary_.c_str(), nullptr);
}

void OutputFile::reserve(uint64_t size) {
  attempt([&] { os::resize_file(file_, size); });
}

void OutputFile::write_at(uint64_t offset, ByteSpan bytes) {
  attempt([&] { os::write_at(file_, offset, bytes); });
}

Bytes OutputFile::contents() const { return file_ ? map_whole(file_, path_, nullptr) : map_file(temporary_); }

void OutputFile::finish() {
  if (!file_) return;
  require_mapped_files_unchanged();
  attempt([&] {
    if (transient_) os::keep_file(file_, temporary_);
    // A network's disk may say only now that it is full.
    file_.close();
  });
}

void OutputFile::commit() {
  finish();
  attempt([&] { fs::rename(os::path_of(temporary_), os::path_of(target_)); });
  replace_unfinished(temporary_.c_str(), nullptr);
  temporary_.clear();
}

void remove_unfinished_files() {
  for (const std::atomic<const char*>& place : unfinished)
    if (const char* name = place) os::remove_file(name);
}

}  // namespace ptec
