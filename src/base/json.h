#pragma once

#include <nlohmann/json.hpp>

namespace ptec {

// Keys stay in the order in which they were given.
using JsonValue = nlohmann::ordered_json;

// One line of ASCII, so that no name from a model can drive a terminal. Bytes that are not UTF-8 become U+FFFD.
inline std::string json_text(const JsonValue& value) {
  return value.dump(-1, ' ', true, JsonValue::error_handler_t::replace);
}

// An array of what `convert` makes of each item.
template <class Range, class Convert>
JsonValue json_array(const Range& items, const Convert& convert) {
  JsonValue array = JsonValue::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

}  // namespace ptec
