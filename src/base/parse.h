#pragma once

#include <charconv>
#include <string_view>

namespace ptec {

// Whether the whole of `text` is a number of that type.
template <class T>
bool parse_number(std::string_view text, T& number) {
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  return failure == std::errc() && end == text.data() + text.size();
}

}  // namespace ptec
