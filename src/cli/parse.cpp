// The one file that includes CLI11, which is slow to compile. It sorts the words; the messages are our own.
#include <CLI/CLI.hpp>
#include <span>

#include "base/text.h"
#include "cli/command.h"
#include "cli/help.h"

namespace ptec::cli {
namespace {

CLI::Option* declare(CLI::App& app, const Flag& flag) {
  if (flag.value.empty()) return app.add_flag(flag.names);
  CLI::Option* option = app.add_option(flag.names)->required(flag.is_required)->take_all();
  if (flag.count == Flag::many) option->expected(1, -1);
  return option->allow_extra_args(flag.count == Flag::many);
}

void refuse_unknown(const std::vector<std::string>& words, const std::deque<Flag>& flags) {
  std::vector<std::string> names;
  for (const Flag& flag : flags)
    if (!flag.is_positional()) names.push_back(flag.name());
  for (const std::string& word : words)
    if (const std::string name = word.substr(0, word.find('=')); word.starts_with('-') && word != "--")
      throw UsageError{"there is no flag " + name, suggestion(name, names)};
  for (const std::string& word : words)
    if (word != "--") throw UsageError{"there is one argument too many: " + word};
}

void take(const Flag& flag, const std::string& value) {
  try {
    if (!flag.choices.empty()) require_one_of(flag.choices, value);
    flag.take(value);
  } catch (const UsageError& error) {
    throw UsageError{flag.name() + ' ' + error.message, error.remedy};
  }
}

}  // namespace

void Call::parse() {
  bool help = false;
  group = "Output";
  add("--json", "Print the result, or the error, as JSON", console.json);
  add("-q,--quiet", "Print only warnings and errors", console.quiet);
  add("-h,--help", "Print this", help);
  // These two count even if the other words make no sense.
  for (const std::string& word : std::span(words_.begin(), std::find(words_.begin(), words_.end(), "--"))) {
    if (word == "-h" || word == "--help") throw HelpWanted();
    console.json |= word == "--json";
    // CLI11 would read this as -q, and then -uantize.
    for (const Flag& flag : flags)
      if ('-' + word == flag.name()) throw UsageError{"there is no flag " + word, suggestion(word, {flag.name()})};
  }

  CLI::App app;
  app.allow_windows_style_options(false);  // There too, /models/a.pt2 is a path.
  app.set_help_flag();
  app.allow_extras();
  std::vector<const CLI::Option*> options;
  for (const Flag& flag : flags) options.push_back(declare(app, flag));
  std::string failure;
  try {
    app.parse(std::vector(words_.rbegin(), words_.rend()));
  } catch (const CLI::ParseError& error) {
    failure = error.what();
  }
  refuse_unknown(app.remaining(), flags);
  for (size_t k = 0; k < flags.size(); ++k) {
    Flag& flag = flags[k];
    const std::vector<std::string>& values = options[k]->results();
    flag.given = !values.empty();
    if (failure.starts_with(flag.name() + ':')) throw UsageError{flag.name() + " needs a value: " + flag.value};
    for (const std::string& word : words_)
      if (flag.value.empty() && word.starts_with(flag.name() + '=')) throw UsageError{flag.name() + " takes no value"};
    if (flag.count == Flag::once && values.size() > 1) throw UsageError{flag.name() + " is given more than once"};
    for (const std::string& value : values)
      for (const std::string_view part : split(value, flag.separator)) take(flag, std::string(part));
  }
  if (help) throw HelpWanted();
  for (const Flag& flag : flags)
    if (flag.is_required && !flag.given) throw UsageError{flag.name() + " is missing"};
  if (!failure.empty()) throw UsageError{failure};
}

}  // namespace ptec::cli
