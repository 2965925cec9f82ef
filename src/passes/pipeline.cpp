#include "passes/pipeline.h"

#include <algorithm>
#include <utility>

#include "base/stopwatch.h"
#include "ir/text.h"
#include "passes/passes.h"

namespace ptec::inline passes {
namespace {

bool is_among(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::count(names, name) > 0;
}

void require_among(const std::vector<std::string>& known, const std::vector<std::string>& given,
                   std::string_view verb) {
  for (const std::string& name : given)
    if (!is_among(known, name))
      throw Error("there is no pass called {} to {}", name, verb).help("choose from {}", join(known));
}

}  // namespace

Pipeline::Pipeline(DebugOptions options) : options_(std::move(options)) {
  for (const Pass* pass : {&simplify, &inline_body_constants, &share_subexpressions, &make_linear, &recompose_norms,
                           &recompose_attention, &fold_affine, &choose_layouts, &fold_broadcasts})
    add(Stage::simplify, *pass);
}

void Pipeline::add(Stage stage, Pass pass, int step) { passes_[{stage, step}].push_back(std::move(pass)); }

void Pipeline::check() const {
  std::vector<std::string> known;
  for (const auto& [place, passes] : passes_)
    for (const std::string& name : names(place.first, place.second))
      if (!is_among(known, name)) known.push_back(name);
  for (const auto& [place, passes] : passes_)
    for (const Pass& pass : passes) {
      for (const Pass::Order& earlier : pass.after)
        if (stages_of(earlier.pass, pass).front() > place.first)
          throw Bug("the pass {} cannot run after {}, which is of a later stage", pass.name, earlier.pass);
      for (const Pass::Order& later : pass.before)
        if (stages_of(later.pass, pass).back() < place.first)
          throw Bug("the pass {} cannot run before {}, which is of an earlier stage", pass.name, later.pass);
    }
  require_among(names(Stage::simplify), options_.skip, "skip");
  known.emplace_back("all");
  require_among(known, options_.dump, "dump after");
}

std::vector<Stage> Pipeline::stages_of(std::string_view name, const Pass& named_by) const {
  std::vector<Stage> stages;
  for (const auto& [place, passes] : passes_)
    if (std::ranges::count(passes, name, &Pass::name) > 0) stages.push_back(place.first);
  if (stages.empty()) throw Bug("the pass {} names {}, and there is no such pass", named_by.name, name);
  return stages;
}

// Ties keep the order in which the passes were added.
std::vector<Pass> Pipeline::scheduled(Stage stage, int step) const {
  const auto found = passes_.find({stage, step});
  if (found == passes_.end()) return {};
  const std::vector<Pass>& passes = found->second;
  std::vector<Pass> sorted;
  std::vector<std::string> path;
  const std::function<void(const Pass&)> place = [&](const Pass& pass) {
    if (std::ranges::count(sorted, pass.name, &Pass::name) > 0) return;
    if (is_among(path, pass.name))
      throw Bug("passes wait for each other: {} after {}", join(path, " after "), pass.name);
    path.emplace_back(pass.name);
    for (const Pass::Order& after : pass.after)
      if (const auto earlier = std::ranges::find(passes, after.pass, &Pass::name); earlier != passes.end())
        place(*earlier);
    for (const Pass& other : passes)
      if (std::ranges::count(other.before, pass.name, &Pass::Order::pass) > 0) place(other);
    path.pop_back();
    sorted.push_back(pass);
  };
  std::ranges::for_each(passes, place);
  return sorted;
}

std::vector<std::string> Pipeline::names(Stage stage, int step) const {
  std::vector<std::string> all;
  for (const Pass& pass : scheduled(stage, step)) all.emplace_back(pass.name);
  return all;
}

bool Pipeline::run_pass(const Pass& pass, Graph& graph) const {
  if (is_among(options_.skip, pass.name)) return false;
  const Stopwatch watch;
  bool changed = false;
  try {
    for_each_graph(graph, [&](Graph& each) { changed |= pass.run(each); });
    if (options_.verify_each) verify(graph);
  } catch (const Bug& bug) {
    throw Bug("in the pass {}: {}", pass.name, bug.what());
  }
  if (options_.time)
    options_.log(fmt::format("{:8.2f} ms  {}{}\n", watch.seconds() * 1000, pass.name, changed ? "" : " (no change)"));
  if (is_among(options_.dump, pass.name) || is_among(options_.dump, "all"))
    options_.log(fmt::format("// after {}\n{}", pass.name, print(graph, true)));
  return changed;
}

void Pipeline::run(Stage stage, Graph& graph, int step) const {
  // Simplifying also checks the graph that it was given.
  bool unverified = stage == Stage::simplify, unsimplified = false;
  const auto settle = [&] {
    if (!std::exchange(unsimplified, false)) return;
    run(Stage::simplify, graph);
    unverified = false;
  };
  for (const Pass& pass : scheduled(stage, step)) {
    if (!pass.takes_unsimplified) settle();
    const bool changed = run_pass(pass, graph);
    unverified |= changed;
    unsimplified |= changed && pass.leaves_unsimplified;
  }
  settle();
  if (unverified) verify(graph);
}

void optimize(Graph& graph) { Pipeline().run(Stage::simplify, graph); }

}  // namespace ptec::inline passes
