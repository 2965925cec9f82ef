// Convolution and pooling in one or two dimensions. The work is done channels-last, whatever the op's layout.
#include <algorithm>

#include "engine/fast_path.h"
#include "ops/conv.h"
#include "ops/pool.h"

namespace ptec {
namespace {

// A window over an image, and the result that it fills. One dimension is taken as two, with a height of 1.
class Sweep {
 public:
  Sweep(const Machine& machine, const Window& window, const Ints& size, const Frame& f)
      : machine_(machine), window_(window.rank() == 1 ? window.raised() : window), sizes_(f.sizes()) {
    const Tensor& x = f.in[0];
    const int64_t last = window.spatial_axis(window.rank() - 1);
    const bool flat = window.rank() == 1;
    in_ = {flat ? 1 : x.size(last - 1), x.size(last)};
    out_ = {flat ? 1 : sizes_[last - 1], sizes_[last]};
    size_ = {flat ? 1 : size[0], size.back()};
    channels = x.size(window.channel_axis());
    outputs = sizes_[window.channel_axis()];
    pixels = x.size(0) * out_.height * out_.width;
    taps = product(size);
    input = window.channels_last ? x : machine.transposed(x, channels, in_.height * in_.width, {x.count()});
    output = Tensor(DType::f32, {pixels, outputs});
  }

  // Whether each result comes from the input pixel at its own position.
  bool pointwise() const { return taps == 1 && !window_.padded() && window_.stride == Ints{1, 1}; }

  // Lists the input pixels under the window of one result, with `padding` for those outside.
  void find(int64_t pixel, const float* padding, std::vector<const float*>& sources) const {
    const int64_t row = pixel / out_.width, image = row / out_.height;
    const int64_t top = row % out_.height * window_.stride[0] - window_.before[0];
    const int64_t left = pixel % out_.width * window_.stride[1] - window_.before[1];
    sources.resize(taps);
    const float** source = sources.data();
    for (int64_t i = 0; i < size_.height; ++i)
      for (int64_t j = 0; j < size_.width; ++j) {
        const int64_t y = top + i * window_.dilation[0], x = left + j * window_.dilation[1];
        const bool inside = y >= 0 && y < in_.height && x >= 0 && x < in_.width;
        *source++ = inside ? input.data<float>() + ((image * in_.height + y) * in_.width + x) * channels : padding;
      }
  }

  // Calls `fold` with each result's sources, and the place for it.
  template <class Fold>
  void each_pixel(const float* padding, const Fold& fold) const {
    machine_.runs(pixels, taps * channels, [&](int64_t first, int64_t end) {
      std::vector<const float*> sources;
      for (int64_t pixel = first; pixel < end; ++pixel) {
        find(pixel, padding, sources);
        fold(sources, output.data<float>() + pixel * outputs);
      }
    });
  }

  // The output, in the op's layout.
  Tensor result() const {
    return window_.channels_last ? output.reshaped(sizes_)
                                 : machine_.transposed(output, out_.height * out_.width, outputs, sizes_);
  }

  int64_t channels, outputs, pixels, taps;
  Tensor input, output;

 private:
  const Machine& machine_;
  Window window_;
  Ints sizes_;
  struct {
    int64_t height, width;
  } in_, out_, size_;
};

Tensor pool(const Machine& machine, const Pool& op, const Frame& f) {
  const Sweep sweep(machine, op.window, op.size, f);
  const kernels::Fold fold = op.average ? machine.kernels.average_pool : machine.kernels.max_pool;
  sweep.each_pixel(nullptr, [&](std::vector<const float*>& sources, float* y) {
    std::erase(sources, nullptr);
    fold(sources.data(), std::ssize(sources), sweep.channels, y);
  });
  return sweep.result();
}

Tensor convolve_depthwise(const Machine& machine, const Sweep& sweep, const Frame& f) {
  const std::vector<float> zeros(sweep.channels);
  sweep.each_pixel(zeros.data(), [&](const std::vector<const float*>& sources, float* y) {
    machine.kernels.depthwise(sources.data(), sweep.taps, sweep.channels, f.in[1].data<float>(), optional_input(f, 2),
                              y);
  });
  return sweep.result();
}

// Each task copies the patches of a few pixels into rows, and multiplies those by part of one group's filter.
Tensor convolve(const Machine& machine, const Sweep& sweep, int64_t groups, const Frame& f) {
  const int64_t inputs = sweep.channels / groups, outputs = sweep.outputs / groups, k = sweep.taps * inputs;
  const int64_t down = blocks_of(sweep.pixels, block_rows), across = blocks_of(outputs, block_columns);
  const std::vector<float> zeros(sweep.channels);
  const bool direct = sweep.pointwise();
  machine.each(groups * across * down, [&](int64_t task) {
    const int64_t group = task / (down * across), i = task % down * block_rows,
                  j = task / down % across * block_columns;
    const int64_t rows = std::min(block_rows, sweep.pixels - i), column = group * outputs + j;
    const Tensor patches(DType::f32, {direct ? 0 : rows, k});
    float* to = patches.data<float>();
    std::vector<const float*> sources;
    for (int64_t row = 0; row < patches.size(0); ++row) {
      sweep.find(i + row, zeros.data(), sources);
      for (const float* source : sources) to = std::copy_n(source + group * inputs, inputs, to);
    }
    machine.kernels.gemm(
        {rows, std::min(block_columns, outputs - j), k,
         direct ? sweep.input.data<float>() + i * sweep.channels + group * inputs : patches.data<float>(),
         direct ? sweep.channels : k, f.in[1].data<float>() + group * (f.in[1].count() / groups) + j * k,
         optional_input(f, 2, column), sweep.output.data<float>() + i * sweep.outputs + column, sweep.outputs});
  });
  return sweep.result();
}

}  // namespace

FastPath fast_window(const Node& node, const Machine& machine) {
  if (const auto* op = node.as<Pool>(); op && op->window.rank() <= 2)
    return {[&machine, op](const Frame& f) { return pool(machine, *op, f); }};
  const auto* op = node.as<Conv>();
  if (!op || op->transposed || op->window.rank() > 2 || !std::ranges::all_of(node.input(1).shape(), &Size::is_static))
    return {};
  const Ints filter = evaluate(node.input(1).shape(), {});
  Ints size;
  for (int64_t k = 0; k < op->window.rank(); ++k) size.push_back(filter[op->window.spatial_axis(k)]);
  const int64_t outputs = filter[0], inputs = filter[op->window.channel_axis()], taps = product(size);
  const bool depthwise = inputs == 1 && outputs == op->groups;
  const auto run = [=, &machine](const Frame& f) {
    const Sweep sweep(machine, op->window, size, f);
    return depthwise ? convolve_depthwise(machine, sweep, f) : convolve(machine, sweep, op->groups, f);
  };
  const auto pack = [=, &machine](const Tensor& w) {
    if (depthwise) return machine.transposed(w, outputs, taps, {taps, outputs});
    const Ints rows{op->groups, outputs / op->groups, taps * inputs};
    return machine.packed(op->window.channels_last ? w.reshaped(rows) : machine.transposed(w, inputs, taps, rows),
                          true);
  };
  return {run, pack, fmt::format("filter {} {}", op->groups, op->window.channels_last)};
}

}  // namespace ptec
