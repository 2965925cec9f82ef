#include "engine/linear_int4.h"

#include <algorithm>

#include "engine/packed_weights.h"
#include "ops/matmul.h"
#include "ops/quantize.h"

namespace ptec::inline engine {
namespace {

bool is_int4_layer(const Node& node, const kernels::Set& set) {
  const auto* dynamic = node.as<Linear>() ? node.input().from<RoundDynamic>() : nullptr;
  return dynamic && dynamic->axes == 1 && is_fast_layer(node) && is_int4_weight(node.input(1), set);
}

bool feeds_only_int4(Value quantized, Planner& planner) {
  const auto [known, fresh] = planner.feeds_only_int4.try_emplace(quantized.id());
  const auto is_int4_input = [&](const Use& use) {
    return use.input == 0 && is_int4_layer(*use.node, planner.kernels);
  };
  if (fresh) known->second = !quantized.uses().empty() && std::ranges::all_of(quantized.uses(), is_int4_input);
  return known->second;
}

void quantize_rows(const Call& call, const float* x, int64_t rows, int64_t k, std::byte* y) {
  const int64_t stride = call.kernels.int4_row_bytes(k);
  call.workers.parallel_ranges(rows, k, [&](int64_t row, int64_t end, Workspace&) {
    for (; row < end; ++row) call.kernels.quantize_int4_row(x + row * k, k, y + row * stride);
  });
}

struct Int4Linear {
  void operator()(const Call& call) const {
    const kernels::Weights& w = packed->weights;
    const int64_t m = call(rows), n = w.shape.outputs, stride = call.kernels.int4_row_bytes(w.k);
    std::byte* a = quantizes ? call.workers.shared.take<std::byte>(m * stride) : call.at<std::byte>(slot);
    if (quantizes) quantize_rows(call, call.at(slot), m, w.k, a);
    const kernels::Blocking blocks = call.kernels.blocking(w, m, call.workers.threads());
    const int64_t column_blocks = divide_round_up(n, blocks.columns);
    const auto cost = static_cast<double>((m + 3) * n * w.k);
    call.workers.parallel_for(
        divide_round_up(m, blocks.rows) * column_blocks, cost, [&](int64_t task, Workspace& workspace) {
          const int64_t first = task / column_blocks * blocks.rows, column = task % column_blocks * blocks.columns,
                        at = first * n + column;
          kernels::Gemm g{
              .m = std::min(blocks.rows, m - first),
              .n = std::min(blocks.columns, n - column),
              .a = a + first * stride,
              .a_stride = stride,
              .c = epilogue.in_place() ? epilogue.place(call, at) : workspace.result.take(blocks.rows * blocks.columns),
              .c_stride = epilogue.in_place() ? n : blocks.columns,
              .epilogue = epilogue.in_kernel(call, at)};
          g.epilogue.bias = bias.empty() ? nullptr : &bias[column];
          call.kernels.multiply(w, g, 0, column, workspace.weights.take<std::byte>(w.scratch_bytes));
          epilogue.complete(call, g.c, g.c_stride, g.m, g.n, at, n);
        });
  }

  std::shared_ptr<const PackedWeights> packed;
  Size rows;
  int slot;
  bool quantizes;  // Or else the slot has the quantized rows.
  std::vector<float> bias;
  Epilogue epilogue;
};

}  // namespace

bool is_int4_weight(Value weight, const kernels::Set& set) {
  const Constant* source = weight.constant() && weight.rank() == 2 ? symmetric_source(*weight.constant()) : nullptr;
  if (!source || weight.type().count() == 0) return false;
  const Encoding& e = *source->type().encoding;
  return e.min >= -8 && e.max <= 7 && set.fits_int4(e.block.empty() ? weight.size(1).value() : e.block[1]);
}

FastStep linear_int4(const Node& node, const Convolution& c, const Epilogue& epilogue, Planner& planner) {
  if (!is_int4_layer(node, planner.kernels)) return {};
  const bool quantizes = !feeds_only_int4(c.x, planner);
  return Int4Linear{.packed = PackedWeights::of(c.filter, kernels::Algorithm::int4, 1, planner),
                    .rows = c.sliding.in[2],
                    .slot = planner.read(quantizes ? c.x.producer().input() : c.x),
                    .quantizes = quantizes,
                    .bias = c.bias,
                    .epilogue = epilogue};
}

FastStep quantize_for_int4(const Node& node, Planner& planner) {
  if (!node.as<RoundDynamic>() || !feeds_only_int4(node.output(), planner)) return {};
  const Value x = node.input();
  return [in = planner.read(x), out = node.output().id(), rows = planner.share(product(x.shape(), 0, x.rank() - 1)),
          k = node.output().uses()[0].node->input(1).size(1).value()](const Call& call) {
    quantize_rows(call, call.at(in), call(rows), k, call.at<std::byte>(out));
  };
}

}  // namespace ptec::inline engine
