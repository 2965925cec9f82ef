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
      : Error(Unformatted{format, fmt::make_format_args(args...)}) {}
  // These and the formatting are out of line, or each of the hundreds of places that throw would compile its own.
  Error(const Error&);
  Error(Error&&) noexcept;
  Error& operator=(const Error&);
  Error& operator=(Error&&) noexcept;
  ~Error() override;

  // Adds a fact.
  template <class... Args>
  Error note(fmt::format_string<const Args&...> format, const Args&... args) && {
    return with_note({format, fmt::make_format_args(args...)});
  }
  // Says what to do next.
  template <class... Args>
  Error help(fmt::format_string<const Args&...> format, const Args&... args) && {
    return with_remedy({format, fmt::make_format_args(args...)});
  }
  // The same error, with "`context`: " before its message.
  Error within(std::string_view context) const;

  const char* what() const noexcept override { return message.c_str(); }
  // Message, notes and remedy as lines that are safe to print on a terminal.
  std::string describe() const;

  std::string message, remedy;
  std::vector<std::string> notes;

 private:
  struct Unformatted {
    fmt::string_view format;
    fmt::format_args args;
  };
  explicit Error(Unformatted text);
  Error with_note(Unformatted text);
  Error with_remedy(Unformatted text);
  [[noreturn]] static void raise(Unformatted text);
  template <class... Args>
  friend void require(bool, fmt::format_string<const Args&...>, const Args&...);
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

  [[noreturn]] static void raise(const char* invariant);
};

// Throws an Error unless `condition` holds.
template <class... Args>
void require(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) [[unlikely]]
    Error::raise({format, fmt::make_format_args(args...)});
}

// Throws a Bug that names `invariant` unless `condition` holds.
inline void ensure(bool condition, const char* invariant) {
  if (!condition) [[unlikely]]
    Bug::raise(invariant);
}

}  // namespace ptec
