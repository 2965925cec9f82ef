// Convolution as im2col and GEMM. Each task copies the patches of some pixels into rows, unless they are rows already,
// and multiplies those by part of one group's filter.
#include <algorithm>

#include "engine/convolution.h"
#include "engine/packed_weights.h"
#include "engine/patches.h"
#include "ops/quantize.h"

namespace ptec::inline engine {
namespace {

struct GemmConvolution {
  // The input as the kernels take it. If it is quantized dynamically, each block of pixels has a scale of its own.
  struct Operand {
    const std::byte* first;
    const kernels::OperandScale* scales = nullptr;
    int64_t pixels_per_scale = 1;
  };

  bool is_int8() const { return packed->weights.shape.algorithm == kernels::Algorithm::int8; }

  Operand operand(const Call& call) const {
    if (!is_int8() || (!dynamic && call.kernels.takes_int8_as_stored())) return {.first = call.at<std::byte>(slot)};
    const int64_t count = call(input_count), width = packed->weights.operand_bytes;
    if (!dynamic) {
      auto* operands = call.workers.shared.take<std::byte>(count * width);
      call.workers.parallel_ranges(count, 1, [&](int64_t first, int64_t end, Workspace&) {
        call.kernels.convert_int8(call.at<int8_t>(slot) + first, end - first, zero_point, operands + first * width);
      });
      return {.first = operands};
    }
    const int64_t size = call(block_size), blocks = size > 0 ? count / size : 0;
    auto* operands = call.workers.shared.take<std::byte>(count * width);
    auto* block_scales = call.workers.index.take<kernels::OperandScale>(blocks);
    call.workers.parallel_ranges(blocks, size, [&](int64_t first, int64_t end, Workspace&) {
      for (int64_t k = first; k < end; ++k)
        block_scales[k] = call.kernels.quantize_int8(call.at(slot) + k * size, size, operands + k * size * width);
    });
    return {.first = operands, .scales = blocks > 0 ? block_scales : nullptr, .pixels_per_scale = size / c.channels};
  }

  void operator()(const Call& call) const {
    const SlidingWindow::Sized s = c.sliding(call);
    const Operand x = operand(call);
    const kernels::Weights& w = packed->weights;
    const int64_t width = w.operand_bytes, k = w.k, m = s.pixels(), n = c.outputs / c.groups;
    const bool direct = pointwise && k * c.groups == c.channels;
    const kernels::Blocking blocks = call.kernels.blocking(w, m, call.workers.threads(), !direct);
    const int64_t column_blocks = divide_round_up(n, blocks.columns);
    const int32_t zero = is_int8() ? call.kernels.int8_zero(zero_point) : 0;
    const double cost = static_cast<double>(m * c.outputs) * static_cast<double>(k + 8);
    call.workers.parallel_for(
        divide_round_up(m, blocks.rows) * column_blocks * c.groups, cost, [&](int64_t task, Workspace& workspace) {
          const int64_t group = task % c.groups, block = task / c.groups;
          const int64_t first = block / column_blocks * blocks.rows, rows = std::min(blocks.rows, m - first);
          const int64_t start = block % column_blocks * blocks.columns, end = std::min(n, start + blocks.columns);
          const std::byte* a = x.first + group * (c.channels / c.groups) * width;
          float row_scales[kernels::max_layer_rows];
          int32_t row_zeros[kernels::max_layer_rows];
          std::fill_n(row_zeros, rows, zero);
          for (int64_t row = 0; x.scales && row < rows; ++row) {
            const int64_t pixel =
                pointwise ? first + row : (first + row) / (m / s.batch) * s.vertical.in * s.horizontal.in;
            const kernels::OperandScale& own = x.scales[pixel / x.pixels_per_scale];
            row_scales[row] = own.scale;
            row_zeros[row] = own.zero;
          }
          if (!direct) {
            auto* patches = workspace.operand.take<std::byte>(blocks.rows * k * width);
            Patches{.kernels = call.kernels,
                    .window = s,
                    .x = a,
                    .pixel = c.channels * width,
                    .tap = c.channels / c.groups * width,
                    .row_stride = k * width}
                .copy(first, rows, row_zeros, patches);
            a = patches;
          }
          for (int64_t column = start; column < end; column += blocks.band) {
            const int64_t columns = std::min(blocks.band, end - column), output = group * n + column,
                          at = first * c.outputs + output;
            const kernels::Requantization requantization =
                is_int8() ? epilogue.requantization(call, at) : kernels::Requantization{};
            kernels::Gemm g{
                .m = rows,
                .n = columns,
                .a = direct ? a + first * c.channels * width : a,
                .a_stride = direct ? c.channels : k,
                .c = epilogue.in_place() ? epilogue.place(call, at) : workspace.result.take(blocks.rows * blocks.band),
                .c_stride = epilogue.in_place() || requantization.y ? c.outputs : columns,
                .epilogue = epilogue.in_kernel(call, at),
                .row_scales = x.scales ? row_scales : nullptr,
                .row_zeros = row_zeros,
                .requantization = requantization};
            g.epilogue.bias = c.bias_from(output);
            g.epilogue.scales = scales.empty() ? nullptr : &scales[output];
            call.kernels.multiply(w, g, group, column, workspace.weights.take<std::byte>(w.scratch_bytes));
            if (!requantization.y) epilogue.complete(call, g.c, g.c_stride, rows, columns, at, c.outputs);
          }
        });
  }

  Convolution c;
  Epilogue epilogue;
  bool pointwise;
  std::shared_ptr<const PackedWeights> packed;
  int slot = -1;
  // For int8.
  Size input_count, block_size;  // The second is how many inputs share a dynamic scale.
  bool dynamic = false;
  int16_t zero_point = 0;
  std::vector<float> scales;
};

}  // namespace

FastStep convolve_gemm(const Convolution& c, const Epilogue& epilogue, Planner& planner) {
  GemmConvolution step{.c = c, .epilogue = epilogue, .pointwise = c.sliding.is_pointwise()};
  const Value quantized = int8_source(c.x);
  const auto* dynamic = c.x.from<RoundDynamic>();
  // A patch cannot have several scales.
  step.dynamic = dynamic && (step.pointwise || dynamic->axes >= 3);
  const bool integer = (quantized || step.dynamic) && row_scales(*c.filter.constant()) &&
                       planner.kernels.fits_int8(product(c.filter.shape(), 1).value());
  step.packed =
      PackedWeights::of(c.filter, integer ? kernels::Algorithm::int8 : kernels::Algorithm::f32, c.groups, planner);
  step.slot = planner.read(integer ? c.x.producer().input() : c.x);
  if (!integer) return step;
  step.input_count = c.x.type().count();
  step.scales = *row_scales(*c.filter.constant());
  if (step.dynamic) {
    step.block_size = product(c.x.shape(), c.x.rank() - dynamic->axes);
  } else {
    step.zero_point = static_cast<int16_t>(quantized.type().encoding->zero_points[0]);
    for (float& scale : step.scales) scale *= quantized.type().encoding->scales[0];
  }
  return step;
}

}  // namespace ptec::inline engine
