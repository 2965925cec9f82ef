#include "cli/command.h"

#include <algorithm>
#include <cmath>

#include "base/parse.h"
#include "base/text.h"

namespace ptec::cli {
namespace {

std::vector<const Command*>& registry() {
  static std::vector<const Command*> commands;
  return commands;
}

int64_t integer_in(const std::string& text, int64_t least, int64_t most) {
  int64_t number = 0;
  if (parse_number(text, number) && number >= least && number <= most) return number;
  throw UsageError{most == INT64_MAX ? fmt::format("takes a whole number from {} up, not {}", least, text)
                                     : fmt::format("takes a whole number from {} to {}, not {}", least, most, text)};
}

double finite_number(const std::string& text) {
  double number = 0;
  if (parse_number(text, number) && std::isfinite(number)) return number;
  throw UsageError{"takes a number, not " + text};
}

}  // namespace

Flag& Call::add(std::string names, std::string value, std::string about, Flag::Take take) {
  return flags.emplace_back(Flag{std::move(names), std::move(value), std::move(about), group, std::move(take)});
}

Flag& Call::add(std::string names, std::string value, std::string about, std::string& target) {
  return add(std::move(names), std::move(value), std::move(about), [&](const std::string& text) { target = text; });
}

Flag& Call::add(std::string names, std::string value, std::string about, std::vector<std::string>& target) {
  Flag& flag = add(std::move(names), std::move(value), std::move(about),
                   [&](const std::string& text) { target.push_back(text); });
  return flag.takes(flag.is_positional() ? Flag::many : Flag::repeated);
}

Flag& Call::add(std::string names, std::string about, bool& target) {
  return add(std::move(names), "", std::move(about), [&target, set = !target](const std::string&) { target = set; })
      .takes(Flag::repeated);
}

Flag& Call::flag(std::string_view names) { return *std::ranges::find(flags, names, &Flag::names); }

Flag::Take integer(int& target, int least, int most) {
  return [=, &target](const std::string& text) { target = static_cast<int>(integer_in(text, least, most)); };
}

Flag::Take integer(int64_t& target, int64_t least, int64_t most) {
  return [=, &target](const std::string& text) { target = integer_in(text, least, most); };
}

Flag::Take some_count(std::optional<int64_t>& target) {
  return [&](const std::string& text) { target = integer_in(text, 0, INT64_MAX); };
}

Flag::Take real(double& target, double least) {
  return [=, &target](const std::string& text) {
    target = finite_number(text);
    if (target < least) throw UsageError{fmt::format("takes a number from {} up, not {}", least, text)};
  };
}

Flag::Take real(std::optional<double>& target) {
  return [&](const std::string& text) { target = finite_number(text); };
}

Command::Command(int place, std::string name, std::string about, Status (*run)(Call&), std::vector<Example> examples)
    : place(place), name(std::move(name)), about(std::move(about)), run(run), examples(std::move(examples)) {
  const auto is_later = [&](const Command* other) {
    return other->place != place ? other->place > place : other->name > this->name;
  };
  registry().insert(std::find_if(registry().begin(), registry().end(), is_later), this);
}

const std::vector<const Command*>& Command::all() { return registry(); }

}  // namespace ptec::cli
