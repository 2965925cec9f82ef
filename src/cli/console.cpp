#include "cli/console.h"

#include <cstdio>

#include "base/environment.h"
#include "base/error.h"
#include "base/input_files.h"
#include "base/process.h"
#include "base/text.h"

namespace ptec::cli {
namespace {

constexpr std::pair<std::string_view, const char*> label_styles[] = {
    {"error:", "1;31"}, {"warning:", "1;33"}, {"  help:", "36"}, {"  note:", "36"}};

bool colour_allowed() { return environment_variable("NO_COLOR").empty() && environment_variable("TERM") != "dumb"; }

std::string styled(std::string_view text, const char* style) { return fmt::format("\x1b[{}m{}\x1b[0m", style, text); }

std::string with_coloured_label(const std::string& line) {
  for (const auto& [label, style] : label_styles)
    if (line.starts_with(label)) return styled(label, style) + line.substr(label.size());
  return line;
}

std::string with_bold_heading(const std::string& line) { return line.ends_with(':') ? styled(line, "1") : line; }

// Of the control characters in `text`, only newlines and tabs get through.
bool write(FILE* stream, std::string_view text, std::string (*decorate)(const std::string&) = nullptr) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, '\n')) {
    std::vector<std::string> cells;
    for (const std::string_view cell : split(line, '\t')) cells.push_back(printable(cell));
    lines.push_back(decorate ? decorate(join(cells, "\t")) : join(cells, "\t"));
  }
  return std::fputs(join(lines, "\n").c_str(), stream) >= 0 && std::fflush(stream) == 0;
}

}  // namespace

std::string Console::without_scratch(std::string_view text) const {
  std::string shown(text);
  for (const std::string& folder : scratch_folders)
    for (size_t at = shown.find(folder); at != std::string::npos; at = shown.find(folder, at))
      shown.erase(at, folder.size());
  return shown;
}

void Console::print(std::string_view text) const {
  require_mapped_files_unchanged();  // Or this may be nonsense.
  if (json || !quiet) require(write(stdout, without_scratch(text)), "cannot write to standard output");
}

void Console::print_help(std::string_view text) const {
  write(stdout, text, stdout_is_terminal() && colour_allowed() ? with_bold_heading : nullptr);
}

void Console::tell(std::string_view text) {
  draw_bar("");
  write(stderr, without_scratch(text), stderr_is_terminal() && colour_allowed() ? with_coloured_label : nullptr);
}

void Console::progress(std::string_view task, size_t done, size_t total) {
  constexpr size_t width = 30;
  if (quiet || !stderr_is_terminal()) return;
  if (done >= total) return draw_bar("");
  draw_bar(
      fmt::format("{} [{:{}}] {} of {}", printable(task), std::string(width * done / total, '#'), width, done, total));
}

// Spaces wipe the last one, so that any terminal will do.
void Console::draw_bar(const std::string& bar) {
  if (bar_width_ + bar.size() > 0) std::fputs(fmt::format("\r{:{}}\r", bar, bar_width_).c_str(), stderr);
  bar_width_ = bar.size();
}

}  // namespace ptec::cli
