// For the checkpoint reader's own files, and the families'.
#pragma once

#include <set>

#include "formats/pt2/json.h"

namespace ptec::checkpoint {

// A JSON object that records which of its keys were asked for. Null counts as no value.
class Settings {
 public:
  // `defaults` is an object too, for the keys that are absent.
  explicit Settings(std::string_view json, std::string_view defaults = "{}");
  void set_defaults(std::string_view json);

  bool has(std::string_view key) { return find(key).has_value(); }
  // Counts the key as read.
  void ignore(std::string_view key) { asked_.emplace(key); }
  void ignore_each(std::initializer_list<std::string_view> keys) {
    for (const std::string_view key : keys) ignore(key);
  }
  bool is_text(std::string_view key) { return has(key) && find(key)->is_string(); }
  // Each refuses a value of another kind, or none if there is no fallback. Numbers are positive.
  int64_t count(std::string_view key, std::optional<int64_t> fallback = {}, int64_t least = 1);
  double number(std::string_view key, std::optional<double> fallback = {});
  std::string text(std::string_view key, std::optional<std::string> fallback = {});
  // These take no value to be false or empty, and a single value to be a list of one.
  bool flag(std::string_view key);
  Ints tokens(std::string_view key);
  std::vector<double> numbers(std::string_view key);
  std::vector<std::string> texts(std::string_view key);
  Settings part(std::string_view key);

  // The keys that have a value and were not asked for, with that value as JSON.
  std::vector<std::pair<std::string, std::string>> unread() const;
  // One list serves an object and all its parts.
  void note_unknown(std::string_view key, std::string_view value) const;
  const std::vector<std::string>& unknown() const { return *unknown_; }
  // With the keys of the objects around it, such as rope_scaling.factor.
  std::string path(std::string_view key) const { return prefix_ + std::string(key); }

 private:
  std::optional<pt2::Json> find(std::string_view key);
  std::vector<pt2::Json> list(std::string_view key);
  pt2::JsonObject parse(std::string_view json);
  template <class T>
  T as(std::string_view key, std::optional<pt2::Json> value, std::string_view kind) const;

  std::vector<std::shared_ptr<simdjson::dom::parser>> parsers_;  // They own the objects.
  pt2::JsonObject given_, defaults_;
  std::string prefix_;
  std::set<std::string, std::less<>> asked_;
  std::shared_ptr<std::vector<std::string>> unknown_ = std::make_shared<std::vector<std::string>>();
};

}  // namespace ptec::checkpoint
