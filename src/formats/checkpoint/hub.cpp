#include "formats/checkpoint/hub.h"

#include <algorithm>
#include <cctype>

#include "base/environment.h"
#include "base/file.h"
#include "base/text.h"

namespace ptec::checkpoint {
namespace {

// What each variable is followed by, in the order in which huggingface_hub tries them.
constexpr std::pair<const char*, const char*> hub_caches[] = {
    {"HF_HUB_CACHE", ""}, {"HUGGINGFACE_HUB_CACHE", ""}, {"HF_HOME", "/hub"}, {"XDG_CACHE_HOME", "/huggingface/hub"}};

std::string hub_cache() {
  for (const auto& [variable, rest] : hub_caches)
    if (const std::string root = environment_variable(variable); !root.empty())
      return (root.starts_with("~/") ? home_folder() + root.substr(1) : root) + rest;
  return home_folder() + "/.cache/huggingface/hub";
}

// So it cannot lead out of the cache.
bool is_hub_word(std::string_view word) {
  return !word.empty() && word[0] != '.' &&
         std::ranges::all_of(word, [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '.' || c == '-'; });
}

}  // namespace

bool may_be_on_hub(const std::string& name) {
  const std::vector<std::string_view> parts = split(name, '/');
  return !name.empty() && parts.size() <= 2 && std::ranges::all_of(parts, is_hub_word);
}

std::string cached_snapshot(const std::string& name, const std::string& revision) {
  std::string commit = revision.empty() ? "main" : revision;
  if (!may_be_on_hub(name) || !std::ranges::all_of(split(commit, '/'), is_hub_word)) return {};
  const std::string repository = hub_cache() + "/models--" + join(split(name, '/'), "--");
  if (const std::string ref = repository + "/refs/" + commit; file_exists(ref)) commit = map_file(ref).text();
  const std::string snapshot = repository + "/snapshots/" + commit;
  return is_hub_word(commit) && file_exists(snapshot) ? snapshot : "";
}

}  // namespace ptec::checkpoint
