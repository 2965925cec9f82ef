#include "engine/nibbles.h"

#include <algorithm>
#include <bit>

#include "base/pages.h"
#include "engine/packed.h"
#include "ops/matmul.h"
#include "ops/quantize.h"

namespace ptec {
namespace {

using kernels::Format;
using kernels::nibble_group;

int64_t scale_bytes(const Nibbles& w) { return w.scales == Format::f32 ? 4 : 2; }

// Where the parts of one output's weights are.
struct Column {
  Column(const Nibbles& w, int64_t output)
      : w(w), panel(w.memory.get() + output / w.width * w.panel_bytes), j(output % w.width) {}
  std::byte* sum() const { return panel + j * 4; }
  std::byte* group(int64_t g) const { return panel + w.width * (4 + g * (scale_bytes(w) + nibble_group / 2)); }
  std::byte* scale(int64_t g) const { return group(g) + j * scale_bytes(w); }
  std::byte* quad(int64_t g, int64_t p) const { return group(g) + w.width * (scale_bytes(w) + p * 4) + j * 4; }

  const Nibbles& w;
  std::byte* panel;
  int64_t j;
};

void pack_output(const Nibbles& w, int64_t output, const int8_t* levels, const Encoding& e) {
  const Column column(w, output);
  const int64_t run = e.block.empty() ? w.k : e.block[1];
  double total = 0;
  for (int64_t g = 0; g < w.k / nibble_group; ++g, levels += nibble_group) {
    const float scale = e.scales[e.block.empty() ? 0 : (output * w.k + g * nibble_group) / run];
    // A bf16 is the high half of its f32.
    std::memcpy(column.scale(g), reinterpret_cast<const char*>(&scale) + 4 - scale_bytes(w), scale_bytes(w));
    uint8_t raised[nibble_group], any = 0;
    int sum = 0;
    for (int at = 0; at < nibble_group; ++at) any |= raised[at] = levels[at] + 8, sum += levels[at];
    require(any < 16, "a weight that is declared to be 4-bit has values outside -8 to 7");
    total += static_cast<double>(scale) * sum;
    uint32_t quads[8];
    std::memcpy(quads, raised, sizeof quads);
    for (int64_t p = 0; p < 4; ++p) {
      const uint32_t both = quads[2 * p] | quads[2 * p + 1] << 4;
      std::memcpy(column.quad(g, p), &both, 4);
    }
  }
  const auto sum = static_cast<float>(total);
  std::memcpy(column.sum(), &sum, 4);
}

bool takes_levels(const Node& node) {
  const auto* rounding = node.as<Linear>() ? node.input().from<RoundDynamic>() : nullptr;
  return rounding && rounding->axes == 1 && is_fast_layer(node) && Nibbles::fits(node.input(1));
}

bool holds_levels(Value rounded, Planner& planner) {
  const auto [known, fresh] = planner.holds_levels.try_emplace(rounded.id());
  const auto wants_levels = [](const Use& use) { return use.input == 0 && takes_levels(*use.node); };
  if (fresh) known->second = std::ranges::all_of(rounded.uses(), wants_levels);
  return known->second;
}

// With room for the row's scale. It is less than the row's floats take.
int64_t level_stride(int64_t k) { return k + nibble_group; }

void round_rows(const Call& call, const float* x, int64_t rows, int64_t k, uint8_t* levels) {
  call.machine.runs(rows, k, [&](int64_t row, int64_t end, Bench&) {
    for (; row < end; ++row) {
      const auto [rounding, scale] = dynamic_rounding(call.kernels, x + row * k, k);
      uint8_t* y = levels + row * level_stride(k);
      call.kernels.quantize_unsigned(x + row * k, k, rounding, y);
      const kernels::RowScale own{scale, rounding.min};
      std::memcpy(y + k, &own, sizeof own);
    }
  });
}

struct Product {
  void operator()(const Call& call) const {
    const int64_t m = call(rows), k = w.k, stride = level_stride(k), threads = call.machine.threads();
    uint8_t* levels = rounds ? call.machine.shared.take<uint8_t>(m * stride) : call.at<uint8_t>(slot);
    if (rounds) round_rows(call, call.at(slot), m, k, levels);
    // A task's rows stay in the second-level cache, as does its result until the epilogue has been over it.
    const int64_t down = blocks_of(m, std::clamp<int64_t>((256 << 10) / stride, 30, 256)), height = blocks_of(m, down);
    // One row is as slow as its weights are to fetch, and that goes best in long runs.
    const int64_t widest = m == 1 ? 3072 : 256, parts = threads == 1 ? 1 : threads * (m == 1 ? 1 : 6),
                  span = std::min(widest, blocks_of(blocks_of(n, parts), w.width) * w.width),
                  across = blocks_of(n, span);
    call.machine.each(
        blocks_of(m, height) * across, static_cast<double>((m + 3) * n * k), [&](int64_t task, Bench& bench) {
          const int64_t first = task / across * height, column = task % across * span, at = first * n + column;
          kernels::Gemm g{.m = std::min(height, m - first),
                          .n = std::min(span, n - column),
                          .k = k,
                          .a = levels + first * stride,
                          .a_stride = stride,
                          .panels = w.memory.get() + column / w.width * w.panel_bytes,
                          .panel_bytes = w.panel_bytes,
                          .c = after.in_place() ? after.place(call, at) : bench.result.take(height * span),
                          .c_stride = after.in_place() ? n : span,
                          .finish = after.finish(call, at)};
          g.finish.bias = bias.empty() ? nullptr : &bias[column];
          call.kernels.nibble_gemm(g, w.scales, bench.weights.take<std::byte>(2 * k * w.width));
          after.complete(call, g.c, g.c_stride, g.m, g.n, at, n);
        });
  }

  Nibbles w;
  Size rows;
  int64_t n;
  int slot;
  bool rounds;  // Or else the slot has the levels.
  std::vector<float> bias;
  Epilogue after;
};

}  // namespace

bool Nibbles::fits(Value weight) {
  const Constant* source = weight.constant() && weight.rank() == 2 ? symmetric_source(*weight.constant()) : nullptr;
  if (!source || weight.type().count() == 0) return false;
  const Encoding& e = *source->type().encoding;
  return e.min >= -8 && e.max <= 7 && (e.block.empty() ? weight.size(1).value() : e.block[1]) % nibble_group == 0;
}

std::shared_ptr<const Nibbles> Nibbles::of(Value weight, Planner& planner) {
  std::shared_ptr<const Nibbles>& known = planner.nibbles[weight.id()];
  if (known) return known;
  const Constant& source = *quantized_source(weight);
  const Encoding& e = *source.type().encoding;
  const bool narrow = std::ranges::all_of(e.scales, [](float x) { return std::bit_cast<uint32_t>(x) << 16 == 0; });
  Nibbles w{
      .k = weight.size(1).value(), .width = planner.kernels.panel_width, .scales = narrow ? Format::bf16 : Format::f32};
  w.panel_bytes = w.width * (4 + w.k / nibble_group * (scale_bytes(w) + nibble_group / 2));
  const int64_t bytes = blocks_of(weight.size(0).value(), w.width) * w.panel_bytes;
  w.memory = lasting_pages(bytes);
  planner.other_bytes += bytes;
  source.each_rows(w.width * blocks_of(1 << 15, w.k * w.width), planner.in_parallel,
                   [&](int64_t first, const Tensor& rows) {
                     for (int64_t row = 0; row < rows.size(0); ++row)
                       pack_output(w, first + row, rows.data<int8_t>() + row * w.k, e);
                   });
  return known = std::make_shared<const Nibbles>(w);
}

void Nibbles::read(int64_t output, float* y) const {
  const Column column(*this, output);
  for (int64_t g = 0; g < k / nibble_group; ++g) {
    float scale = 0;
    std::memcpy(reinterpret_cast<char*>(&scale) + 4 - scale_bytes(*this), column.scale(g), scale_bytes(*this));
    for (int p = 0; p < 4; ++p) {
      const auto* quad = reinterpret_cast<const uint8_t*>(column.quad(g, p));
      for (int q = 0; q < 8; ++q) *y++ = static_cast<float>((quad[q % 4] >> q / 4 * 4 & 15) - 8) * scale;
    }
  }
}

FastStep multiply_nibbles(const Node& node, const Convolution& c, const Epilogue& after, Planner& planner) {
  if (!takes_levels(node)) return {};
  const bool rounds = !holds_levels(c.x, planner);
  return Product{*Nibbles::of(c.filter, planner),
                 c.sliding.in[2],
                 c.outputs,
                 planner.read(rounds ? c.x.producer().input() : c.x),
                 rounds,
                 c.bias,
                 after};
}

FastStep round_for_nibbles(const Node& node, Planner& planner) {
  if (!node.as<RoundDynamic>() || !holds_levels(node.output(), planner)) return {};
  const Value x = node.input();
  return [in = planner.read(x), out = node.output().id(), rows = planner.share(product(x.shape(), 0, x.rank() - 1)),
          k = node.output().uses()[0].node->input(1).size(1).value()](const Call& call) {
    round_rows(call, call.at(in), call(rows), k, call.at<uint8_t>(out));
  };
}

}  // namespace ptec
