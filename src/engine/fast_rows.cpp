// Ops on the rows of a language model.
#include "engine/linear_int4.h"
#include "engine/view.h"
#include "ops/rotary.h"

namespace ptec::inline engine {
namespace {

FastStep rope_step(const Node& node, Planner& planner) {
  const Value y = node.output();
  const auto operand = [&](int k) { return BroadcastRuns(node.input(k), y.shape(), y.rank() - 1, planner); };
  return [x = operand(0), cosines = operand(1), sines = operand(2), out = y.id(), width = y.size(-1).value(),
          rows = planner.share(product(y.shape(), 0, y.rank() - 1))](const Call& call) {
    const BroadcastRuns::Sized a = x(call), c = cosines(call), s = sines(call);
    call.workers.parallel_ranges(call(rows), width, [&](int64_t row, int64_t end, Workspace&) {
      for (; row < end; ++row)
        call.kernels.rope(a.at(row), c.at(row), s.at(row), width / 2, call.at(out) + row * width);
    });
  };
}

}  // namespace

FastStep fast_rows(const Node& node, Planner& planner) {
  if (node.output().rank() == 0 || node.output().rank() > max_axes) return {};
  if (node.as<Rotary>() && is_f32(node.input())) return rope_step(node, planner);
  return quantize_for_int4(node, planner);
}

}  // namespace ptec::inline engine
