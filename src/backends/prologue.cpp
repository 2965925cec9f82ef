#include "backends/prologue.h"

#include <algorithm>

#include "ir/guards.h"
#include "ops/shape.h"

namespace ptec::inline backends {
namespace {

// PyTorch traces as if a size were at least this, but does not hold a call to that.
constexpr int64_t assumed_least_size = 2;

// The runtime only checks that an input has no more elements than planned.
void check_axes(const std::string& name, int value, const Shape& shape, Assembler& out) {
  Shape given;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    given.push_back(Size::symbol(fmt::format("value {} axis {}", value, axis), 0, INT32_MAX));
  out.learn_sizes(value, given);
  const bool count_bounds_it = std::ranges::count(shape, false, &Size::is_static) == 1;
  const auto is_known = [&](const Atom* symbol) { return out.known.sources.contains(symbol->text); };
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const Size& size = shape[axis];
    if (!std::ranges::all_of(size.symbols(), is_known)) continue;
    const auto check = [&](const Size& margin, const std::string& wanted) {
      out.check_size(margin, fmt::format("axis {} of input {} must be {}", axis, name, wanted));
    };
    const Atom* symbol = size.linear_symbol();
    const auto* source = symbol ? &out.known.sources.at(symbol->text) : nullptr;
    if (!source || source->value != value || source->axis != axis) {
      check(margin_of_zero(given[axis] - size),
            size.is_static() ? to_string(size) : fmt::format("{}, to match the other axes", size));
      continue;
    }
    if (std::max(size.lower(), symbol->lower) > assumed_least_size)
      check(given[axis] - size.lower(), fmt::format("at least {}", size.lower()));
    if (!count_bounds_it) check(size.upper() - given[axis], fmt::format("at most {}", size.upper()));
    if (size.terms()[0].coefficient != 1)
      check(margin_of_zero(given[axis] - size), fmt::format("of the form {}", size));
  }
}

}  // namespace

void emit_input_checks(const Method& method, const std::vector<int>& declared, Assembler& out) {
  if (!method.checks_inputs) return;
  const Bindings allowed = largest_allowed(method);
  size_t next = 0;
  for (int k = 0; k < std::ssize(method.inputs); ++k) {
    const Port& port = method.inputs[k];
    if (port.literal) continue;
    const int value = declared[next];
    Shape shape = method.graph->inputs()[next++].shape();
    if (is_static(shape)) continue;
    if (!port.memory_order.empty()) shape = picked(shape, inverse(port.memory_order));
    check_axes(port.name, value, shape, out);
    if (const Ints sizes = evaluate(shape, allowed); sizes != std::get<pte::Tensor>(out.method.values[value]).sizes)
      out.method.notes->allowed_sizes[k] = sizes;
  }
  for (const SizeGuard& guard : method.guards) out.check_size(guard.margin, guard.failure);
}

// The runtime would store an initial value whenever it loads a method, which may be after another has changed it.
std::map<std::string, int> emit_shared_state(const StatePlan& plan, Assembler& out) {
  std::map<std::string, int> values;
  for (const StatePlan::Shared& shared : plan.shared) {
    const int state = values[shared.name] = out.shared_state(shared.initial.type(), shared.offset);
    if (!shared.flag_offset) continue;
    const Constant yes(Tensor::of(DType::boolean, {1}, Ints{1}));
    const int is_initialized = out.shared_state(yes.type(), *shared.flag_offset);
    const int to_initialize = out.jump_unless(is_initialized);
    const int to_end = out.jump_unless(out.add(false));
    out.land(to_initialize);
    out.copy(out.constant(shared.initial), state);
    out.copy(out.constant(yes), is_initialized);
    out.land(to_end);
  }
  return values;
}

}  // namespace ptec::inline backends
