// Single-threaded loops on plain memory. Strides count elements. No kernel needs alignment, or touches anything
// outside its arrays, and outputs may overlap inputs only where that is said. All keep NaNs.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace ptec::kernels {

constexpr int64_t divide_round_up(int64_t count, int64_t size) { return (count + size - 1) / size; }
constexpr int64_t round_up(int64_t count, int64_t size) { return divide_round_up(count, size) * size; }

// What is done to each sum before it is stored: y = clamp(sum * scale + bias + addend). Any pointer may be null.
struct Epilogue {
  const float *scales = nullptr, *bias = nullptr;  // One for each column or channel.
  const float* addend = nullptr;                   // Laid out as the result, which it may be.
  float min = -INFINITY, max = INFINITY;
};

// Gives quantized values, less the zero point: round(clamp(x * inverse_scale, min, max)), half to even. NaN gives
// `min`.
struct Quantization {
  float inverse_scale, min, max;
};

// Where an integer layer's result goes as i8, laid out as its floats would be. It stands in for the addend and the
// clamp of an Epilogue, and gives what fake_quantize(), dequantize(), add() and quantize() would in turn.
struct Requantization {
  int8_t* y = nullptr;  // Null if floats are stored.
  Quantization output = {};
  float zero_point = 0;
  Quantization inner = {};  // Unless inner_scale is 0, a QDQ pair on the layer's own result, before anything is added.
  float inner_scale = 0;
  const int8_t* addend = nullptr;  // May be null, but not `y`.
  float addend_zero_point = 0, addend_scale = 0;
};

// c [m, n] = a [m, k] by b [k, n]. No result depends on m or n, so a product can be cut into blocks in any way.
// In gemm(), `a` is f32 and a panel is f32 [k, panel_width]. In gemm_i16(), k and a_stride count pairs: `a` is i16
// within ±255, a panel is i8 [k, panel_width, 2], and the sums are exact for k up to 2^15.
// In gemm_bytes(), they count fours, up to 2^14, and k is whole runs of Set::byte_run. `a` is bytes, and a panel is the
// sum of each column's weights, as i32, and then i8 [runs, panel_width, byte_run].
struct Gemm {
  int64_t m, n, k;
  const void* a;
  int64_t a_stride;
  const void* panels;
  int64_t panel_bytes;  // From one panel to the next.
  float* c;
  int64_t c_stride;
  Epilogue epilogue = {};
  const float* row_scales = nullptr;   // For integers and bytes: one more factor for each row.
  const int32_t* row_zeros = nullptr;  // For gemm_bytes(): the byte that stands for 0 in each row.
  Requantization requantization = {};  // For integers and bytes, instead of `c`.
};

// One row of the result of a channels-last convolution: a depthwise one with at least `lanes` channels, or one in
// groups.
struct DirectConv {
  const void* const* rows;                         // [height]: the input's rows under the window, null for padding.
  int64_t height, taps, stride, dilation, before;  // All but the first are along the row.
  int64_t width, outputs, channels;                // Of an input row, and of the result's.
  const float* filter;                             // [height, taps, channels]
  float zero_point;                                // For i8 rows.
  const void* padding;                             // A pixel that stands for zeros.
  float* y;
  Epilogue epilogue = {};                  // The addend may not be `y`.
  Requantization requantization = {};      // For i8 rows, instead of `y`.
  const int8_t* filter_columns = nullptr;  // For i8 rows: from Set::depthwise_columns(), unless that gave none.
  // For grouped(), whose filter is [height, group_inputs, taps, all outputs]. The second is whole vectors.
  int64_t group_inputs = 1, group_outputs = 1;
};

// A pixel that lies between two others: first * (1 - weight) + second * weight. They are counted in pixels.
struct Neighbours {
  int64_t first, second;
  float weight;
};

// How a weight is held in a panel. An i4 byte has row 2p in its low half and row 2p + 1 in its high one, each plus 8.
enum class Format : uint8_t { f32, f16, bf16, i8, i4 };

// Products of dynamically quantized rows with 4-bit weights, whose scales hold for `int4_group` inputs.
// A row of `a` is k quantized values, u8, and then a RowScale. A panel starts with the sum of each column's real
// weights, as f32. Then, for each group, come the columns' scales and bytes [4, panel_width, 4]. Byte [p, j, q] has
// column j's weight 8p + q in its low half and 8p + 4 + q in its high one, each plus 8.
// With Set::signed_bytes, the values are i8, and the weights are in two's complement.
constexpr int64_t int4_group = 32;
struct RowScale {
  float scale, offset;  // q stands for (q + offset) * scale.
};

// Rows of queries against a block of one head's keys or values, read in place from the KV cache.
struct KvBlock {
  int64_t rows, count, width;
  const float* const* queries;  // [rows], each `width` long.
  const float* entries;         // [count, width]
  int64_t stride;
  float* scores;  // [rows, count]
  int64_t scores_stride;
  const uint16_t* halves = nullptr;  // In place of `entries`, if the cache is f16.
};

// `y` may be `x`.
using UnaryKernel = void (*)(const float* x, int64_t count, float* y);
// An operand's step is 1, or 0 to repeat its one element. `y` may be one whose step is 1.
using BinaryKernel = void (*)(const float* a, int64_t a_step, const float* b, int64_t b_step, int64_t count, float* y);
// Combines `taps` pixels, channel by channel.
using PoolKernel = void (*)(const float* const* pixels, int64_t taps, int64_t channels, float* y);

// How a layer with constant weights is computed. This decides how they are packed, and what a row of `a` is.
enum class Algorithm : uint8_t {
  f32,       // Rows of floats. Narrow weights stay narrow, and are expanded one panel at a time.
  int8,      // Rows from Set::convert_int8() or Set::quantize_int8(). The caller's epilogue has the weights' scales.
  int4,      // Rows from Set::quantize_int4_row().
  winograd,  // F(4x4, 3x3), on f32 filters [outputs, 3, 3, channels].
};

// The scales of symmetric quantized weights: one for all, or one for each `group` inputs of each output.
struct WeightScales {
  const float* values = nullptr;
  int64_t count = 0, group = 0;
};

// A layer's weights, as dense rows [matrices, outputs, inputs]. In those, an i4 takes a whole i8.
struct WeightShape {
  Algorithm algorithm;
  Format format;
  int64_t matrices, outputs, inputs;
};

// The same weights, packed. Set::lay_out() fills this in, and the caller then points `data` at `bytes` zeros.
struct Weights {
  WeightShape shape;
  std::byte* data = nullptr;
  int64_t bytes = 0, scratch_bytes = 0;  // The second is for Set::multiply().
  int64_t k = 0, operand_bytes = 4;      // The elements in a row of `a`, padding included, and the size of each.

  // Only the kernels read these.
  Format format = Format::f32;          // Of the panels. For int4, of the scales in them.
  int64_t panels = 0, panel_bytes = 0;  // Of one matrix.
  int64_t scale_group = 0;              // If f32 expands integers, their scales [panel, group, column] come last.
};

// How a product is cut into tasks. Each has `rows` by `columns` results, and works out `band` columns at a time.
struct Blocking {
  int64_t rows, columns, band;
  // For Winograd, whose rows are tiles: the floats between the points of its transformed inputs, and of its products.
  int64_t input_stride = 0, product_stride = 0;
};
// No set asks for more rows in a task: of an f32 or int8 layer, of a product of activations, and of a KvBlock.
constexpr int64_t max_layer_rows = 210, max_matmul_rows = 66, max_kv_block_rows = 16;
// Winograd makes a square tile of results from a square patch of pixels, each of which becomes one point.
constexpr int64_t winograd_tile = 4, winograd_patch = 6, winograd_points = winograd_patch * winograd_patch;

// The sizes that suit a set's kernels. The defaults suit every set so far.
struct TileSizes {
  int64_t gemm_rows = 1;           // Of a micro-kernel's tile.
  int64_t decode_queries = 4;      // Up to this many queries do not repay the packing of keys and values.
  int64_t decode_keys = 256;       // In a KvBlock.
  int64_t transpose_columns = 64;  // For one call of transpose().
  int64_t sum_columns = 64;        // For one call of sum_rows().
};

struct DynamicQuantization {
  Quantization quantization;
  float scale;
};

// What the elements of an int8 product's `a` stand for.
struct OperandScale {
  float scale;
  int32_t zero;  // For Gemm::row_zeros. Padding is filled with this byte.
};

// The kernels of one instruction set. Its member functions are all that a caller needs to know of its layouts.
struct Set {
  // Layers with constant weights.
  Weights lay_out(const WeightShape& shape, const WeightScales& scales) const;
  // Packs `count` rows of one matrix. `first` counts the rows of all matrices, and starts a panel of its own. Threads
  // may pack different rows at once. Returns false if a 4-bit weight is outside -8 to 7.
  bool pack_weights(const Weights& w, const WeightScales& scales, int64_t first, int64_t count,
                    const std::byte* rows) const;
  // For m rows. `copies_rows` says that each task has to gather its rows first, so that tasks should not share any.
  Blocking blocking(const Weights& w, int64_t m, int64_t threads, bool copies_rows = false) const;
  // By one matrix's outputs from `column` on, which starts a panel. It fills in g's k and panels, and g.a_stride counts
  // operands. Not for Winograd.
  void multiply(const Weights& w, Gemm g, int64_t matrix, int64_t column, std::byte* scratch) const;

  // The 256 levels that span these floats and 0.
  DynamicQuantization choose_quantization(const float* x, int64_t count) const;
  // Whether an int8 product's sums are exact at this depth.
  bool fits_int8(int64_t inputs) const;
  // Whether statically quantized values are operands as they are.
  bool takes_int8_as_stored() const { return signed_bytes; }
  // These two write operands for an int8 product, from statically quantized values and from floats.
  void convert_int8(const int8_t* x, int64_t count, int16_t zero_point, std::byte* y) const;
  OperandScale quantize_int8(const float* x, int64_t count, std::byte* y) const;
  // OperandScale::zero, for what convert_int8() writes.
  int32_t int8_zero(int16_t zero_point) const;

  // Whether an int4 product takes weights with a scale for each `group` inputs.
  bool fits_int4(int64_t group) const;
  // A row of k floats, dynamically quantized, takes this many bytes, which is less than the floats do.
  int64_t int4_row_bytes(int64_t k) const;
  void quantize_int4_row(const float* x, int64_t k, std::byte* y) const;
  // The real weights of one output.
  void unpack_int4(const Weights& w, int64_t output, float* y) const;

  bool fits_depthwise(int64_t channels) const { return channels >= lanes; }
  // Whether grouped() is quicker than a product for each group.
  bool prefers_grouped(int64_t group_inputs, int64_t group_outputs) const;
  bool fits_int8_depthwise(int64_t taps) const;
  // A filter [height, taps, channels] of integers, as dot products take it. Empty if none of the set's would.
  std::vector<int8_t> depthwise_columns(const float* filter, int64_t height, int64_t taps, int64_t channels) const;
  bool prefers_winograd(int64_t channels, int64_t outputs, int64_t tile_count) const;
  // Multiplies winograd_in()'s rows [point, tile, channel] by one band of the outputs, giving [point, tile, band].
  void winograd_multiply(const Weights& w, const Blocking& blocks, const float* inputs, int64_t tile_count,
                         int64_t column, int64_t columns, float* products) const;

  // Products of two activations. pack() makes this many floats of b [k, n], and may be called for each panel_width
  // columns, with the size of those before as the offset.
  int64_t packed_size(int64_t k, int64_t n) const { return k * round_up(n, panel_width); }
  // gemm() by the part of a packed b [k, ...] that starts at `row` and at `column`, which starts a panel.
  void multiply_packed(Gemm g, const float* packed, int64_t k, int64_t row, int64_t column) const;
  // How many of m rows a task should have, and the stride for a temporary result with n columns.
  int64_t matmul_rows(int64_t m) const;
  int64_t padded_stride(int64_t n) const;

  const char* name;
  int64_t lanes, panel_width;
  TileSizes tile_sizes;
  // For gemm_bytes() and int4_gemm(): whether `a` is i8, as Arm's products want it, or u8, as x86's do.
  bool signed_bytes = false;
  int64_t byte_run = 4;  // How many of a column's weights lie together in a panel of gemm_bytes().

  // b [k, n], or [n, k] if `transposed`, to [n / panel_width, k, panel_width], filled out with zeros.
  void (*pack)(const float* b, int64_t stride, bool transposed, int64_t k, int64_t n, float* panels);
  void (*gemm)(const Gemm&);
  void (*gemm_i16)(const Gemm&);
  // At least twice as quick as that. Null if the CPU cannot sum products of bytes without saturating.
  void (*gemm_bytes)(const Gemm&) = nullptr;
  // gemm() for one row and panels of f32, f16 or bf16. It gives what a call for each `depth` of k would, if each added
  // to the one before and only the last clamped.
  void (*row_gemm)(const Gemm&, Format format, int64_t depth);
  // k is whole groups, and a_stride counts bytes. Scales are f32 or bf16. `scratch` has 2 * k * panel_width bytes.
  void (*int4_gemm)(const Gemm&, Format scales, void* scratch);
  // The first fills in the scores from keys. The second sums values, weighted by them, into y [rows, width].
  void (*attention_scores)(const KvBlock&);
  void (*attention_values)(const KvBlock&, float* y);
  // RoPE. With a and b as the halves of x: x * cosines + concat(-b, a) * sines.
  void (*rope)(const float* x, const float* cosines, const float* sines, int64_t half, float* y);
  // The first k rows of a panel as f32. Integers are multiplied by `scales`, one for each column. For i4, k is even.
  void (*expand)(Format format, const void* panel, int64_t k, const float* scales, float* y);
  // Between f16 and f32. The first takes rows that lie a stride apart, and the second rounds half to even.
  void (*from_halves)(const uint16_t* x, int64_t x_stride, int64_t rows, int64_t columns, float* y, int64_t y_stride);
  void (*to_halves)(const float* x, int64_t count, uint16_t* y);
  void (*transpose)(const float* x, int64_t x_stride, int64_t rows, int64_t columns, float* y, int64_t y_stride);
  // `count` runs of `bytes` each. It is far quicker than memcpy() for short ones.
  void (*copy_runs)(const std::byte* x, int64_t x_stride, int64_t count, int64_t bytes, std::byte* y, int64_t y_stride);

  // Winograd's F(4x4, 3x3). The first takes 6 x 6 pixels to 36 rows, `stride` apart. The second takes such rows to 4 x
  // 4 pixels, at `y` plus each of `offsets` that is not negative.
  void (*winograd_in)(const float* const* pixels, int64_t channels, float* rows, int64_t stride);
  void (*winograd_out)(const float* rows, int64_t stride, int64_t channels, const int64_t* offsets, float* y,
                       const Epilogue&);
  void (*depthwise)(const DirectConv&);
  void (*depthwise_i8)(const DirectConv&);
  void (*grouped)(const DirectConv&);  // For 3 x 3 windows with a stride of 1, or of 2 and no dilation.
  PoolKernel max_pool, average_pool;
  // Makes `count` pixels from those at `x`.
  void (*interpolate)(const float* x, const Neighbours* neighbours, int64_t count, int64_t channels, float* y);

  BinaryKernel add, sub, mul, div, minimum, maximum;
  UnaryKernel abs, neg, sqrt, rsqrt, exp, sigmoid, tanh, gelu, gelu_tanh, silu, hardswish, hardsigmoid;
  void (*clamp)(const float* x, int64_t count, float min, float max, float* y);
  // The first is a QDQ pair: it multiplies the quantized values by `scale`. The second adds the zero point.
  void (*fake_quantize)(const float* x, int64_t count, Quantization, float scale, float* y);
  void (*quantize)(const float* x, int64_t count, Quantization, float zero_point, int8_t* y);
  // Quantized values less `min`, which is 255 below `max`. The count is whole groups.
  void (*quantize_u8)(const float* x, int64_t count, Quantization, uint8_t* y);
  void (*quantize_i16)(const float* x, int64_t count, Quantization, int16_t* y);
  void (*dequantize)(const int8_t* x, int64_t count, float zero_point, float scale, float* y);
  void (*widen)(const int8_t* x, int64_t count, int16_t zero_point, int16_t* y);
  // Widens [low, high] to hold every element but NaNs.
  void (*extremes)(const float* x, int64_t count, float& low, float& high);

  // exp((x - max(x)) * scale) with a positive scale, and its sum. `y` may be `x`. If every element is minus infinity,
  // all are 0. Results under 1e-35 are 0 too.
  float (*exponentials)(const float* x, int64_t count, float scale, float* y);
  // `y` may be `x`.
  void (*log_softmax)(const float* x, int64_t count, float* y);
  // The gain and the bias may each be null.
  void (*norm)(const float* x, int64_t count, bool centered, double epsilon, const float* gain, const float* bias,
               float* y);
  double (*sum)(const float* x, int64_t count);
  // Of each column of x [rows, columns], times `scale`.
  void (*sum_rows)(const float* x, int64_t stride, int64_t rows, int64_t columns, float scale, float* y);

  // Does nothing but multiply and add, and returns how many operations that was.
  double (*fma_loop)(int64_t rounds);
};

// For any CPU. On AArch64 it is NEON.
const Set& portable();
// Each is null if this CPU lacks it.
const Set* avx2();
const Set* avx512();
const Set* avx512_vnni();
const Set* neon_dotprod();
const Set* neon_i8mm();

// Those that this CPU has, the quickest first.
std::vector<const Set*> available();
// Whether a few products and functions come out right.
bool passes_self_test(const Set& set);
// The quickest set that passes, unless one is forced.
const Set& chosen();
// For tests. Null undoes it.
void force(const Set* set);

}  // namespace ptec::kernels
