#include "api/lower.h"

#include <algorithm>

#include "backends/emit.h"
#include "backends/legalize.h"
#include "backends/partition.h"
#include "backends/portable/portable.h"
#include "backends/quantized.h"
#include "backends/xnnpack/xnnpack.h"
#include "ops/control.h"
#include "passes/memory_plan.h"
#include "passes/passes.h"

namespace ptec {
namespace {

std::vector<const Backend*> backends(Runtime runtime = Runtime::v1_6) {
  return {&xnnpack::backend(runtime), &portable::backend()};
}

// A program's memory is planned ahead, so every size in it needs a bound.
void require_bounds(const Method& method) {
  std::map<std::string, std::string> flags, places;
  const auto look = [&](Value x, const Port* input) {
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (x.size(axis).upper() != Size::unbounded) continue;
      for (const Atom* symbol : x.size(axis).symbols()) {
        if (symbol->upper != Size::unbounded) continue;
        const bool direct = input && x.size(axis).linear_symbol();
        flags.emplace(symbol->text,
                      fmt::format("--bound {}=N", direct ? fmt::format("{}:{}", input->name, axis) : symbol->text));
        places.emplace(symbol->text, input ? fmt::format("axis {} of input {}", axis, input->name)
                                           : fmt::format("the size {} in {}", symbol->text, x.producer().origin()));
      }
    }
  };
  const std::vector<const Port*> ports = tensor_ports(method.inputs);
  for (size_t k = 0; k < ports.size(); ++k) look(method.graph->inputs()[k], ports[k]);
  for_each_graph(*method.graph, [&](const Graph& graph) {
    for (const Node* node : graph.nodes())
      for (const Value x : node->outputs()) look(x, nullptr);
  });
  if (flags.empty()) return;
  const auto listed = [](const auto& map, std::string_view separator) {
    std::vector<std::string> items;
    for (const auto& item : map) items.push_back(item.second);
    return join(items, separator);
  };
  throw Error("there is no upper bound for {}, so memory cannot be planned", listed(places, ", or for "))
      .help("add {}, where N is the largest size that you will use", listed(flags, " "));
}

void check_pass_names(const DebugOptions& debug) {
  std::vector<std::string> names = pass_names();
  const auto check = [&](const std::vector<std::string>& given, const char* verb) {
    for (const std::string& name : given)
      if (std::ranges::find(names, name) == names.end())
        throw Error("there is no pass called {} to {}", name, verb).help("choose from {}", join(names));
  };
  check(debug.skip, "skip");
  names.insert(names.end(), {"split-lookups", "legalize", "fuse-quantized", "partition", "legalize-portable", "all"});
  check(debug.dump, "dump after");
}

void run_backend_passes(Graph& top, const Backend& backend, const PassOptions& options) {
  const Backend& fallback = portable::backend();
  std::vector<Pass> last{{"legalize-portable",
                          {{"partition", "what is left by then is the kernels' to run"}},
                          [&](Graph& graph) { return legalize_fully(graph, fallback); }}};
  bool split = false;
  run_passes(top, {{"split-lookups", {}, [&](Graph& graph) { return split |= split_quantized_lookups(graph); }}},
             options);
  if (&backend != &fallback) {
    run_passes(top, {{"legalize", {}, [&](Graph& graph) { return split |= legalize_for(graph, backend, fallback); }}},
               options);
    // Each op was split alone, so its permutes are not yet cancelled, nor its masks shared.
    if (split) optimize(top, options);
    last.push_back({"fuse-quantized", {}, [&](Graph& graph) { return fuse_quantized(graph, backend); }});
    last.push_back({"partition", {{"fuse-quantized", "it decides what runs in integers"}}, [&](Graph& graph) {
                      return partition(graph, backend);
                    }});
  }
  run_passes(top, last, options);
}

// What a delegate needs if it plans its intermediates as well as we would.
uint64_t workspace(const Graph& body) {
  std::vector<int> position(body.node_limit());
  const std::vector<Node*> nodes = body.nodes();
  for (int k = 0; k < nodes.size(); ++k) position[nodes[k]->id()] = k;
  std::vector<Lifetime> lifetimes;
  for (const Node* node : nodes)
    for (const Value x : node->outputs()) {
      if (x.constant() || std::ranges::any_of(x.uses(), [&](const Use& use) { return body.is_return(*use.node); }))
        continue;
      Lifetime& life =
          lifetimes.emplace_back(Lifetime{x.type().largest_bytes(), position[node->id()], position[node->id()]});
      for (const Use& use : x.uses()) life.last = std::max(life.last, position[use.node->id()]);
    }
  return plan_memory(lifetimes).size;
}

void survey(const Graph& graph, const Backend& backend, MethodReport& report) {
  for (const Node* node : graph.nodes()) {
    if (const auto* part = node->as<Partition>()) {
      ++report.delegate_calls;
      report.delegated_ops +=
          std::ranges::count_if(part->body->nodes(), [](const Node* inner) { return !inner->as<Constant>(); });
      report.workspace_bytes = std::max(report.workspace_bytes, workspace(*part->body));
    } else if (!node->as<Constant>() && !is_structural(*node) && !is_alias(*node)) {
      ++report.kernel_ops;
      if (!backend.emit) continue;
      const std::optional<Error> refusal = backend.refusal(*node);
      const Origin& origin = node->origin();
      report.fallbacks.push_back(
          {{origin.module, origin.op, origin.source},
           refusal ? refusal->message : "it is too small to pay for a call, or part of an op that was refused"});
    }
  }
}

}  // namespace

std::vector<std::string> backend_names() {
  std::vector<std::string> names;
  for (const Backend* backend : backends()) names.emplace_back(backend->name);
  return names;
}

std::vector<std::string> runtime_names() {
  return {std::string(to_string(Runtime::v1_5)), std::string(to_string(Runtime::v1_6))};
}

const Backend& find_backend(const CompileOptions& options) {
  const std::vector<std::string> runtimes = runtime_names();
  const auto runtime = options.runtime.empty() ? runtimes.end() - 1 : std::ranges::find(runtimes, options.runtime);
  if (runtime == runtimes.end())
    throw Error("ptec cannot write for ExecuTorch {}", options.runtime).help("choose one of {}", join(runtimes));
  for (const Backend* backend : backends(static_cast<Runtime>(runtime - runtimes.begin())))
    if (backend->name == options.backend) return *backend;
  throw Error("there is no backend called {}", options.backend).help("choose one of {}", join(backend_names()));
}

MethodReport lower(Method& method, const std::string& name, const CompileOptions& options, ProgramBuilder& builder) {
  const Backend& backend = find_backend(options);
  const DebugOptions& debug = options.debug;
  const PassOptions passes{debug.skip, debug.dump, debug.verify_each, debug.time, debug.log};
  check_pass_names(debug);
  expose_input_layouts(method);
  optimize(*method.graph, passes);
  require_bounds(method);
  run_backend_passes(*method.graph, backend, passes);

  MethodReport report{name};
  for_each_graph(*method.graph, [&](const Graph& graph) { survey(graph, backend, report); });
  if (options.require_full && !report.fallbacks.empty()) {
    std::vector<std::pair<Origin, Error>> left;
    for (const auto& [layer, reason] : report.fallbacks)
      left.emplace_back(Origin{layer.module, layer.op, layer.source},
                        Error("{}", reason).help("drop --require-full to let the runtime's own kernels run them"));
    throw summarize(left, fmt::format("{} does not take", backend.name));
  }
  builder.expanded_bytes = 0;
  emit(method, name, {portable::plan, backends()}, builder);
  report.expanded_bytes = builder.expanded_bytes;
  report.arena_bytes = builder.program.methods.back().arena_size;
  return report;
}

}  // namespace ptec
