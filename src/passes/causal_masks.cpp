#include "passes/causal_masks.h"

#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec::inline passes {
namespace {

bool is_a(Value x, Binary::Fn fn) { return x.from<Binary>() && x.from<Binary>()->fn == fn; }

bool lists_keys(Value x) {
  return x.constant() && x.dtype() == DType::i64 && x.rank() > 0 && x.type().count() == x.size(-1) &&
         x.constant()->load().values<int64_t>() == range(0, x.size(-1).value());
}

}  // namespace

Value unshaped(Value x) {
  while (x.from<Reshape>() || x.from<Expand>()) x = x.producer().input();
  return x;
}

Value causal_limit(Value mask) {
  if (!is_a(mask, Binary::le) || !lists_keys(mask.producer().input(0))) return {};
  const Value limit = mask.producer().input(1);
  return limit.rank() == 0 || limit.size(-1) == 1 ? limit : Value();
}

std::optional<SlidingMask> as_sliding_mask(Value mask) {
  mask = unshaped(mask);
  if (!is_a(mask, Binary::bitwise_and)) return std::nullopt;
  Value causal = unshaped(mask.producer().input(0)), recent = unshaped(mask.producer().input(1));
  if (!causal_limit(causal)) std::swap(causal, recent);
  if (!causal_limit(causal) || !is_a(recent, Binary::lt) || !lists_keys(recent.producer().input(1)))
    return std::nullopt;
  const Value positions = unshaped(causal_limit(causal)), oldest = unshaped(recent.producer().input(0));
  if (!is_a(oldest, Binary::sub) || unshaped(oldest.producer().input(0)) != positions) return std::nullopt;
  const double width = oldest.producer().input(1).uniform().value_or(0);
  if (width < 1 || width >= static_cast<double>(mask.size(-1).value())) return std::nullopt;
  return SlidingMask{positions, static_cast<int64_t>(width)};
}

}  // namespace ptec::inline passes
