// What the files for Windows share.
#pragma once

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <system_error>

#include "base/os/os.h"

namespace ptec::os {

[[noreturn]] inline void throw_last_error(DWORD cause = GetLastError()) {
  throw std::system_error(static_cast<int>(cause), std::system_category());
}

inline Handle owned(HANDLE handle) { return Handle(reinterpret_cast<intptr_t>(handle)); }
// Of a call that gives INVALID_HANDLE_VALUE on failure.
inline Handle checked(HANDLE handle) {
  if (handle == INVALID_HANDLE_VALUE) throw_last_error();
  return owned(handle);
}
// NOLINTNEXTLINE(performance-no-int-to-ptr): a handle is a number.
inline HANDLE raw(intptr_t value) { return reinterpret_cast<HANDLE>(value); }
inline HANDLE raw(const Handle& handle) { return raw(handle.value()); }

// Only the wide calls take any letters, whatever the code page of the program that hosts us.
std::wstring widened(std::string_view text);
std::string narrowed(std::wstring_view text);

constexpr DWORD longest_path = 32768;
// ReadFile and WriteFile count in 32 bits.
constexpr size_t most_bytes_at_once = 1 << 30;

}  // namespace ptec::os
