// The XNNPACK nodes for matrix products, norms, convolution, pooling and resizing.
#include <algorithm>

#include "backends/xnnpack/builders.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/resize.h"
#include "ops/shape.h"

namespace ptec::xnnpack {
namespace {

void build(Plan& p, const Node& n, const MatMul& op) {
  p.add({Kind::batch_matmul,
         {p.use(n.input(0)), p.weight(n.input(1))},
         p.use(n.output()),
         op.transpose_b ? xnn::transpose_b : 0});
}

void build(Plan& p, const Node& n, const Linear&) {
  require(std::all_of(n.inputs().begin() + 1, n.inputs().end(), [](Value x) { return x.constant(); }),
          "XNNPACK packs constant weights only");
  xnn::Node node{Kind::fully_connected, {p.use(n.input())}, p.use(n.output())};
  for (size_t k = 1; k < n.inputs().size(); ++k) node.inputs.push_back(p.weight(n.input(k)));
  p.add(node);
}

xnn::Window window_of(const Window& w, const Ints& size) {
  require(w.rank() == 2 && w.channels_last, "XNNPACK's windows are 2-D and channels-last");
  const auto pair = [](const Ints& list) { return std::array{static_cast<int>(list[0]), static_cast<int>(list[1])}; };
  return {pair(size), pair(w.stride), pair(w.dilation), pair(w.before), pair(w.after)};
}

void build(Plan& p, const Node& n, const Conv& op) {
  xnn::Node node{op.transposed ? Kind::conv_transpose : Kind::conv, {p.use(n.input())}, p.use(n.output())};
  require(std::all_of(n.inputs().begin() + 1, n.inputs().end(), [](Value x) { return x.constant(); }),
          "XNNPACK convolves with constant filters only");
  const Ints sizes = fixed(n.input(1).shape());
  xnn::Window& w = node.window = window_of(op.window, {sizes.begin() + 1, sizes.end()});
  w.groups = static_cast<int>(op.groups);
  w.group_inputs = static_cast<int>(sizes[3]);
  w.group_outputs = static_cast<int>(sizes[0] / op.groups);
  Constant filter = *n.input(1).constant();
  if (op.transposed) {
    for (const int k : {0, 1}) {
      require(op.extra[k] < w.stride[k], "XNNPACK's output padding must be less than the stride");
      w.adjustment[k] = static_cast<int>(op.extra[k]);
    }
  } else if (w.group_inputs == 1 && w.groups > 1) {
    // Bands of a quantized filter cannot be summed in integers, so a large one is done in float, ten times as fast.
    // But XNNPACK cannot cut bands where the sizes vary.
    const bool stays_whole = quantized_source(filter) && !n.input().type().is_static();
    require(w.group_outputs > 1 || stays_whole || sizes[1] * sizes[2] <= most_depthwise_taps,
            "XNNPACK's depthwise kernels have at most {} taps", most_depthwise_taps);
    node.kind = Kind::depthwise_conv;
    filter = derive_weight(Permute{{3, 1, 2, 0}}, filter);
  }
  node.inputs.push_back(p.constant(filter, true));
  if (n.inputs().size() == 3) node.inputs.push_back(p.weight(n.input(2)));
  p.add(node);
}

void build(Plan& p, const Node& n, const Pool& op) {
  const xnn::Window& w = direct(p, n, op.average ? Kind::avg_pool : Kind::max_pool).window =
      window_of(op.window, op.size);
  // With dilation, it reads the nearest pixel in place of padding, and that may lie between the taps.
  require(w.dilation == std::array{1, 1} || (!op.average && !op.window.padded()), "XNNPACK cannot dilate this pool");
}

void build(Plan& p, const Node& n, const Resize& op) {
  require(op.mode == Resize::linear && op.sizes.size() == 2 && op.channels_last,
          "XNNPACK's resize is bilinear and channels-last");
  xnn::Node& node = direct(p, n, Kind::resize_bilinear);
  node.first = fixed(op.sizes);
  node.flags = op.align_corners ? xnn::align_corners : 0;
}

}  // namespace

bool plan_layers(Plan& plan, const Node& node) {
  return visit_op<MatMul, Linear, Conv, Pool, Resize>(node, [&](const auto& op) { build(plan, node, op); });
}

}  // namespace ptec::xnnpack
