#include "cli/help.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/text.h"

namespace ptec::cli {
namespace {

constexpr size_t line_width = 100;

// A term, with its description wrapped in a column that starts at `indent`.
std::string entry(const std::string& term, const std::string& about, size_t indent) {
  std::string text, line = "  " + term;
  if (line.size() + 2 > indent) text = std::exchange(line, "") + '\n';
  line.resize(indent - 1, ' ');
  for (const std::string_view word : split(about, ' ')) {
    if (line.size() + 1 + word.size() > line_width) text += std::exchange(line, std::string(indent - 1, ' ')) + '\n';
    (line += ' ') += word;
  }
  return text + line + '\n';
}

std::string entry(const Flag& flag) {
  const std::string value = flag.value + (flag.count == Flag::many ? " ..." : "");
  const std::string names = join(split(flag.names, ','));
  const std::string term = flag.is_positional() ? value : value.empty() ? names : names + ' ' + value;
  return entry(term, flag.choices.empty() ? flag.about : fmt::format("{}. One of {}", flag.about, join(flag.choices)),
               32);
}

std::string example(const Command& command, const Command::Example& use) {
  return fmt::format("  # {}\n  ptec {}{}{}\n", use.about, command.name, use.arguments.empty() ? "" : " ",
                     use.arguments);
}

// Without case, leading dashes, or the difference between - and _.
std::string plain(const std::string& word) {
  std::string text = word.substr(std::min(word.find_first_not_of('-'), word.size()));
  for (char& c : text) c = c == '_' ? '-' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

// How many insertions, deletions, changes and swaps of neighbours turn one into the other.
size_t edits(const std::string& a, const std::string& b) {
  std::vector cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i)
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& best = cost[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      best = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) best = std::min(best, cost[i - 2][j - 2] + 1);
    }
  return cost.back().back();
}

}  // namespace

std::string overview() {
  std::string commands, examples;
  for (const Command* command : Command::all()) commands += entry(command->name, command->about, 15);
  const Command& first = *Command::all()[0];
  for (size_t k = 0; k < std::min<size_t>(first.examples.size(), 2); ++k) examples += example(first, first.examples[k]);
  return fmt::format(
      "Compiles PyTorch exports to ExecuTorch programs.\n\nUsage:\n  ptec COMMAND [ARGUMENTS]\n  ptec COMMAND --help\n"
      "  ptec --version\n\nCommands:\n{}\nExamples:\n{}",
      commands, examples);
}

std::string help_for(const Command& command, const std::deque<Flag>& flags) {
  std::string usage = command.name, arguments;
  std::vector<std::string> groups;
  for (const Flag& flag : flags) {
    if (flag.is_positional()) {
      const std::string value = flag.value + (flag.count == Flag::many ? " ..." : "");
      usage += flag.is_required ? ' ' + value : " [" + value + ']';
      arguments += entry(flag);
    } else if (std::find(groups.begin(), groups.end(), flag.group) == groups.end()) {
      groups.push_back(flag.group);
    }
  }
  std::string text = fmt::format("{}.\n\nUsage:\n  ptec {} [OPTIONS]\n", command.about, usage);
  if (!arguments.empty()) text += "\nArguments:\n" + arguments;
  for (const std::string& group : groups) {
    text += '\n' + group + ":\n";
    for (const Flag& flag : flags)
      if (flag.group == group && !flag.is_positional()) text += entry(flag);
  }
  text += "\nExamples:\n";
  for (const Command::Example& use : command.examples) text += example(command, use);
  return text;
}

std::string suggestion(const std::string& typed, const std::vector<std::string>& known) {
  const std::string word = plain(typed);
  std::string nearest;
  size_t least = SIZE_MAX;
  for (const std::string& candidate : known) {
    const std::string other = plain(candidate);
    const size_t distance = edits(word, other);
    const bool one_begins_other =
        std::min(word.size(), other.size()) >= 3 && (other.starts_with(word) || word.starts_with(other));
    if (distance < least && (one_begins_other || distance <= (word.size() + 1) / 3))
      nearest = candidate, least = distance;
  }
  return nearest.empty() ? "" : fmt::format("did you mean {}?", nearest);
}

void require_one_of(const std::vector<std::string>& choices, const std::string& value) {
  if (std::find(choices.begin(), choices.end(), value) != choices.end()) return;
  const std::string guess = suggestion(value, choices);
  throw UsageError{"does not take " + value,
                   fmt::format("{} one of {}", guess.empty() ? "choose" : guess + " It takes", join(choices))};
}

}  // namespace ptec::cli
