#include "backends/quantized.h"

#include <algorithm>

#include "ops/create.h"
#include "ops/index.h"
#include "ops/quantize.h"
#include "ops/shape.h"

namespace ptec::inline backends {
namespace {

// Bytes as floats, in a way that delegates can do.
Value as_floats(Value bytes) {
  const Type unit = encoded(
      bytes.dtype(),
      {static_cast<int64_t>(lowest(bytes.dtype())), static_cast<int64_t>(highest(bytes.dtype())), {}, {1}, {0}});
  return add_op(Dequantize{}, {add_op(Encode{unit}, {bytes})});
}

Value split_lookup(const Node& node, const Take& op) {
  const Constant* table = quantized_source(node.input());
  if (!table || op.axis != 0 || table->type().rank() != 2) return {};
  Graph& graph = node.graph();
  const Encoding& e = *table->type().encoding;
  if (e.block.empty())
    return cast(add_op(Dequantize{}, {take(graph.add(*table), 0, node.input(1))}), node.output().dtype());
  if (e.block[0] != 1) return {};
  const auto rows = [&](const Constant& matrix) { return take(graph.add(matrix), 0, node.input(1)); };
  const int64_t width = table->type().size(1).value();
  Value levels;
  if (is_4_bit(table->type()) && width % 2 == 0) {
    const Value pairs = as_floats(rows(pack_nibbles(*table))), high = floor(pairs * (1.0 / 16));
    levels = flatten(stack({pairs - high * 16, high}, -1), -2) - 8;
  } else {
    levels = as_floats(rows(bare_levels(*table)));
  }
  const Ints counts = block_counts(table->type());
  // In the form that XNNPACK's layers have them, so that a table which is also a layer's weight is stored once.
  const auto per_block = [&](const auto& numbers) {
    const std::vector<float> floats(numbers.begin(), numbers.end());
    const bool narrow =
        counts[1] > 1 && std::ranges::all_of(floats, [](float x) { return bf16_to_float(float_to_bf16(x)) == x; });
    const Value all = constant(graph, Tensor(narrow ? DType::bf16 : DType::f32, counts).assign(floats));
    return unsqueeze(cast(take(all, 0, node.input(1)), DType::f32), -1);
  };
  levels = unflatten(levels, -1, {counts[1], e.block[1]});
  if (std::ranges::any_of(e.zero_points, [](int32_t zero) { return zero != 0; }))
    levels = levels - per_block(e.zero_points);
  return cast(reshape(levels * per_block(e.scales), node.output().shape()), node.output().dtype());
}

// The fused form of what ends at `last`, or null.
Value fused(const Node& last) {
  Graph& graph = last.graph();
  if (last.inputs().empty() || last.as<Quantized>()) return {};
  if (const auto* rounding = last.input().from<RoundDynamic>(); rounding && last.inputs().size() > 1) {
    Values inputs = last.inputs();
    inputs[0] = inputs[0].producer().input();
    return graph.add(Quantized{.inner = last.op(), .dynamic = rounding->axes}, inputs);
  }
  // A comparison or the like has no quantize after it.
  const auto is_rounded = [](Value x) { return x.from<Dequantize>() && x.dtype() == DType::f32; };
  const bool has_quantize = last.as<Quantize>();
  if (!has_quantize && (is_float(last.output().dtype()) || std::ranges::none_of(last.inputs(), is_rounded))) return {};
  Quantized op{.to = has_quantize ? last.as<Quantize>()->to : Type{last.output().dtype()}};
  Value y = has_quantize ? last.input() : last.output();
  if (y.from<Clamp>() && y.uses().size() == 1) {
    op.limits = *y.from<Clamp>();
    y = y.producer().input();
  }
  Values inputs{y};
  if (!y.from<Dequantize>()) {
    if ((has_quantize && y.uses().size() != 1) || y.producer().outputs().size() != 1 || y.producer().op().has(opaque) ||
        y.from<Quantized>())
      return {};
    op.inner = y.producer().op();
    inputs = y.producer().inputs();
  }
  for (Value& x : inputs)
    if (is_rounded(x))
      x = x.producer().input();
    else if (!x.constant() && is_float(x.dtype()))
      return {};
  if (inputs.empty()) return {};
  if (!y.from<Dequantize>()) graph.set_origin(y.producer());
  return graph.add(op, inputs);
}

}  // namespace

bool split_quantized_lookups(Graph& graph) { return rewrite(graph, {rule(split_lookup)}); }

bool fuse_quantized(Graph& graph, const Backend& backend) {
  return rewrite(graph, {[&](Node& node) {
                   const Value y = node.op().has(opaque) || node.outputs().size() != 1 ? Value() : fused(node);
                   return y && backend.takes(y.producer()) ? Values{y} : Values{};
                 }});
}

Constant bare_levels(const Constant& integers) { return Constant::derive(Encode{{integers.type().dtype}}, {integers}); }

Constant pack_nibbles(const Constant& matrix) {
  const int64_t rows = matrix.type().size(0).value(), pairs = matrix.type().size(1).value() / 2;
  return {{DType::u8, {rows, pairs}}, mix_hash(matrix.hash(), 1), [=] {
            Tensor packed(DType::u8, {rows, pairs});
            matrix.each_rows(
                ceil_div(1 << 15, std::max<int64_t>(pairs, 1)), true, [&](int64_t first, const Tensor& levels) {
                  const int8_t* from = levels.data<int8_t>();
                  uint8_t* to = packed.data<uint8_t>() + first * pairs;
                  int outside = 0;
                  for (int64_t k = 0, count = levels.count() / 2; k < count; ++k) {
                    const int low = from[2 * k] + 8, high = from[2 * k + 1] + 8;
                    outside |= (low | high) & ~15;
                    to[k] = low | high << 4;
                  }
                  require(outside == 0, "a weight that is declared to be 4-bit has values outside -8 to 7");
                });
            return packed;
          }};
}

}  // namespace ptec::inline backends
