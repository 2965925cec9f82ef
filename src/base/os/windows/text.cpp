#include <algorithm>

#include "base/os/windows/win32.h"

namespace ptec::os {

std::wstring widened(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), text.size(), wide.data(), wide.size()));
  return wide;
}

std::string narrowed(std::wstring_view text) {
  std::string narrow(3 * text.size(), '\0');
  narrow.resize(
      WideCharToMultiByte(CP_UTF8, 0, text.data(), text.size(), narrow.data(), narrow.size(), nullptr, nullptr));
  return narrow;
}

std::filesystem::path path_of(std::string_view text) { return widened(text); }
std::string text_of(const std::filesystem::path& path) {
  // generic_string() would drop one of the two slashes before a server's name.
  std::string text = narrowed(path.native());
  std::ranges::replace(text, '\\', '/');
  return text;
}

std::from_chars_result read_real(const char* first, const char* last, double& value) {
  return std::from_chars(first, last, value);
}

}  // namespace ptec::os
