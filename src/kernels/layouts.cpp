// A set's layouts: how weights and activations are packed for its kernels, and how a product is cut into blocks.
#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "kernels/kernels.h"

namespace ptec::kernels {
namespace {

// Winograd's matrices, one for each point, are interleaved this many columns at a time, so that they are read in order.
constexpr int64_t winograd_band = 64;

int64_t element_bytes(Format format) {
  if (format == Format::f32) return 4;
  return format == Format::f16 || format == Format::bf16 ? 2 : 1;
}

std::byte* panel_of(const Set& set, const Weights& w, int64_t matrix, int64_t column) {
  return w.data + (matrix * w.panels + column / set.panel_width) * w.panel_bytes;
}

std::byte* winograd_panel(const Set& set, const Weights& w, int64_t point, int64_t column) {
  const int64_t width = set.panel_width, first = column / winograd_band * winograd_band / width;
  const int64_t count = std::min(winograd_band / width, w.panels - first);
  return w.data + (winograd_points * first + point * count + column / width - first) * w.panel_bytes;
}

// For Algorithm::f32 on integers: the scales of one panel's columns, at one of its rows.
float* panel_scales(const Set& set, const Weights& w, int64_t matrix, int64_t column, int64_t row) {
  const int64_t panel = matrix * w.panels + column / set.panel_width;
  auto* scales = reinterpret_cast<float*>(panel_of(set, w, w.shape.matrices, 0));
  return scales + (panel * (w.k / w.scale_group) + row / w.scale_group) * set.panel_width;
}

float scale_of(const Weights& w, const WeightScales& scales, int64_t output, int64_t input) {
  return scales.values[scales.count == 1 ? 0 : (output * w.shape.inputs + input) / scales.group];
}

// How much of k one pass of Algorithm::f32 takes, so that the rows of `a` stay in the L2 cache, and an expanded panel
// in L1.
int64_t pass_depth(const Weights& w) {
  const int64_t limit = w.format == Format::f32 ? 1024 : 384;
  const int64_t unit = w.scale_group > 0 && w.scale_group < w.k ? w.scale_group : 2;
  return round_up(divide_round_up(w.k, divide_round_up(w.k, limit)), unit);
}

// What turns eight 4-bit weights, each plus 8, into the form that the set's panels have, and back.
uint32_t nibble_flips(const Set& set) { return set.signed_bytes ? 0x88888888 : 0; }

// Where the parts of one output's weights are, for Algorithm::int4.
struct Int4Column {
  Int4Column(const Set& set, const Weights& w, int64_t output)
      : panel(panel_of(set, w, 0, output)),
        width(set.panel_width),
        j(output % width),
        scale_bytes(element_bytes(w.format)) {}
  std::byte* sum() const { return panel + j * 4; }
  std::byte* group(int64_t g) const { return panel + width * (4 + g * (scale_bytes + int4_group / 2)); }
  std::byte* scale(int64_t g) const { return group(g) + j * scale_bytes; }
  std::byte* quad(int64_t g, int64_t p) const { return group(g) + width * (scale_bytes + p * 4) + j * 4; }

  std::byte* panel;
  int64_t width, j, scale_bytes;
};

bool pack_int4_output(const Set& set, const Weights& w, const WeightScales& scales, int64_t output, const int8_t* row) {
  const Int4Column column(set, w, output);
  double total = 0;
  for (int64_t g = 0; g < w.k / int4_group; ++g, row += int4_group) {
    const float scale = scale_of(w, scales, output, g * int4_group);
    // A bf16 is the high half of its f32.
    std::memcpy(column.scale(g), reinterpret_cast<const char*>(&scale) + 4 - column.scale_bytes, column.scale_bytes);
    uint8_t biased[int4_group], all_bits = 0;
    int sum = 0;
    for (int at = 0; at < int4_group; ++at) {
      biased[at] = row[at] + 8;
      all_bits |= biased[at];
      sum += row[at];
    }
    if (all_bits >= 16) return false;
    total += static_cast<double>(scale) * sum;
    uint32_t quads[8];
    std::memcpy(quads, biased, sizeof quads);
    for (int64_t p = 0; p < 4; ++p) {
      const uint32_t both = (quads[2 * p] | quads[2 * p + 1] << 4) ^ nibble_flips(set);
      std::memcpy(column.quad(g, p), &both, 4);
    }
  }
  const auto sum = static_cast<float>(total);
  std::memcpy(column.sum(), &sum, 4);
  return true;
}

// Rows [count, k] become the columns of a panel of Format::i4.
bool pack_i4_panel(const int8_t* rows, int64_t count, int64_t k, int64_t width, std::byte* panel) {
  for (int64_t column = 0; column < count; ++column)
    for (int64_t pair = 0; pair < k / 2; ++pair) {
      const int low = rows[column * k + 2 * pair] + 8, high = rows[column * k + 2 * pair + 1] + 8;
      if ((low | high) >> 4 != 0) return false;
      panel[pair * width + column] = static_cast<std::byte>(low | high << 4);
    }
  return true;
}

// Rows of `row_bytes` become the columns of a panel, `unit` bytes at a time. A row's last unit may be short.
template <int64_t unit>
void interleave(const std::byte* rows, int64_t count, int64_t row_bytes, int64_t width, std::byte* panel) {
  constexpr int64_t cache_line = 64;
  const int64_t whole = row_bytes / unit * unit;
  for (int64_t first = 0; first < whole; first += cache_line)
    for (int64_t j = 0; j < count; ++j)
      for (int64_t at = first, end = std::min(whole, first + cache_line); at < end; at += unit)
        std::memcpy(panel + at * width + j * unit, rows + j * row_bytes + at, unit);
  if (whole == row_bytes) return;
  for (int64_t j = 0; j < count; ++j)
    std::memcpy(panel + whole * width + j * unit, rows + j * row_bytes + whole, row_bytes - whole);
}

void pack_int8_panel(const Set& set, const std::byte* rows, int64_t count, int64_t k, std::byte* panel) {
  const int64_t width = set.panel_width;
  if (!set.gemm_bytes) return interleave<2>(rows, count, k, width, panel);
  const auto* weights = reinterpret_cast<const int8_t*>(rows);
  for (int64_t j = 0; j < count; ++j)
    reinterpret_cast<int32_t*>(panel)[j] = std::accumulate(weights + j * k, weights + (j + 1) * k, 0);
  (set.byte_run == 4 ? interleave<4> : interleave<8>)(rows, count, k, width, panel + width * sizeof(int32_t));
}

// Row `i` of Winograd's G, times the three taps a, b and c.
void filter_transform(const float* a, const float* b, const float* c, int64_t count, int i, float* __restrict y) {
  constexpr float g[winograd_patch][3] = {{0.25F, 0, 0},
                                          {-1.0F / 6, -1.0F / 6, -1.0F / 6},
                                          {-1.0F / 6, 1.0F / 6, -1.0F / 6},
                                          {1.0F / 24, 1.0F / 12, 1.0F / 6},
                                          {1.0F / 24, -1.0F / 12, 1.0F / 6},
                                          {0, 0, 1}};
  for (int64_t at = 0; at < count; ++at) y[at] = g[i][0] * a[at] + g[i][1] * b[at] + g[i][2] * c[at];
}

// G g G^T for each 3 x 3 filter g of one panel.
void pack_winograd_panel(const Set& set, const Weights& w, const float* rows, int64_t count, int64_t column) {
  constexpr int64_t chunk = 128;
  const int64_t inputs = w.shape.inputs, tap = w.k * set.panel_width;
  std::vector<float> plain(inputs * set.panel_width);
  set.pack(rows, inputs, true, inputs, count, plain.data());
  for (int64_t first = 0; first < tap; first += chunk)
    for (int i = 0; i < winograd_patch; ++i) {
      const int64_t length = std::min(chunk, tap - first);
      const float* taps = plain.data() + first;
      float line[3][chunk];
      for (int j = 0; j < 3; ++j)
        filter_transform(taps + j * tap, taps + (3 + j) * tap, taps + (6 + j) * tap, length, i, line[j]);
      for (int j = 0; j < winograd_patch; ++j)
        filter_transform(line[0], line[1], line[2], length, j,
                         reinterpret_cast<float*>(winograd_panel(set, w, i * winograd_patch + j, column)) + first);
    }
}

// Outputs from `first` on, counted over all matrices, become one panel.
bool pack_panel(const Set& set, const Weights& w, const WeightScales& scales, int64_t first, int64_t count,
                const std::byte* rows) {
  const int64_t matrix = first / w.shape.outputs, column = first % w.shape.outputs, inputs = w.shape.inputs;
  const auto* floats = reinterpret_cast<const float*>(rows);
  const auto* integers = reinterpret_cast<const int8_t*>(rows);
  std::byte* panel = panel_of(set, w, matrix, column);
  switch (w.shape.algorithm) {
    case Algorithm::int8: pack_int8_panel(set, rows, count, inputs, panel); return true;
    case Algorithm::winograd: pack_winograd_panel(set, w, floats, count, column); return true;
    case Algorithm::int4:
      for (int64_t j = 0; j < count; ++j)
        if (!pack_int4_output(set, w, scales, first + j, integers + j * inputs)) return false;
      return true;
    case Algorithm::f32: break;
  }
  for (int64_t row = 0; w.scale_group > 0 && row < inputs; row += w.scale_group) {
    float* to = panel_scales(set, w, matrix, column, row);
    for (int64_t j = 0; j < count; ++j) to[j] = scale_of(w, scales, first + j, row);
  }
  switch (w.format) {
    case Format::f32: set.pack(floats, inputs, true, inputs, count, reinterpret_cast<float*>(panel)); break;
    case Format::f16:
    case Format::bf16: interleave<2>(rows, count, 2 * inputs, set.panel_width, panel); break;
    case Format::i8: interleave<1>(rows, count, inputs, set.panel_width, panel); break;
    case Format::i4: return pack_i4_panel(integers, count, inputs, set.panel_width, panel);
  }
  return true;
}

// In passes over k. Each adds to the one before, and only the last clamps.
void multiply_f32(const Set& set, const Weights& w, const Gemm& g, int64_t matrix, int64_t column, float* expanded) {
  const int64_t depth = pass_depth(w), width = set.panel_width, group = w.scale_group;
  if (g.m == 1 && group == 0) return set.row_gemm(g, w.format, depth);
  const int64_t row_bytes = w.panel_bytes / w.k;
  for (int64_t first = 0; first < w.k; first += depth) {
    Gemm pass = g;
    pass.k = std::min(depth, w.k - first);
    pass.a = static_cast<const float*>(g.a) + first;
    if (first > 0) pass.epilogue = {.addend = g.c, .min = g.epilogue.min, .max = g.epilogue.max};
    if (first + depth < w.k) {
      pass.epilogue.min = -INFINITY;
      pass.epilogue.max = INFINITY;
    }
    if (w.format == Format::f32) {
      pass.panels = static_cast<const std::byte*>(g.panels) + first * row_bytes;
      set.gemm(pass);
      continue;
    }
    pass.panels = expanded;
    pass.panel_bytes = 0;
    const int64_t step = group > 0 ? std::min(group, pass.k) : pass.k;
    for (int64_t j = 0; j < g.n; j += width) {
      for (int64_t p = 0; p < pass.k; p += step)
        set.expand(w.format, panel_of(set, w, matrix, column + j) + (first + p) * row_bytes, step,
                   group > 0 ? panel_scales(set, w, matrix, column + j, first + p) : nullptr, expanded + p * width);
      Gemm one_panel = pass;
      one_panel.n = std::min(width, g.n - j);
      one_panel.c += j;
      if (one_panel.epilogue.bias) one_panel.epilogue.bias += j;
      if (one_panel.epilogue.addend) one_panel.epilogue.addend += j;
      set.gemm(one_panel);
    }
  }
}

// A task's rows stay in the L2 cache, as does a band of its result until the epilogue has been over it.
Blocking gemm_blocking(const Set& set, const Weights& w, int64_t m, int64_t threads, bool copies_rows) {
  const int64_t depth = w.shape.algorithm == Algorithm::int8 ? w.k : std::min<int64_t>(w.k, 768);
  // Few weights are best read again for each few rows, which then stay in L1.
  const bool few_weights = w.shape.matrices * w.panels * w.panel_bytes < 64 << 10;
  const int64_t tallest = few_weights ? 48 : std::clamp<int64_t>((300 << 10) / (depth * w.operand_bytes), 12, 204);
  int64_t row_blocks = divide_round_up(m, tallest);
  if (row_blocks > 1 || copies_rows) row_blocks = round_up(row_blocks, threads);
  const int64_t rows = std::min(round_up(divide_round_up(m, row_blocks), set.tile_sizes.gemm_rows), max_layer_rows);
  const int64_t column_blocks =
      threads == 1 || copies_rows ? 1 : divide_round_up(4 * threads, divide_round_up(m, rows) * w.shape.matrices);
  return {
      .rows = rows, .columns = round_up(divide_round_up(w.shape.outputs, column_blocks), set.panel_width), .band = 256};
}

// Likewise. One row is as slow as its weights are to fetch, and that goes best in long runs.
Blocking int4_blocking(const Set& set, const Weights& w, int64_t m, int64_t threads) {
  const int64_t tallest = std::clamp<int64_t>((256 << 10) / set.int4_row_bytes(w.k), 30, 256);
  const int64_t widest = m == 1 ? 3072 : 256, column_blocks = threads == 1 ? 1 : threads * (m == 1 ? 1 : 6);
  const int64_t columns = std::min(widest, round_up(divide_round_up(w.shape.outputs, column_blocks), set.panel_width));
  return {.rows = divide_round_up(m, divide_round_up(m, tallest)), .columns = columns, .band = columns};
}

// A task's transformed pixels and a band of their products stay in the L2 cache.
Blocking winograd_blocking(const Set& set, const Weights& w, int64_t tiles, int64_t threads) {
  const int64_t tallest = std::clamp<int64_t>((320 << 10) / (winograd_points * 4 * (w.k + winograd_band)), 18, 48);
  const int64_t row_blocks = divide_round_up(tiles, tallest), outputs = w.shape.outputs;
  int64_t rows = divide_round_up(tiles, row_blocks);
  if (rows > 18 || row_blocks > 3) rows = round_up(rows, set.tile_sizes.gemm_rows);
  const bool enough_tasks = divide_round_up(tiles, rows) >= 3 * threads;
  // The odd cache line in each stride keeps the points of a tile out of each other's cache sets.
  return {.rows = rows,
          .columns = enough_tasks ? outputs : round_up(divide_round_up(outputs, threads), winograd_band),
          .band = winograd_band,
          .input_stride = rows * w.k / 32 * 32 + 48,
          .product_stride = rows * winograd_band + 16};
}

// Between i8 and u8, which differ by 128. `y` may be `x`.
void flip_sign_bits(const int8_t* x, int64_t count, int8_t* y) {
  for (int64_t k = 0; k < count; ++k) y[k] = static_cast<int8_t>(x[k] ^ -128);
}

}  // namespace

Weights Set::lay_out(const WeightShape& shape, const WeightScales& scales) const {
  Weights w{
      .shape = shape, .k = shape.inputs, .format = shape.format, .panels = divide_round_up(shape.outputs, panel_width)};
  int64_t matrices = shape.matrices, scale_bytes = 0;  // The second is for each panel, and outside it.
  switch (shape.algorithm) {
    case Algorithm::f32:
      if (w.format == Format::i4 && w.k % 2 != 0) w.format = Format::i8;
      w.panel_bytes = w.k * panel_width * element_bytes(w.format) / (w.format == Format::i4 ? 2 : 1);
      w.scale_group = scales.group;
      if (scales.group > 0) scale_bytes = w.k / scales.group * panel_width * 4;
      if (w.format != Format::f32) w.scratch_bytes = pass_depth(w) * panel_width * 4;
      break;
    case Algorithm::int8:
      w.format = Format::i8;
      w.operand_bytes = gemm_bytes ? 1 : 2;
      w.k = round_up(w.k, byte_run / w.operand_bytes);
      w.panel_bytes = (w.k + (gemm_bytes ? 4 : 0)) * panel_width;
      break;
    case Algorithm::int4: {
      const auto is_bf16 = [](float x) { return std::bit_cast<uint32_t>(x) << 16 == 0; };
      w.format = std::all_of(scales.values, scales.values + scales.count, is_bf16) ? Format::bf16 : Format::f32;
      w.operand_bytes = 1;
      w.panel_bytes = panel_width * (4 + w.k / int4_group * (element_bytes(w.format) + int4_group / 2));
      w.scratch_bytes = 2 * w.k * panel_width;
      break;
    }
    case Algorithm::winograd:
      w.k /= 9;
      w.panel_bytes = w.k * panel_width * 4;
      matrices = winograd_points;
  }
  w.bytes = matrices * w.panels * (w.panel_bytes + scale_bytes);
  return w;
}

bool Set::pack_weights(const Weights& w, const WeightScales& scales, int64_t first, int64_t count,
                       const std::byte* rows) const {
  const int64_t row_bytes = w.shape.inputs * element_bytes(w.shape.format);
  for (int64_t done = 0; done < count; done += panel_width)
    if (!pack_panel(*this, w, scales, first + done, std::min(panel_width, count - done), rows + done * row_bytes))
      return false;
  return true;
}

Blocking Set::blocking(const Weights& w, int64_t m, int64_t threads, bool copies_rows) const {
  if (w.shape.algorithm == Algorithm::int4) return int4_blocking(*this, w, m, threads);
  if (w.shape.algorithm == Algorithm::winograd) return winograd_blocking(*this, w, m, threads);
  return gemm_blocking(*this, w, m, threads, copies_rows);
}

void Set::multiply(const Weights& w, Gemm g, int64_t matrix, int64_t column, std::byte* scratch) const {
  g.k = w.k;
  g.panels = panel_of(*this, w, matrix, column);
  g.panel_bytes = w.panel_bytes;
  if (w.shape.algorithm == Algorithm::f32)
    return multiply_f32(*this, w, g, matrix, column, reinterpret_cast<float*>(scratch));
  if (w.shape.algorithm == Algorithm::int4) return int4_gemm(g, w.format, scratch);
  // The int8 kernels count words of four bytes.
  g.k = g.k * w.operand_bytes / 4;
  g.a_stride = g.a_stride * w.operand_bytes / 4;
  (gemm_bytes ? gemm_bytes : gemm_i16)(g);
}

DynamicQuantization Set::choose_quantization(const float* x, int64_t count) const {
  float low = 0, high = 0;
  extremes(x, count, low, high);
  const float scale = std::max((high - low) / 255, 0x1p-126F), min = std::nearbyint(low * (1 / scale));
  return {.quantization = {.inverse_scale = 1 / scale, .min = min, .max = min + 255}, .scale = scale};
}

bool Set::fits_int8(int64_t inputs) const { return inputs <= 1 << 16; }

void Set::convert_int8(const int8_t* x, int64_t count, int16_t zero_point, std::byte* y) const {
  if (signed_bytes) return static_cast<void>(std::copy_n(x, count, reinterpret_cast<int8_t*>(y)));
  if (gemm_bytes) return flip_sign_bits(x, count, reinterpret_cast<int8_t*>(y));
  widen(x, count, zero_point, reinterpret_cast<int16_t*>(y));
}

OperandScale Set::quantize_int8(const float* x, int64_t count, std::byte* y) const {
  const auto [quantization, scale] = choose_quantization(x, count);
  if (!gemm_bytes) {
    quantize_i16(x, count, quantization, reinterpret_cast<int16_t*>(y));
    return {.scale = scale, .zero = 0};
  }
  // After minus infinity, the minimum is NaN.
  const int32_t zero = quantization.min <= 0 ? static_cast<int32_t>(-quantization.min) : 128;
  auto* bytes = reinterpret_cast<int8_t*>(y);
  quantize(x, count, quantization, static_cast<float>(zero - 128), bytes);
  if (signed_bytes) return {.scale = scale, .zero = zero - 128};
  flip_sign_bits(bytes, count, bytes);
  return {.scale = scale, .zero = zero};
}

int32_t Set::int8_zero(int16_t zero_point) const {
  if (!gemm_bytes) return 0;
  return signed_bytes ? zero_point : zero_point + 128;
}

bool Set::fits_int4(int64_t group) const { return group % int4_group == 0; }

// With room for the RowScale.
int64_t Set::int4_row_bytes(int64_t k) const { return k + int4_group; }

void Set::quantize_int4_row(const float* x, int64_t k, std::byte* y) const {
  const auto [quantization, scale] = choose_quantization(x, k);
  const RowScale row_scale{.scale = scale, .offset = signed_bytes ? quantization.min + 128 : quantization.min};
  if (signed_bytes)
    quantize(x, k, quantization, -row_scale.offset, reinterpret_cast<int8_t*>(y));
  else
    quantize_u8(x, k, quantization, reinterpret_cast<uint8_t*>(y));
  std::memcpy(y + k, &row_scale, sizeof row_scale);
}

void Set::unpack_int4(const Weights& w, int64_t output, float* y) const {
  const Int4Column column(*this, w, output);
  for (int64_t g = 0; g < w.k / int4_group; ++g) {
    float scale = 0;
    std::memcpy(reinterpret_cast<char*>(&scale) + 4 - column.scale_bytes, column.scale(g), column.scale_bytes);
    for (int p = 0; p < 4; ++p) {
      uint32_t both = 0;
      std::memcpy(&both, column.quad(g, p), 4);
      both ^= nibble_flips(*this);
      for (const int shift : {0, 8, 16, 24, 4, 12, 20, 28})
        *y++ = static_cast<float>(static_cast<int>(both >> shift & 15) - 8) * scale;
    }
  }
}

// The integers are multiplied as floats, which is exact while their sums stay under 2^24.
bool Set::fits_int8_depthwise(int64_t taps) const { return taps * 255 * 128 <= 1 << 24; }

// A narrow group does too little with each patch to repay copying it. But with four lanes, grouped() spends more still
// on loading one input into all of them.
bool Set::prefers_grouped(int64_t group_inputs, int64_t group_outputs) const {
  return lanes >= 8 && group_outputs % lanes == 0 && std::max(group_inputs, group_outputs) <= 32;
}

// As [taps, channels, 4], with a zero under each column of three.
std::vector<int8_t> Set::depthwise_columns(const float* filter, int64_t height, int64_t taps, int64_t channels) const {
  if (!signed_bytes || height != 3 || taps != 3) return {};
  std::vector<int8_t> columns(taps * channels * 4);
  for (int64_t row = 0; row < height; ++row)
    for (int64_t at = 0; at < taps * channels; ++at) columns[at * 4 + row] = static_cast<int8_t>(*filter++);
  return columns;
}

// With fewer channels the transforms cost more than they save, and with fewer tiles so does reading the weights.
bool Set::prefers_winograd(int64_t channels, int64_t outputs, int64_t tile_count) const {
  return std::min(channels, outputs) >= 24 && tile_count >= 12;
}

void Set::winograd_multiply(const Weights& w, const Blocking& blocks, const float* inputs, int64_t tile_count,
                            int64_t column, int64_t columns, float* products) const {
  for (int64_t point = 0; point < winograd_points; ++point)
    gemm({.m = tile_count,
          .n = columns,
          .k = w.k,
          .a = inputs + point * blocks.input_stride,
          .a_stride = w.k,
          .panels = winograd_panel(*this, w, point, column),
          .panel_bytes = w.panel_bytes,
          .c = products + point * blocks.product_stride,
          .c_stride = blocks.band});
}

void Set::multiply_packed(Gemm g, const float* packed, int64_t k, int64_t row, int64_t column) const {
  g.panels = packed + column * k + row * panel_width;
  g.panel_bytes = k * panel_width * 4;
  gemm(g);
}

int64_t Set::matmul_rows(int64_t m) const {
  return std::min(round_up(divide_round_up(m, divide_round_up(m, 60)), tile_sizes.gemm_rows), max_matmul_rows);
}

// Whole cache lines.
int64_t Set::padded_stride(int64_t n) const { return n / 16 * 16 + 16; }

}  // namespace ptec::kernels
