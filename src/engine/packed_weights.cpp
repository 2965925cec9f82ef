#include "engine/packed_weights.h"

#include <algorithm>

#include "base/pages.h"
#include "ops/elementwise.h"
#include "ops/quantize.h"

namespace ptec::inline engine {
namespace {

using kernels::Algorithm;
using kernels::Format;

// A weight in the narrowest form that it has, and that the algorithm takes.
struct StoredWeight {
  Constant data;
  Format format = Format::f32;
  kernels::WeightScales scales;
};

StoredWeight stored_form(const Constant& weight, Algorithm algorithm, int64_t inputs) {
  const Constant* halves = weight.operand_of(Cast::info);
  if (halves && is_half(halves->type().dtype) && algorithm == Algorithm::f32)
    return {.data = *halves, .format = halves->type().dtype == DType::f16 ? Format::f16 : Format::bf16};
  const Constant* source = algorithm == Algorithm::winograd ? nullptr : symmetric_source(weight);
  if (!source) return {.data = weight};
  const Encoding& e = *source->type().encoding;
  return {.data = *source,
          .format = e.min >= -8 && e.max <= 7 ? Format::i4 : Format::i8,
          .scales = {.values = e.scales.data(),
                     .count = std::ssize(e.scales),
                     .group = e.block.size() == 2 ? e.block[1] : inputs}};
}

PackedWeights pack(const Constant& weight, Algorithm algorithm, int64_t groups, const Planner& planner) {
  const kernels::Set& set = planner.kernels;
  const int64_t outputs = weight.type().size(0).value() / groups, inputs = product(weight.type().shape, 1).value();
  const StoredWeight stored = stored_form(weight, algorithm, inputs);
  kernels::Weights weights = set.lay_out(
      {.algorithm = algorithm, .format = stored.format, .matrices = groups, .outputs = outputs, .inputs = inputs},
      stored.scales);
  std::shared_ptr<std::byte> memory = lasting_pages(weights.bytes);
  weights.data = memory.get();
  const int64_t rows_at_once =
      groups == 1 ? kernels::round_up(divide_round_up(1 << 15, inputs), set.panel_width) : outputs;
  stored.data.each_rows(rows_at_once, planner.in_parallel, [&](int64_t first, const Tensor& rows) {
    const bool in_range = set.pack_weights(weights, stored.scales, first, rows.size(0), rows.data());
    require(in_range, "a weight that is declared to be 4-bit has values outside -8 to 7");
  });
  return {.weights = weights, .memory = std::move(memory)};
}

}  // namespace

const Constant* symmetric_source(const Constant& weight) {
  const Constant* source = quantized_source(weight);
  if (!source || source->type().dtype != DType::i8 || weight.type().dtype != DType::f32) return nullptr;
  const Encoding& e = *source->type().encoding;
  const bool by_rows =
      e.block.empty() ||
      (e.block[0] == 1 && (e.block.size() == 2 ? e.block[1] % 2 == 0 || e.block[1] == weight.type().size(1)
                                               : weight.type().size(0) == std::ssize(e.scales)));
  return by_rows && std::ranges::all_of(e.zero_points, [](int32_t zero) { return zero == 0; }) ? source : nullptr;
}

std::optional<std::vector<float>> row_scales(const Constant& weight) {
  const Constant* source = symmetric_source(weight);
  if (!source) return std::nullopt;
  const std::vector<float>& scales = source->type().encoding->scales;
  const int64_t rows = weight.type().size(0).value();
  if (scales.size() == 1) return std::vector(rows, scales[0]);
  return std::ssize(scales) == rows ? std::optional(scales) : std::nullopt;
}

std::shared_ptr<const PackedWeights> PackedWeights::of(Value weight, Algorithm algorithm, int64_t groups,
                                                       Planner& planner) {
  std::shared_ptr<const PackedWeights>& known = planner.packed[{weight.id(), algorithm, groups}];
  if (known) return known;
  if (planner.is_trial) return known = std::make_shared<const PackedWeights>();
  std::weak_ptr<const PackedWeights> unshared;
  std::weak_ptr<const PackedWeights>& shared =
      planner.shared ? (*planner.shared)[{weight.constant()->hash(), algorithm, groups, weight.size(0).value(),
                                          weight.type().count().value()}]
                     : unshared;
  known = shared.lock();
  if (!known)
    shared = known = std::make_shared<const PackedWeights>(pack(*weight.constant(), algorithm, groups, planner));
  return known;
}

}  // namespace ptec::inline engine
