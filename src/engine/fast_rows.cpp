// Ops on rows that broadcast: RoPE, and the arithmetic on positions that makes a mask.
#include "engine/linear_int4.h"
#include "engine/view.h"
#include "ops/elementwise.h"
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

template <class T, class Fn>
FastStep combine(const Node& node, Planner& planner, Fn fn) {
  const Value y = node.output();
  const auto operand = [&](int k) { return BroadcastRuns(node.input(k), y.shape(), y.rank() - 1, planner); };
  const auto repeats = [&](int k) { return node.input(k).rank() == 0 || node.input(k).size(-1) == 1; };
  return [fn, left = operand(0), right = operand(1), one_left = repeats(0), one_right = repeats(1), out = y.id(),
          size = y.size(-1), rows = planner.share(product(y.shape(), 0, y.rank() - 1))](const Call& call) {
    const BroadcastRuns::Sized lefts = left(call), rights = right(call);
    for (int64_t row = 0, end = call(rows), width = call(size); row < end; ++row) {
      const T *a = lefts.at<T>(row), *b = rights.at<T>(row), a0 = *a, b0 = *b;
      auto* result = call.at<decltype(fn(a0, b0))>(out) + row * width;
      if (one_right)
        for (int64_t k = 0; k < width; ++k) result[k] = fn(a[k], b0);
      else if (one_left)
        for (int64_t k = 0; k < width; ++k) result[k] = fn(a0, b[k]);
      else
        for (int64_t k = 0; k < width; ++k) result[k] = fn(a[k], b[k]);
    }
  };
}

}  // namespace

FastStep fast_rows(const Node& node, Planner& planner) {
  if (node.output().rank() == 0 || node.output().rank() > max_axes) return {};
  if (node.as<Rotary>() && is_f32(node.input())) return rope_step(node, planner);
  const auto* op = node.as<Binary>();
  if (!op) return quantize_for_int4(node, planner);
  if (node.input().dtype() == DType::boolean && op->fn == Binary::bitwise_and)
    return combine<uint8_t>(node, planner, [](uint8_t a, uint8_t b) -> uint8_t { return (a != 0) & (b != 0); });
  if (node.input().dtype() != DType::i64) return {};
  switch (op->fn) {
    // Unsigned, so that they wrap around.
    case Binary::add: return combine<uint64_t>(node, planner, std::plus());
    case Binary::sub: return combine<uint64_t>(node, planner, std::minus());
    case Binary::lt: return combine<int64_t>(node, planner, std::less());
    case Binary::le: return combine<int64_t>(node, planner, std::less_equal());
    default: return {};
  }
}

}  // namespace ptec::inline engine
