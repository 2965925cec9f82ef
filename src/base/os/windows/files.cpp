#include <algorithm>

#include "base/os/windows/win32.h"

namespace ptec::os {
namespace {

// As on other systems, a file that we hold can be written, renamed and removed. The flag lets a folder be opened.
HANDLE open_shared(const std::string& path, DWORD access, DWORD disposition) {
  return CreateFileW(widened(path).c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                     disposition, disposition == OPEN_EXISTING ? FILE_FLAG_BACKUP_SEMANTICS : FILE_ATTRIBUTE_NORMAL,
                     nullptr);
}

bool remove_on_close(const Handle& file, bool remove) {
  FILE_DISPOSITION_INFO disposition{remove};
  return SetFileInformationByHandle(raw(file), FileDispositionInfo, &disposition, sizeof disposition);
}

uint64_t joined(DWORD high, DWORD low) { return uint64_t{high} << 32 | low; }

}  // namespace

// MinGW's std::filesystem takes \\server\share for a folder of the current drive.
std::string absolute_path(const std::string& path) {
  std::wstring full(longest_path, L'\0');
  full.resize(GetFullPathNameW(widened(path).c_str(), longest_path, full.data(), nullptr));
  return full.empty() ? path : narrowed(full);
}

std::string followed_path(const std::string& path) {
  const Handle file = owned(open_shared(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING));
  std::wstring found(longest_path, L'\0');
  found.resize(file ? GetFinalPathNameByHandleW(raw(file), found.data(), longest_path, 0) : 0);
  // With these prefixes, a slash or `..` that is added later would be part of a name.
  constexpr std::wstring_view share = LR"(\\?\UNC\)", drive = LR"(\\?\)";
  if (found.starts_with(share)) return R"(\\)" + narrowed(found.substr(share.size()));
  return found.starts_with(drive) ? narrowed(found.substr(drive.size())) : absolute_path(path);
}

Handle::~Handle() {
  if (*this) CloseHandle(raw(*this));
}

void Handle::close() {
  if (!CloseHandle(raw(std::exchange(value_, none)))) throw_last_error();
}

std::optional<FileStatus> status_of(const std::string& path) {
  const Handle file = owned(open_shared(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING));
  return file ? std::optional(status_of(file)) : std::nullopt;
}

FileStatus status_of(const Handle& file) {
  using enum FileStatus::Kind;
  BY_HANDLE_FILE_INFORMATION about{};
  if (GetFileType(raw(file)) != FILE_TYPE_DISK || !GetFileInformationByHandle(raw(file), &about))
    return {.kind = other};
  return {.kind = about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? folder : regular,
          .identity = {about.dwVolumeSerialNumber, joined(about.nFileIndexHigh, about.nFileIndexLow)},
          .size = joined(about.nFileSizeHigh, about.nFileSizeLow),
          .modified = joined(about.ftLastWriteTime.dwHighDateTime, about.ftLastWriteTime.dwLowDateTime)};
}

bool takes_new_files(const std::string& folder) {
  return static_cast<bool>(owned(open_shared(folder, FILE_ADD_FILE, OPEN_EXISTING)));
}

bool is_over_quota(const std::error_code& failure) {
  constexpr int quota_exceeded = 1295;  // MinGW's headers lack ERROR_DISK_QUOTA_EXCEEDED.
  return failure.value() == quota_exceeded;
}

void remove_file(const char* path) { DeleteFileW(widened(path).c_str()); }

Handle open_to_read(const std::string& path) { return checked(open_shared(path, GENERIC_READ, OPEN_EXISTING)); }

Handle create_file(const std::string& path) {
  return checked(open_shared(path, GENERIC_READ | GENERIC_WRITE | DELETE, CREATE_NEW));
}

// Unlike FILE_FLAG_DELETE_ON_CLOSE, this mark can be taken off again.
Handle create_transient_file(const std::string& path) {
  if (Handle file = create_file(path); remove_on_close(file, true)) return file;
  remove_file(path.c_str());
  return Handle();
}

void keep_file(const Handle& file, const std::string&) {
  if (!remove_on_close(file, false)) throw_last_error();
}

Handle create_scratch_file() {
  wchar_t path[MAX_PATH];
  if (!GetTempFileNameW(std::filesystem::temp_directory_path().c_str(), L"pte", 0, path)) throw_last_error();
  return checked(CreateFileW(path, GENERIC_READ | GENERIC_WRITE, 0, nullptr, OPEN_EXISTING,
                             FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE, nullptr));
}

void resize_file(const Handle& file, uint64_t size) {
  FILE_END_OF_FILE_INFO end{};
  end.EndOfFile.QuadPart = static_cast<LONGLONG>(size);
  if (!SetFileInformationByHandle(raw(file), FileEndOfFileInfo, &end, sizeof end)) throw_last_error();
}

void write_at(const Handle& file, uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    OVERLAPPED place{};
    place.Offset = static_cast<DWORD>(offset);
    place.OffsetHigh = static_cast<DWORD>(offset >> 32);
    DWORD written = 0;
    if (!WriteFile(raw(file), bytes.data(), std::min(bytes.size(), most_bytes_at_once), &written, &place))
      throw_last_error();
    bytes = bytes.subspan(written);
    offset += written;
  }
}

std::shared_ptr<const std::byte> map(const Handle& file, size_t size) {
  HANDLE made = CreateFileMappingW(raw(file), nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (!made) throw_last_error();
  const Handle mapping = owned(made);
  void* start = MapViewOfFile(raw(mapping), FILE_MAP_READ, 0, 0, size);
  if (!start) throw_last_error();
  return {static_cast<std::byte*>(start), UnmapViewOfFile};
}

}  // namespace ptec::os
