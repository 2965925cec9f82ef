#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace ptec {

// A refusal: something about the user's model, files or options. Throw it as
//   throw Error("cannot read {}", path).note("...").help("...");
class Error : public std::exception {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<const Args&...> format, const Args&... args)
      : message(fmt::vformat(format, fmt::make_format_args(args...))) {}

  // Adds a fact.
  template <class... Args>
  Error note(fmt::format_string<const Args&...> format, const Args&... args) && {
    notes.push_back(fmt::vformat(format, fmt::make_format_args(args...)));
    return std::move(*this);
  }
  // Says what to do next.
  template <class... Args>
  Error help(fmt::format_string<const Args&...> format, const Args&... args) && {
    remedy = fmt::vformat(format, fmt::make_format_args(args...));
    return std::move(*this);
  }
  // The same error, with "`context`: " before its message.
  Error within(std::string_view context) const;

  const char* what() const noexcept override { return message.c_str(); }
  // Message, notes and remedy as lines that are safe to print on a terminal.
  std::string describe() const;

  std::string message, remedy;
  std::vector<std::string> notes;
};

// What `action` returns. An Error from it gains the context, such as a file's name.
template <class Action>
auto within(std::string_view context, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw error.within(context);
  }
}

// A broken invariant: our fault, never the user's.
class Bug : public std::logic_error {
 public:
  template <class... Args>
  explicit Bug(fmt::format_string<const Args&...> format, const Args&... args)
      : std::logic_error(fmt::vformat(format, fmt::make_format_args(args...))) {}
};

// Throws an Error unless `condition` holds.
template <class... Args>
void require(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) [[unlikely]]
    throw Error(format, args...);
}

// Throws a Bug that names `invariant` unless `condition` holds.
inline void ensure(bool condition, const char* invariant) {
  if (!condition) [[unlikely]]
    throw Bug("{}", invariant);
}

}  // namespace ptec
