#pragma once

#include <charconv>
#include <cmath>
#include <string_view>

#include "base/os/os.h"

namespace ptec {

// std::from_chars, on every system.
template <class T>
std::from_chars_result read_number(const char* first, const char* last, T& number) {
  if constexpr (std::is_integral_v<T>) {
    return std::from_chars(first, last, number);
  } else {
    double real = 0;
    const std::from_chars_result result = os::read_real(first, last, real);
    if (result.ec != std::errc()) return result;
    const T rounded = static_cast<T>(real);
    if (std::isinf(rounded) != std::isinf(real) || (rounded == 0) != (real == 0))
      return {result.ptr, std::errc::result_out_of_range};
    number = rounded;
    return result;
  }
}

// Whether the whole of `text` is a number of that type.
template <class T>
bool parse_number(std::string_view text, T& number) {
  const auto [end, failure] = read_number(text.data(), text.data() + text.size(), number);
  return failure == std::errc() && end == text.data() + text.size();
}

}  // namespace ptec
