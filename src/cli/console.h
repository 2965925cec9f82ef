// All that ptec prints goes through here, so that no control character from a model can reach a terminal.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ptec::cli {

class Console {
 public:
  // A result with summary() and json().
  template <class Result>
  void show(const Result& result) const {
    print(json ? result.json() : result.summary());
  }
  // To stdout, at once. --quiet drops it, unless it is JSON.
  void print(std::string_view text) const;
  // The same, with the lines that end in a colon in bold.
  void print_help(std::string_view text) const;
  // To stderr, with labels such as "warning:" in colour.
  void tell(std::string_view text);
  // Draws a bar if stderr is a terminal, and takes it away when `done` reaches `total`.
  void progress(std::string_view task, size_t done, size_t total);

  // The text without `scratch_folders`, which are gone by the time that it is read.
  std::string without_scratch(std::string_view text) const;

  bool json = false, quiet = false;
  std::vector<std::string> scratch_folders;  // Each ends in a slash.

 private:
  void draw_bar(const std::string& bar);

  size_t bar_width_ = 0;
};

}  // namespace ptec::cli
