// Times every kernel of every set that this CPU has, on data that stays in the caches. Items are arithmetic operations
// for products, convolutions and fma_loop, and elements read for the rest.
#include "kernels/kernels.h"

#include <benchmark/benchmark.h>

#include <functional>
#include <string>
#include <tuple>

namespace ptec::kernels {
namespace {

constexpr int64_t capacity = 1 << 20, count = 4096, channels = 128;

// No kernel writes to an input, so values never drift to where they are slow.
struct Data {
  alignas(64) float a[capacity], b[capacity], y[capacity], positive[count];
  alignas(64) int8_t bytes[capacity], out_bytes[count];
  alignas(64) int16_t shorts[capacity], out_shorts[count];
  const float* pixels[36];
  int64_t offsets[16];
  int32_t zeros[count];
} data;

void fill_data() {
  for (int64_t k = 0; k < capacity; ++k) {
    data.shorts[k] = static_cast<int16_t>(k * 37 % 511 - 255);
    data.bytes[k] = static_cast<int8_t>(k * 29 % 256 - 128);
    data.a[k] = data.shorts[k] / 64.0F;
    data.b[k] = (data.bytes[k] + 0.5F) / 128;
  }
  for (int64_t k = 0; k < count; ++k) data.positive[k] = std::abs(data.b[k]);
  for (int64_t k = 0; k < 36; ++k) data.pixels[k] = data.a + k * channels;
  for (int64_t k = 0; k < 16; ++k) data.offsets[k] = k * channels;
}

void add(const Set& set, const std::string& name, double items, const std::function<void()>& call) {
  benchmark::RegisterBenchmark((name + "/" + set.name).c_str(), [=](benchmark::State& state) {
    while (state.KeepRunning()) call();
    state.SetItemsProcessed(static_cast<int64_t>(items) * state.iterations());
  });
}

void add_products(const Set& set) {
  // One token, a late convolution, a transformer's projection, and sizes that fit no tile.
  const std::tuple<int64_t, int64_t, int64_t> shapes[] = {{1, 768, 768}, {49, 512, 512}, {192, 384, 384}, {67, 37, 54}};
  for (const auto& [m, n, k] : shapes) {
    const std::string shape = std::to_string(m) + "x" + std::to_string(n) + "x" + std::to_string(k);
    const Epilogue epilogue{.bias = data.b, .min = 0};
    const Gemm floats{.m = m,
                      .n = n,
                      .k = k,
                      .a = data.a,
                      .a_stride = k,
                      .panels = data.b,
                      .panel_bytes = 4 * k * set.panel_width,
                      .c = data.y,
                      .c_stride = n,
                      .epilogue = epilogue};
    const Gemm integers{.m = m,
                        .n = n,
                        .k = k / 2,
                        .a = data.shorts,
                        .a_stride = k / 2,
                        .panels = data.bytes,
                        .panel_bytes = k * set.panel_width,
                        .c = data.y,
                        .c_stride = n,
                        .epilogue = epilogue};
    add(set, "gemm/" + shape, 2 * m * n * k, [=, &set] { set.gemm(floats); });
    add(set, "gemm_i16/" + shape, 2 * m * n * k, [=, &set] { set.gemm_i16(integers); });
    Gemm fours{.m = m,
               .n = n,
               .k = k / 4,
               .a = data.shorts,
               .a_stride = k / 4,
               .panels = data.bytes,
               .panel_bytes = (k / 4 + 1) * 4 * set.panel_width,
               .c = data.y,
               .c_stride = n,
               .epilogue = epilogue};
    fours.k -= fours.k % (set.byte_run / 4);
    fours.row_zeros = data.zeros;
    if (set.gemm_bytes) add(set, "gemm_bytes/" + shape, 2 * m * n * k, [=, &set] { set.gemm_bytes(fours); });
  }
  constexpr int64_t side = 192;
  add(set, "pack/plain", side * side, [&] { set.pack(data.a, side, false, side, side, data.y); });
  add(set, "pack/transposed", side * side, [&] { set.pack(data.a, side, true, side, side, data.y); });
  add(set, "transpose", side * side, [&] { set.transpose(data.a, side, side, side, data.y, side); });
  const std::pair<std::string, Format> formats[] = {
      {"f32", Format::f32}, {"f16", Format::f16}, {"bf16", Format::bf16}, {"i8", Format::i8}, {"i4", Format::i4}};
  for (const auto& [name, format] : formats)
    add(set, "expand/" + name, count,
        [&set, format = format] { set.expand(format, data.bytes, count / set.panel_width, data.b, data.y); });
}

void add_windows(const Set& set) {
  constexpr int64_t width = 28;
  static const void *float_rows[7], *byte_rows[7];
  for (int64_t i = 0; i < 7; ++i)
    float_rows[i] = data.a + i * width * channels, byte_rows[i] = data.bytes + i * width * channels;
  for (const auto& [taps, stride] : {std::pair{3, 1}, {3, 2}, {5, 1}, {5, 2}, {7, 1}, {7, 2}}) {
    const std::string form = std::to_string(taps) + "x" + std::to_string(taps) + "_stride" + std::to_string(stride);
    const DirectConv floats{.rows = float_rows,
                            .height = taps,
                            .taps = taps,
                            .stride = stride,
                            .dilation = 1,
                            .before = taps / 2,
                            .width = width,
                            .outputs = width / stride,
                            .channels = channels,
                            .filter = data.b,
                            .zero_point = 0,
                            .padding = data.zeros,
                            .y = data.y};
    DirectConv integers = floats;
    integers.rows = byte_rows;
    if (!set.depthwise_columns(data.b, taps, taps, channels).empty()) integers.filter_columns = data.bytes;
    const int64_t operations = floats.outputs * channels * taps * taps * 2;
    add(set, "depthwise/" + form, operations, [=, &set] { set.depthwise(floats); });
    add(set, "depthwise_i8/" + form, operations, [=, &set] { set.depthwise_i8(integers); });
  }
  add(set, "winograd_in", 36 * channels, [&] { set.winograd_in(data.pixels, channels, data.y, channels); });
  add(set, "winograd_out", 36 * channels,
      [&] { set.winograd_out(data.a, channels, channels, data.offsets, data.y, {}); });
  add(set, "max_pool", 9 * channels, [&] { set.max_pool(data.pixels, 9, channels, data.y); });
  add(set, "average_pool", 9 * channels, [&] { set.average_pool(data.pixels, 9, channels, data.y); });
}

void add_rows(const Set& set) {
  const std::pair<const char*, BinaryKernel> zips[] = {{"add", set.add},         {"sub", set.sub},
                                                       {"mul", set.mul},         {"div", set.div},
                                                       {"minimum", set.minimum}, {"maximum", set.maximum}};
  for (const auto& [name, zip] : zips)
    add(set, name, 2 * count, [zip = zip] { zip(data.a, 1, data.b, 1, count, data.y); });
  const std::pair<const char*, UnaryKernel> maps[] = {{"abs", set.abs},
                                                      {"neg", set.neg},
                                                      {"exp", set.exp},
                                                      {"sigmoid", set.sigmoid},
                                                      {"tanh", set.tanh},
                                                      {"gelu", set.gelu},
                                                      {"silu", set.silu},
                                                      {"gelu_tanh", set.gelu_tanh},
                                                      {"hardswish", set.hardswish},
                                                      {"hardsigmoid", set.hardsigmoid}};
  for (const auto& [name, map] : maps) add(set, name, count, [map = map] { map(data.a, count, data.y); });
  add(set, "sqrt", count, [&] { set.sqrt(data.positive, count, data.y); });
  add(set, "rsqrt", count, [&] { set.rsqrt(data.positive, count, data.y); });
  add(set, "clamp", count, [&] { set.clamp(data.a, count, 0, 6, data.y); });

  static constexpr Quantization quantization{.inverse_scale = 30, .min = -128, .max = 127};
  add(set, "fake_quantize", count, [&] { set.fake_quantize(data.a, count, quantization, 0.1F, data.y); });
  add(set, "quantize", count, [&] { set.quantize(data.a, count, quantization, 0, data.out_bytes); });
  add(set, "quantize_i16", count, [&] { set.quantize_i16(data.a, count, quantization, data.out_shorts); });
  add(set, "dequantize", count, [&] { set.dequantize(data.bytes, count, 3, 0.1F, data.y); });
  add(set, "widen", count, [&] { set.widen(data.bytes, count, 3, data.out_shorts); });
  add(set, "extremes", count, [&] { set.extremes(data.a, count, data.y[0], data.y[1]); });

  add(set, "exponentials", count, [&] { set.exponentials(data.a, count, 0.125F, data.y); });
  add(set, "log_softmax", count, [&] { set.log_softmax(data.a, count, data.y); });
  add(set, "norm", count, [&] { set.norm(data.a, count, true, 1e-5, data.b, data.b, data.y); });
  add(set, "sum", count, [&] { set.sum(data.a, count); });
  add(set, "sum_rows", count, [&] { set.sum_rows(data.a, channels, count / channels, channels, 1, data.y); });
  add(set, "fma_loop", set.fma_loop(count), [&] { set.fma_loop(count); });
}

}  // namespace
}  // namespace ptec::kernels

int main(int argc, char** argv) {
  using namespace ptec::kernels;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  fill_data();
  for (const Set* set : available()) add_products(*set), add_windows(*set), add_rows(*set);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
