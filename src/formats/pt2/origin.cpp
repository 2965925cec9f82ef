#include "formats/pt2/origin.h"

#include <algorithm>

namespace ptec::pt2 {
namespace {

constexpr size_t npos = std::string_view::npos;

// Up to torch 2.7 a path may be Python source, such as getattr(L['self'].layers, '0')._modules['conv'].
std::string dotted_path(std::string_view source) {
  while (source.starts_with("getattr(")) source.remove_prefix(8);
  if (source.starts_with("L[")) source.remove_prefix(std::min(source.find(']'), source.size()));
  std::string path;
  while (!source.empty()) {
    const std::string_view step = source.substr(0, source.find_first_of(".[]'(), "));
    source.remove_prefix(std::min(step.size() + 1, source.size()));
    if (!step.empty() && step != "_modules") path.append(path.empty() ? "" : ".").append(step);
  }
  return path;
}

// A folder that is merely called torch may be the user's, so more of the path has to match.
bool is_inside_torch(std::string_view path) {
  if (path.starts_with("<eval_with_key>")) return true;
  for (size_t at = path.find("torch"); at != npos; at = path.find("torch", at + 1)) {
    const auto is_slash = [&](size_t index) {
      return index < path.size() && (path[index] == '/' || path[index] == '\\');
    };
    if ((at > 0 && !is_slash(at - 1)) || !is_slash(at + 5)) continue;
    if (at > 0 && path.substr(0, at - 1).ends_with("-packages")) return true;
    const std::string_view below = path.substr(at + 6), name = below.substr(0, below.find_first_of("/\\"));
    if (name.starts_with('_')) return true;
    for (const std::string_view known : {"nn", "fx", "ao", "export", "autograd", "functional.py", "overrides.py"})
      if (name == known) return true;
  }
  return false;
}

}  // namespace

std::string innermost_module(std::string_view module_stack) {
  const std::string_view item = module_stack.substr(module_stack.rfind(';') + 1);  // key,path,class
  const size_t first = item.find(','), last = item.rfind(',');
  if (first == last) return {};
  const std::string_view path = item.substr(first + 1, last - first - 1);
  if (path.starts_with("_empty_nn_module_stack")) return {};
  return path.find('[') == npos ? std::string(path) : dotted_path(path);
}

std::string innermost_source(std::string_view stack_trace) {
  constexpr std::string_view before = "File \"", between = "\", line ";
  while (!stack_trace.empty()) {
    const size_t start = stack_trace.rfind('\n') + 1;
    std::string_view line = stack_trace.substr(start);
    stack_trace = stack_trace.substr(0, start == 0 ? 0 : start - 1);
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    if (!line.starts_with(before)) continue;
    line.remove_prefix(before.size());
    const size_t end = line.find(between);
    if (end == npos || is_inside_torch(line.substr(0, end))) continue;
    const std::string_view path = line.substr(0, end), number = line.substr(end + between.size());
    return std::string(path.substr(path.find_last_of("/\\") + 1))
        .append(":")
        .append(number.substr(0, number.find(',')));
  }
  return {};
}

}  // namespace ptec::pt2
