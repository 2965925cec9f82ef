#include "engine/packed.h"

#include <algorithm>
#include <numeric>

#include "base/pages.h"
#include "ops/elementwise.h"
#include "ops/quantize.h"

namespace ptec {
namespace {

using kernels::Format;

// Rows [count, k] become the columns of a panel.
void pack_bytes(const Packed& p, const std::byte* rows, int64_t count, int64_t k, int bytes, std::byte* panel) {
  if (p.format == Format::i4) {
    for (int64_t column = 0; column < count; ++column)
      for (int64_t pair = 0; pair < k / 2; ++pair) {
        const auto* two = reinterpret_cast<const int8_t*>(rows) + column * k + 2 * pair;
        require(((two[0] + 8) | (two[1] + 8)) >> 4 == 0,
                "a weight that is declared to be 4-bit has values outside -8 to 7");
        panel[pair * p.width + column] = static_cast<std::byte>((two[0] + 8) | (two[1] + 8) << 4);
      }
    return;
  }
  if (p.form == Packed::fours) {
    const auto* weights = reinterpret_cast<const int8_t*>(rows);
    for (int64_t j = 0; j < count; ++j)
      reinterpret_cast<int32_t*>(panel)[j] = std::accumulate(weights + j * k, weights + (j + 1) * k, 0);
    panel += p.width * sizeof(int32_t);
  }
  const int each = static_cast<int>(4 / p.operand_bytes());
  if (k % each == 0) return copy_strided(rows, {1, k / each}, panel, {p.width, 1}, {k / each, count}, each * bytes);
  for (int64_t at = 0; at < count * k; ++at)
    panel[(at % k / each * p.width + at / k) * each + at % k % each] = rows[at];
}

// G g G^T for each 3 x 3 filter in a plain panel.
void transform_filters(const Packed& p, const float* plain, int64_t column) {
  constexpr int64_t run = 128;
  const auto spread = [](const float* a, const float* b, const float* c, int64_t count, int k, float* __restrict y) {
    constexpr float g[6][3] = {{0.25F, 0, 0},
                               {-1.0F / 6, -1.0F / 6, -1.0F / 6},
                               {-1.0F / 6, 1.0F / 6, -1.0F / 6},
                               {1.0F / 24, 1.0F / 12, 1.0F / 6},
                               {1.0F / 24, -1.0F / 12, 1.0F / 6},
                               {0, 0, 1}};
    for (int64_t at = 0; at < count; ++at) y[at] = g[k][0] * a[at] + g[k][1] * b[at] + g[k][2] * c[at];
  };
  const int64_t tap = p.k * p.width;
  for (int64_t first = 0; first < tap; first += run)
    for (int i = 0; i < 6; ++i) {
      const int64_t count = std::min(run, tap - first);
      float line[3][run];
      for (int j = 0; j < 3; ++j)
        spread(plain + j * tap + first, plain + (3 + j) * tap + first, plain + (6 + j) * tap + first, count, i,
               line[j]);
      for (int j = 0; j < 6; ++j)
        spread(line[0], line[1], line[2], count, j,
               reinterpret_cast<float*>(const_cast<std::byte*>(p.winograd_panel(i * 6 + j, column))) + first);
    }
}

// Chooses the format, and gives the constant that has the weights in it.
Constant choose_format(const Constant& weight, Packed& p) {
  const Constant* narrow = weight.operand_of(Cast::info);
  if (narrow && is_half(narrow->type().dtype) && p.form == Packed::floats) {
    p.format = narrow->type().dtype == DType::f16 ? Format::f16 : Format::bf16;
    return *narrow;
  }
  const Constant* source = p.form == Packed::winograd ? nullptr : symmetric_source(weight);
  if (!source) return weight;
  const Encoding& e = *source->type().encoding;
  p.format = p.form == Packed::floats && e.min >= -8 && e.max <= 7 && p.k % 2 == 0 ? Format::i4 : Format::i8;
  p.run = e.block.size() == 2 ? e.block[1] : p.k;
  return *source;
}

Packed pack(const Constant& weight, Packed::Form form, int64_t groups, const Planner& planner) {
  const kernels::Set& set = planner.kernels;
  const int64_t outputs = weight.type().size(0).value() / groups, row = product(weight.type().shape, 1).value();
  Packed p{.form = form,
           .k = form == Packed::winograd ? row / 9 : row,
           .width = set.panel_width,
           .panels = blocks_of(outputs, set.panel_width)};
  const Constant data = choose_format(weight, p);
  const int bytes = byte_size(data.type().dtype);
  p.k = static_cast<int64_t>(align_up(p.k, 4 / p.operand_bytes()));
  p.panel_bytes = (p.k + (form == Packed::fours ? 4 : 0)) * p.width * bytes / (p.format == Format::i4 ? 2 : 1);
  p.bytes = (form == Packed::winograd ? 36 : groups) * p.panels * p.panel_bytes;
  p.memory = lasting_pages(p.bytes);
  const int64_t runs = p.run && form == Packed::floats ? row / p.run : 0;
  p.scales.resize(groups * p.panels * runs * p.width);
  data.each_rows(groups == 1 ? p.width * blocks_of(1 << 15, row * p.width) : outputs, planner.in_parallel,
                 [&](int64_t first, const Tensor& rows) {
                   for (int64_t done = 0; done < rows.size(0); done += p.width) {
                     const int64_t count = std::min(p.width, rows.size(0) - done), matrix = first / outputs,
                                   column = first % outputs + done;
                     auto* panel = const_cast<std::byte*>(p.panel(matrix, column));
                     if (form == Packed::winograd) {
                       const Tensor plain(DType::f32, {row, p.width});
                       set.pack(rows.data<float>() + done * row, row, true, row, count, plain.data<float>());
                       transform_filters(p, plain.data<float>(), column);
                     } else if (p.format == Format::f32) {
                       set.pack(rows.data<float>() + done * row, row, true, row, count,
                                reinterpret_cast<float*>(panel));
                     } else {
                       pack_bytes(p, rows.data() + done * row * bytes, count, row, bytes, panel);
                     }
                     for (int64_t at = 0; at < count * runs; ++at) {
                       const std::vector<float>& given = data.type().encoding->scales;
                       p.scales[((matrix * p.panels + column / p.width) * runs + at % runs) * p.width + at / runs] =
                           given[given.size() == 1 ? 0 : (first + done) * runs + at];
                     }
                   }
                 });
  return p;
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

std::shared_ptr<const Packed> Packed::of(Value weight, Form form, int64_t groups, Planner& planner) {
  std::shared_ptr<const Packed>& known =
      planner.packed[{weight.id(), fmt::format("{} {}", static_cast<int>(form), groups)}];
  if (!known) known = std::make_shared<const Packed>(pack(*weight.constant(), form, groups, planner));
  return known;
}

void Packed::multiply(const kernels::Set& set, kernels::Gemm g, int64_t matrix, int64_t column,
                      Scratch& scratch) const {
  g.panels = panel(matrix, column);
  g.panel_bytes = panel_bytes;
  if (form != floats) {
    g.k = k * operand_bytes() / 4;
    g.a_stride = g.a_stride * operand_bytes() / 4;
    return (form == fours ? set.byte_gemm : set.integer_gemm)(g);
  }
  // So that the rows of `a` stay in the second-level cache, and an expanded panel in the first.
  const int64_t most = format == Format::f32 ? 1024 : 384, unit = run > 0 && run < k ? run : 2;
  const int64_t depth = blocks_of(blocks_of(k, blocks_of(k, most)), unit) * unit;
  if (g.m == 1 && run == 0) {
    g.k = k;
    return set.row_gemm(g, format, depth);
  }
  for (int64_t first = 0; first < k; first += depth) {
    kernels::Gemm part = g;
    part.k = std::min(depth, k - first);
    part.a = static_cast<const float*>(g.a) + first;
    if (first > 0) part.finish = {.addend = g.c, .min = g.finish.min, .max = g.finish.max};
    if (first + depth < k) part.finish.min = -INFINITY, part.finish.max = INFINITY;
    const int64_t row_bytes = panel_bytes / k;
    if (format == Format::f32) {
      part.panels = panel(matrix, column) + first * row_bytes;
      set.gemm(part);
      continue;
    }
    float* expanded = scratch.take(depth * width);
    part.panels = expanded;
    part.panel_bytes = 0;
    for (int64_t j = 0; j < g.n; j += width) {
      for (int64_t p = 0, step = run > 0 ? std::min(run, part.k) : part.k; p < part.k; p += step)
        set.expand(format, panel(matrix, column + j) + (first + p) * row_bytes, step,
                   run > 0 ? &scales[((matrix * panels + (column + j) / width) * (k / run) + (first + p) / run) * width]
                           : nullptr,
                   expanded + p * width);
      kernels::Gemm one = part;
      one.n = std::min(width, g.n - j);
      one.c += j;
      for (const float** list : {&one.finish.bias, &one.finish.addend})
        if (*list) *list += j;
      set.gemm(one);
    }
  }
}

}  // namespace ptec
