// A command is one file in commands/. Its function declares flags on its own variables, parses, and does the work:
//
//   Status greet(Call& call) {
//     std::string name;
//     call.add("name", "NAME", "Whom to greet", name).required();
//     call.parse();
//     call.console.show(greeting(name));
//     return done;
//   }
//   const Command greet_entry{9, "greet", "Say hello", greet, {{"world", "Greet everyone"}}};
//
// The files are compiled as one, so their own names must differ.
#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "cli/console.h"

namespace ptec::cli {

enum Status : uint8_t { done, refused, wrong_usage, bug };

// A mistake on the command line.
struct UsageError {
  std::string message;
  std::string remedy;  // If it is empty, the user is sent to --help.
};
// Thrown by Call::parse() in place of running the command.
struct HelpWanted {};

// An option such as "-o,--output", or a positional argument if its name has no dash.
struct Flag {
  using Take = std::function<void(const std::string&)>;
  // How many values: one, one each time that it is given, or all that follow it.
  enum Count : uint8_t { once, repeated, many };

  std::string names;
  std::string value;  // What the help calls it. A switch has none.
  std::string about, group;
  Take take;
  Count count = once;
  std::vector<std::string> choices;
  char separator = 0;        // Between several values in one word.
  std::string_view keyword;  // Of its row in the table of options, if it has one.
  bool is_required = false, given = false;

  Flag& required() {
    is_required = true;
    return *this;
  }
  Flag& takes(Count how_many) {
    count = how_many;
    return *this;
  }
  Flag& one_of(std::vector<std::string> list) {
    choices = std::move(list);
    return *this;
  }
  bool is_positional() const { return !names.starts_with('-'); }
  // The long one, or a positional's value.
  std::string name() const { return is_positional() ? value : names.substr(names.find("--")); }
};

// One use of a command.
class Call {
 public:
  explicit Call(std::vector<std::string> words) : words_(std::move(words)) {}

  Flag& add(std::string names, std::string value, std::string about, Flag::Take take);
  Flag& add(std::string names, std::string value, std::string about, std::string& target);
  // A positional takes many, and an option is repeated.
  Flag& add(std::string names, std::string value, std::string about, std::vector<std::string>& target);
  // A switch, which gives `target` the opposite of its present value.
  Flag& add(std::string names, std::string about, bool& target);
  // Adds --json, --quiet and --help, and sets every flag's variable.
  void parse();
  // The flag with these names, which has been added.
  Flag& flag(std::string_view names);

  Console console;
  std::string group = "Options";  // The heading for the flags that are added next.
  std::deque<Flag> flags;

 private:
  std::vector<std::string> words_;
};

// Takers for numbers in a closed range.
Flag::Take integer(int& target, int least, int most);
Flag::Take integer(int64_t& target, int64_t least, int64_t most = INT64_MAX);
Flag::Take some_count(std::optional<int64_t>& target);
Flag::Take real(double& target, double least);
Flag::Take real(std::optional<double>& target);

// Making one adds it to all().
struct Command {
  struct Example {
    std::string arguments, about;
  };
  Command(int place, std::string name, std::string about, Status (*run)(Call&), std::vector<Example> examples);
  // In order of `place`, and then of name.
  static const std::vector<const Command*>& all();

  int place;
  std::string name, about;
  Status (*run)(Call&);
  std::vector<Example> examples;
};

}  // namespace ptec::cli
