#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ptec {

// `text` with control characters and invalid UTF-8 as \xNN, so that a name from a model cannot drive a terminal.
std::string printable(std::string_view text);
// Such as "46.8 MB".
std::string human_bytes(uint64_t bytes);
// Such as "1 op" and "3 ops".
std::string counted(int64_t count, std::string_view noun);
std::vector<std::string_view> split(std::string_view text, char separator);

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  std::string_view gap;
  for (const auto& item : items) {
    text += fmt::format("{}{}", gap, item);
    gap = separator;
  }
  return text;
}

// Anything with a to_string() of its own prints through fmt. The deleted one rules out fmt's catch-all.
namespace text_lookup {
template <class T>
void to_string(const T&) = delete;
template <class T>
concept HasText = requires(const T& value) { to_string(value); };
}  // namespace text_lookup

}  // namespace ptec

template <ptec::text_lookup::HasText T>
struct fmt::formatter<T> {
  constexpr auto parse(format_parse_context& context) { return context.begin(); }
  auto format(const T& value, format_context& context) const {
    return fmt::format_to(context.out(), "{}", to_string(value));
  }
};
