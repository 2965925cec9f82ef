#include "ir/guards.h"

#include <algorithm>

namespace ptec {
namespace {

// How far from the wanted size the search goes, and how often it visits each symbol.
constexpr int64_t search_distance = 1024;
constexpr int search_rounds = 3;

bool holds(const SizeGuard& guard, const Bindings& sizes) {
  try {
    return guard.margin.evaluate(sizes) >= 0;
  } catch (const Error&) {
    return false;  // It divides by zero, or overflows.
  }
}

int64_t count_broken(const Method& method, const Bindings& sizes) {
  return std::ranges::count_if(method.guards, [&](const SizeGuard& guard) { return !holds(guard, sizes); });
}

}  // namespace

void check_guards(const Method& method, const Bindings& sizes) {
  const auto broken = std::ranges::find_if(method.guards, [&](const SizeGuard& guard) { return !holds(guard, sizes); });
  if (broken == method.guards.end()) return;
  Error error("{}", broken->failure);
  const std::vector<const Port*> ports = tensor_ports(method.inputs);
  for (size_t k = 0; k < ports.size(); ++k)
    if (const Shape& shape = method.graph->inputs()[k].shape(); !is_static(shape))
      error.notes.push_back(fmt::format("input {} is [{}]", ports[k]->name, join(evaluate(shape, sizes))));
  throw std::move(error).help("pass sizes that the export allows, or export the model with an example of these sizes");
}

Bindings nearest_allowed(const Method& method, const Bindings& wanted, const SymbolRanges& ranges) {
  Bindings best = wanted;
  int64_t fewest = count_broken(method, best);
  for (int round = 0; round < search_rounds; ++round)
    for (const auto& [name, range] : ranges) {
      Bindings trial = best;
      for (int64_t distance = 0; distance <= search_distance && fewest > 0; ++distance)
        for (const int64_t size : {wanted.at(name) - distance, wanted.at(name) + distance}) {
          if (size < range.first || size > range.second) continue;
          trial[name] = size;
          const int64_t broken = count_broken(method, trial);
          if (broken < fewest) best = trial;
          fewest = std::min(fewest, broken);
        }
    }
  return best;
}

Bindings largest_allowed(const Method& method) {
  Bindings largest;
  SymbolRanges ranges;
  for (const Value input : method.graph->inputs())
    for (const Size& size : input.shape())
      for (const Atom* symbol : size.symbols()) {
        largest[symbol->text] = symbol->upper;
        ranges[symbol->text] = {symbol->lower, symbol->upper};
      }
  return nearest_allowed(method, largest, ranges);
}

}  // namespace ptec
