// Single-threaded loops on plain memory. Strides count elements. No kernel needs alignment, or touches anything
// outside its arrays, and outputs may overlap inputs only where that is said. All keep NaNs.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

namespace ptec::kernels {

// What is done to each sum before it is stored: y = clamp(sum * scale + bias + addend). Any pointer may be null.
struct Finish {
  const float *scales = nullptr, *bias = nullptr;  // One for each column or channel.
  const float* addend = nullptr;                   // Laid out as the result, which it may be.
  float min = -INFINITY, max = INFINITY;
};

// Levels, less the zero point: round(clamp(x * inverse_scale, min, max)), half to even. NaN gives `min`.
struct Rounding {
  float inverse_scale, min, max;
};

// Where an integer layer's result goes as i8, laid out as its floats would be. It stands in for the addend and the
// clamp of a Finish, and gives what round(), dequantize(), add() and quantize() would in turn.
struct ByteResult {
  int8_t* y = nullptr;  // Null if floats are stored.
  Rounding rounding = {};
  float zero_point = 0;
  Rounding first = {};  // Unless its scale is 0, the layer's own result is rounded before anything is added.
  float first_scale = 0;
  const int8_t* addend = nullptr;  // May be null, but not `y`.
  float addend_zero_point = 0, addend_scale = 0;
};

// c [m, n] = a [m, k] by b [k, n]. No result depends on m or n, so a product can be cut into blocks in any way.
// In gemm(), `a` is f32 and a panel is f32 [k, panel_width]. In integer_gemm(), k and a_stride count pairs: `a` is i16
// within ±255, a panel is i8 [k, panel_width, 2], and the sums are exact for k up to 2^15.
// In byte_gemm(), they count fours, up to 2^14: `a` is u8, and a panel is the sum of each column's weights, as i32,
// and then i8 [k, panel_width, 4].
struct Gemm {
  int64_t m, n, k;
  const void* a;
  int64_t a_stride;
  const void* panels;
  int64_t panel_bytes;  // From one panel to the next.
  float* c;
  int64_t c_stride;
  Finish finish = {};
  const float* row_scales = nullptr;   // For integers and bytes: one more factor for each row.
  const int32_t* row_zeros = nullptr;  // For byte_gemm(): the byte that stands for 0 in each row.
  ByteResult bytes = {};               // For integers and bytes, instead of `c`.
};

// One row of the result of a channels-last depthwise convolution, with at least `lanes` channels.
struct Depthwise {
  const void* const* rows;                         // [height]: the input's rows under the window, null for padding.
  int64_t height, taps, stride, dilation, before;  // All but the first are along the row.
  int64_t width, outputs, channels;                // Of an input row, and of the result's.
  const float* filter;                             // [height, taps, channels]
  float zero_point;                                // For i8 rows.
  float* y;
  Finish finish = {};     // The addend may not be `y`.
  ByteResult bytes = {};  // For i8 rows, instead of `y`.
};

// How a weight is held in a panel. An i4 byte has row 2p in its low half and row 2p + 1 in its high one, each plus 8.
enum class Format : uint8_t { f32, f16, bf16, i8, i4 };

// Products of rows that are rounded to bytes with 4-bit weights, whose scales hold for `nibble_group` inputs.
// A row of `a` is k levels, u8, and then a RowScale. A panel starts with the sum of each column's real weights, as f32.
// Then, for each group, come the columns' scales and bytes [4, panel_width, 4]. Byte [p, j, q] has column j's weight
// 8p + q in its low half and 8p + 4 + q in its high one, each plus 8.
constexpr int64_t nibble_group = 32;
struct RowScale {
  float scale, least;  // A level stands for (level + least) * scale.
};

// Rows of queries against a run of one head's keys or values, where they lie.
struct Lookup {
  int64_t rows, count, width;
  const float* const* queries;  // [rows], each `width` long.
  const float* entries;         // [count, width]
  int64_t stride;
  float* scores;  // [rows, count]
  int64_t scores_stride;
};

// `y` may be `x`.
using Map = void (*)(const float* x, int64_t count, float* y);
// An operand's step is 1, or 0 to repeat its one element. `y` may be one whose step is 1.
using Zip = void (*)(const float* a, int64_t a_step, const float* b, int64_t b_step, int64_t count, float* y);
// Combines `taps` pixels, channel by channel.
using Fold = void (*)(const float* const* pixels, int64_t taps, int64_t channels, float* y);

// The kernels of one instruction set.
struct Set {
  const char* name;
  int64_t lanes, panel_width;
  // b [k, n], or [n, k] if `transposed`, to [n / panel_width, k, panel_width], filled out with zeros.
  void (*pack)(const float* b, int64_t stride, bool transposed, int64_t k, int64_t n, float* panels);
  void (*gemm)(const Gemm&);
  void (*integer_gemm)(const Gemm&);
  // Twice as quick as that. Null if the CPU cannot sum products of bytes without saturating.
  void (*byte_gemm)(const Gemm&) = nullptr;
  // gemm() for one row and panels of f32, f16 or bf16. It gives what a call for each `depth` of k would, if each added
  // to the one before and only the last clamped.
  void (*row_gemm)(const Gemm&, Format format, int64_t depth);
  // k is whole groups, and a_stride counts bytes. Scales are f32 or bf16. `scratch` has 2 * k * panel_width bytes.
  void (*nibble_gemm)(const Gemm&, Format scales, void* scratch);
  // The first fills in the scores. The second adds up the entries by them, into y [rows, width].
  void (*score)(const Lookup&);
  void (*blend)(const Lookup&, float* y);
  // With a and b as the halves of x: x * cosines + concat(-b, a) * sines.
  void (*rotate)(const float* x, const float* cosines, const float* sines, int64_t half, float* y);
  // The first k rows of a panel as f32. Integers are multiplied by `scales`, one for each column. For i4, k is even.
  void (*expand)(Format format, const void* panel, int64_t k, const float* scales, float* y);
  void (*transpose)(const float* x, int64_t x_stride, int64_t rows, int64_t columns, float* y, int64_t y_stride);

  // Winograd's F(4x4, 3x3). The first takes 6 x 6 pixels to 36 rows, `stride` apart. The second takes such rows to 4 x
  // 4 pixels, at `y` plus each of `offsets` that is not negative.
  void (*winograd_in)(const float* const* pixels, int64_t channels, float* rows, int64_t stride);
  void (*winograd_out)(const float* rows, int64_t stride, int64_t channels, const int64_t* offsets, float* y,
                       const Finish&);
  void (*depthwise)(const Depthwise&);
  void (*integer_depthwise)(const Depthwise&);
  Fold max_pool, average_pool;

  Zip add, sub, mul, div, minimum, maximum;
  Map abs, neg, sqrt, rsqrt, exp, sigmoid, tanh, gelu, gelu_tanh, silu, hardswish, hardsigmoid;
  void (*clamp)(const float* x, int64_t count, float min, float max, float* y);
  // Levels times `scale`; and levels plus the zero point.
  void (*round)(const float* x, int64_t count, Rounding, float scale, float* y);
  void (*quantize)(const float* x, int64_t count, Rounding, float zero_point, int8_t* y);
  // Levels less `min`, which is 255 below `max`. The count is whole groups.
  void (*quantize_unsigned)(const float* x, int64_t count, Rounding, uint8_t* y);
  void (*quantize_wide)(const float* x, int64_t count, Rounding, int16_t* y);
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
  double (*burn)(int64_t rounds);
};

// For any CPU. On AArch64 it is NEON.
const Set& portable();
// Each is null if this CPU lacks it.
const Set* avx2();
const Set* avx512();
const Set* avx512_vnni();

// Those that this CPU has, the quickest first.
std::vector<const Set*> available();
// Whether a few products and functions come out right.
bool passes_self_test(const Set& set);
// The quickest set that passes, unless one is forced.
const Set& chosen();
// For tests. Null undoes it.
void force(const Set* set);

}  // namespace ptec::kernels
