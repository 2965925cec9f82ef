#include "ir/origin.h"

#include <algorithm>
#include <map>

#include "base/text.h"

namespace ptec {

std::string to_string(const Origin& origin) {
  std::string text = origin.op.empty() ? "an op" : origin.op;
  if (!origin.module.empty()) text += " in " + origin.module;
  return origin.source.empty() ? text : fmt::format("{} ({})", text, origin.source);
}

Error summarize(const std::vector<std::pair<Origin, Error>>& refusals, std::string_view verdict) {
  std::vector<std::pair<const std::pair<Origin, Error>*, int>> kinds;
  std::map<std::string, size_t> index;
  for (const auto& refusal : refusals) {
    const auto [at, fresh] = index.emplace(refusal.first.op + refusal.second.message, kinds.size());
    if (fresh) kinds.emplace_back(&refusal, 0);
    ++kinds[at->second].second;
  }
  Error all("it has {} that {}", counted(std::ssize(refusals), "op"), verdict);
  std::vector<std::string> remedies;
  for (const auto& [refusal, count] : kinds) {
    const auto& [origin, error] = *refusal;
    all.notes.push_back(
        fmt::format("{}{}: {}", origin, count > 1 ? fmt::format(" and {} more", count - 1) : "", error.message));
    const std::string remedy = error.remedy.empty() ? "rewrite the layer with other ops" : error.remedy;
    if (std::ranges::find(remedies, remedy) == remedies.end()) remedies.push_back(remedy);
  }
  all.remedy = join(remedies, "; ");
  return all;
}

}  // namespace ptec
