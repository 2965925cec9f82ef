#include "formats/pt2/json.h"

namespace ptec::pt2 {
namespace {

// Quotes what Python writes and simdjson refuses: non-finite floats, and integers that may not fit 64 bits.
std::string quote_odd_numbers(std::string_view text) {
  std::string fixed;
  fixed.reserve(text.size() + 1024);
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    if (text[at] == '"') {
      for (end = at + 1; end < text.size() && text[end] != '"';) end += text[end] == '\\' ? 2 : 1;
      fixed += text.substr(at, ++end - at);
      continue;
    }
    end = std::max(at + 1, std::min(text.find_first_of("\"{}[],: \t\r\n", at), text.size()));
    const std::string_view token = text.substr(at, end - at);
    const bool huge =
        token.find_first_not_of("-0123456789") == token.npos &&
        (token.size() > 20 || (token.size() == 20 && (token[0] != '-' || token > "-9223372036854775808")));
    const bool odd = huge || token == "Infinity" || token == "-Infinity" || token == "NaN";
    fixed.append(odd, '"').append(token).append(odd, '"');
  }
  return fixed;
}

}  // namespace

Json parse_json(simdjson::dom::parser& parser, std::string_view text, std::string_view surroundings) {
  if (text.empty()) throw simdjson::simdjson_error(simdjson::EMPTY);
  const auto address = [](std::string_view view) { return reinterpret_cast<uintptr_t>(view.data()); };
  const bool padded =
      address(text) >= address(surroundings) &&
      address(text) + text.size() + simdjson::SIMDJSON_PADDING <= address(surroundings) + surroundings.size();
  Json root;
  simdjson::error_code failure = parser.parse(text.data(), text.size(), !padded).get(root);
  // A parser that ran out of memory is half built, and cannot be used again.
  if (failure != simdjson::SUCCESS && failure != simdjson::MEMALLOC) {
    const std::string fixed = quote_odd_numbers(text);
    failure = parser.parse(fixed.data(), fixed.size()).get(root);
  }
  if (failure == simdjson::MEMALLOC) throw std::bad_alloc();
  if (failure != simdjson::SUCCESS) throw simdjson::simdjson_error(failure);
  return root;
}

std::optional<Json> optional_field(Json object, std::string_view key) {
  Json field;
  if (JsonObject(object).at_key(key).get(field) != simdjson::SUCCESS || field.is_null()) return std::nullopt;
  return field;
}

}  // namespace ptec::pt2
