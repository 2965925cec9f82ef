#include "formats/checkpoint/settings.h"

namespace ptec::checkpoint {

using pt2::Json;

Settings::Settings(std::string_view json, std::string_view defaults)
    : given_(parse(json)), defaults_(parse(defaults)) {}

void Settings::set_defaults(std::string_view json) { defaults_ = parse(json); }

pt2::JsonObject Settings::parse(std::string_view json) try {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (json.starts_with(byte_order_mark)) json.remove_prefix(byte_order_mark.size());
  return pt2::parse_json(*parsers_.emplace_back(std::make_shared<simdjson::dom::parser>()), json).get_object().value();
} catch (const simdjson::simdjson_error&) {
  throw Error("it is not a JSON object").help("mend it, or download it again");
}

std::optional<Json> Settings::find(std::string_view key) {
  asked_.emplace(key);
  std::optional<Json> found;
  // As in Python, the last of two equal keys counts.
  for (const pt2::JsonObject& object : {defaults_, given_})
    for (const simdjson::dom::key_value_pair field : object)
      if (field.key == key) found = field.value;
  return found && !found->is_null() ? found : std::nullopt;
}

std::vector<Json> Settings::list(std::string_view key) {
  const std::optional<Json> value = find(key);
  if (!value) return {};
  if (!value->is_array()) return {*value};
  std::vector<Json> items;
  for (const Json item : pt2::JsonArray(*value)) items.push_back(item);
  return items;
}

template <class T>
T Settings::as(std::string_view key, std::optional<Json> value, std::string_view kind) const {
  require(value.has_value(), "{} is missing", path(key));
  T result{};
  if (value->get(result) != simdjson::SUCCESS)
    throw Error("{} has {:.60}, which is not {}", path(key), simdjson::minify(*value), kind);
  return result;
}

int64_t Settings::count(std::string_view key, std::optional<int64_t> fallback, int64_t least) {
  if (fallback && !has(key)) return *fallback;
  const auto value = as<int64_t>(key, find(key), "a whole number");
  require(value >= least && value <= INT32_MAX, "{} cannot be {}", path(key), value);
  return value;
}

double Settings::number(std::string_view key, std::optional<double> fallback) {
  if (fallback && !has(key)) return *fallback;
  const auto value = as<double>(key, find(key), "a number");
  require(value > 1e-30 && value < 1e30, "{} cannot be {}", path(key), value);
  return value;
}

std::string Settings::text(std::string_view key, std::optional<std::string> fallback) {
  return fallback && !has(key) ? *fallback : std::string(as<std::string_view>(key, find(key), "text"));
}

bool Settings::flag(std::string_view key) { return has(key) && as<bool>(key, find(key), "true or false"); }

Ints Settings::tokens(std::string_view key) {
  Ints all;
  for (const Json item : list(key)) all.push_back(as<int64_t>(key, item, "a token's number"));
  return all;
}

std::vector<double> Settings::numbers(std::string_view key) {
  std::vector<double> all;
  for (const Json item : list(key)) {
    all.push_back(as<double>(key, item, "a number"));
    require(all.back() > 1e-30 && all.back() < 1e30, "{} cannot have {}", path(key), all.back());
  }
  return all;
}

std::vector<std::string> Settings::texts(std::string_view key) {
  std::vector<std::string> all;
  for (const Json item : list(key)) all.emplace_back(as<std::string_view>(key, item, "text"));
  return all;
}

Settings Settings::part(std::string_view key) {
  Settings inner("{}");
  inner.prefix_ = path(key) + '.';
  inner.unknown_ = unknown_;
  inner.parsers_.insert(inner.parsers_.end(), parsers_.begin(), parsers_.end());
  if (has(key)) inner.given_ = as<pt2::JsonObject>(key, find(key), "an object");
  return inner;
}

std::vector<std::pair<std::string, std::string>> Settings::unread() const {
  std::vector<std::pair<std::string, std::string>> fields;
  for (const simdjson::dom::key_value_pair field : given_)
    if (!field.value.is_null() && !asked_.contains(field.key))
      fields.emplace_back(field.key, simdjson::minify(field.value));
  return fields;
}

void Settings::note_unknown(std::string_view key, std::string_view value) const {
  unknown_->push_back(fmt::format("{:.120} is {:.80}", path(key), value));
}

}  // namespace ptec::checkpoint
