#include "api/report.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "ir/origin.h"

namespace ptec {
namespace {

// Layers with the same op and reason share a line.
std::string fallback_lines(const std::vector<MethodReport::Fallback>& fallbacks) {
  std::vector<std::pair<const MethodReport::Fallback*, int>> kinds;
  std::map<std::string, size_t> index;
  for (const MethodReport::Fallback& fallback : fallbacks) {
    const auto [at, fresh] = index.emplace(fallback.layer.op + fallback.reason, kinds.size());
    if (fresh) kinds.emplace_back(&fallback, 0);
    ++kinds[at->second].second;
  }
  std::string text;
  for (const auto& [first, count] : kinds) {
    const Origin origin{first->layer.module, first->layer.op, first->layer.source};
    text += "    " +
            printable(fmt::format("{}{}: {}", origin, count > 1 ? fmt::format(" and {} more", count - 1) : "",
                                  first->reason)) +
            '\n';
  }
  return text;
}

std::string json_fields(const Layer& layer) {
  return fmt::format(R"("module": {}, "op": {}, "source": {})", json_string(layer.module), json_string(layer.op),
                     json_string(layer.source));
}

}  // namespace

std::string Report::summary() const {
  std::string text;
  for (const MethodReport& method : methods) {
    text += printable(method.name) + '\n';
    if (backend != "portable")
      text += fmt::format("  {:9} {} in {}\n", backend, counted(method.delegated_ops, "op"),
                          counted(method.delegate_calls, "call"));
    if (backend == "portable" || method.kernel_ops > 0)
      text += fmt::format("  portable  {}\n", counted(method.kernel_ops, "op"));
    text += fallback_lines(method.fallbacks);
    text += fmt::format("  memory    {} planned", human_bytes(method.arena_bytes));
    text += method.workspace_bytes ? fmt::format(", and about {} inside {}, besides weights\n",
                                                 human_bytes(method.workspace_bytes), backend)
                                   : ", besides weights\n";
  }
  text += fmt::format("wrote {} ({})", printable(output), human_bytes(file_bytes));
  if (!weights.empty()) text += fmt::format(" and {} ({})", printable(weights), human_bytes(weights_bytes));
  return text +
         fmt::format(" in {:.0f} ms, for ExecuTorch {} or later\n", std::max(seconds * 1000, 1.0), oldest_runtime);
}

std::string Report::json() const {
  const auto method_json = [](const MethodReport& m) {
    const auto fallback_json = [](const MethodReport::Fallback& f) {
      return fmt::format(R"({{{}, "reason": {}}})", json_fields(f.layer), json_string(f.reason));
    };
    return fmt::format(
        R"({{"name": {}, "delegated_ops": {}, "delegate_calls": {}, "kernel_ops": {}, "arena_bytes": {}, "workspace_bytes": {}, "fallbacks": {}}})",
        json_string(m.name), m.delegated_ops, m.delegate_calls, m.kernel_ops, m.arena_bytes, m.workspace_bytes,
        json_list(m.fallbacks, fallback_json));
  };
  return fmt::format(
      R"({{"version": 1, "output": {}, "backend": {}, "oldest_runtime": {}, "file_bytes": {}, "weights_bytes": {}, )"
      R"("seconds": {}, "methods": {}, "kernels": {}, "debug_handles": {}}})"
      "\n",
      json_string(output), json_string(backend), json_string(oldest_runtime), file_bytes, weights_bytes, seconds,
      json_list(methods, method_json), json_list(kernels, json_string),
      json_list(debug_handles, [](const Layer& layer) { return "{" + json_fields(layer) + "}"; }));
}

}  // namespace ptec
