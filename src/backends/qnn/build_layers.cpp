// Convolutions, products, norms, pools and resizing.
#include <algorithm>

#include "backends/qnn/builders.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/resize.h"
#include "ops/shape.h"

namespace ptec::qnn {
namespace {

constexpr int cubic_interpolation = 2, half_pixel = 0;

Parameter padding(const Window& w) {
  Ints amounts;
  for (int64_t k = 0; k < w.rank(); ++k) amounts.insert(amounts.end(), {w.before[k], w.after[k]});
  return {"pad_amount", Parameter::List{{w.rank(), 2}, amounts}};
}

bool all_ones(const Ints& list) { return product(list) == 1; }

// The input, the weights, and the bias if there is one.
std::vector<int> layer_operands(Plan& p, int x, bool is_filter) {
  const Value weight = p.operand(1);
  std::vector<int> operands{x};
  if (weight.constant()) {
    const Constant data = is_filter && weight.rank() == 2
                              ? derive_weight(Reshape{{weight.size(0), 1, 1, weight.size(1)}}, *weight.constant())
                              : *weight.constant();
    operands.push_back(p.add(weights(data, p.tensors[x], is_filter)));
  } else {
    require(!is_quantized(p.tensors[x]), "QNN's quantized layers have constant weights");
    Ints order = range(1, weight.rank());
    order.push_back(0);
    const int given = p.in(1);
    operands.push_back(p.add("Transpose", {given}, p.like(given, picked(p.sizes(1), order)), {list("perm", order)}));
  }
  if (p.source().inputs().size() == 3) {
    require(p.operand(2).constant(), "QNN's biases are constant");
    operands.push_back(p.add(bias(*p.operand(2).constant(), p.tensors[x], p.tensors[operands[1]])));
  }
  return operands;
}

void build(Plan& p, const Conv& op) {
  const Window& w = op.window;
  require(w.channels_last && (w.rank() == 2 || w.rank() == 3), "QNN's convolutions are 2-D or 3-D, and channels-last");
  require(!op.transposed || all_ones(w.dilation), "QNN's transposed convolutions have no dilation");
  require(!op.transposed || op.groups == 1, "QNN's transposed convolutions have no groups");
  require(w.rank() == 2 || !op.transposed || (op.extra == Ints(3) && !w.padded()),
          "QNN gets the padding of transposed 3-D convolutions wrong");
  require(!op.transposed || std::ranges::max(w.stride) <= 2,
          "QNN's transposed convolutions can hang with a stride above 2");
  require(op.groups == 1 || p.sizes().back() > most_ungrouped_channels,
          "QNN gets some grouped convolutions of so few channels wrong");
  for (int64_t k = 0; k < w.rank() && !op.transposed; ++k)
    require(std::max(w.before[k], w.after[k]) < w.span(k, p.operand(1).size(w.spatial_axis(k))).value(),
            "QNN gets padding wrong that is as large as the window");
  require(!axis_dilated_along(op, p.sizes(), p.sizes(1)), "QNN gets dilation wrong on one short row");
  require(!axis_dilated_across(op, p.sizes(), p.sizes(1)), "QNN gets dilation wrong across one row");
  const bool depthwise = !op.transposed && w.rank() == 2 && op.groups > 1 && p.sizes().back() == op.groups &&
                         p.result_sizes().back() == op.groups;

  // It means nothing for a single tap, but leads the compiler to forms that fail.
  Ints dilation = w.dilation;
  for (int64_t k = 0; k < w.rank(); ++k)
    if (p.operand(1).size(w.spatial_axis(k)) == 1) dilation[k] = 1;
  std::vector<Parameter> parameters{list("stride", w.stride), padding(w),
                                    op.transposed ? list("output_padding", op.extra) : list("dilation", dilation)};
  if (!depthwise) parameters.push_back(count("group", op.groups));
  const std::vector<int> operands = layer_operands(p, p.in(), true);
  p.add(fmt::format("{}Conv{}d",
                    depthwise       ? "DepthWise"
                    : op.transposed ? "Transpose"
                                    : "",
                    w.rank()),
        operands, p.out(), parameters);
}

void build(Plan& p, const Linear&) {
  require(p.operand(1).constant(), "QNN's linear layers have constant weights");
  const Ints weight = p.sizes(1);
  const int64_t rows = product(p.sizes()) / weight[1];
  require(weight[1] > 1, "Qualcomm's compiler can hang on a linear layer with one input");
  // With blocks, Qualcomm's compiler is several times quicker over a convolution than over a FullyConnected.
  const Constant* source = quantized_source(p.operand(1));
  if (source && p.operand().type().encoding && !source->type().encoding->block.empty() &&
      block_counts(source->type())[1] > 1) {
    const std::vector<int> operands = layer_operands(p, p.in(0, {1, 1, rows, weight[1]}), true);
    p.add("Conv2d", operands, p.out({1, 1, rows, weight[0]}),
          {list("stride", {1, 1}),
           {"pad_amount", Parameter::List{{2, 2}, Ints(4)}},
           list("dilation", {1, 1}),
           count("group", 1)});
    return;
  }
  const std::vector<int> operands = layer_operands(p, p.in(0, {rows, weight[1]}), false);
  p.add("FullyConnected", operands, p.out({rows, weight[0]}));
}

void build(Plan& p, const MatMul& op) {
  std::vector<Ints> shapes{p.sizes(0), p.sizes(1), p.result_sizes()}, batches;
  const size_t rank = shapes[2].size();
  for (Ints& shape : shapes) shape.insert(shape.begin(), rank - shape.size(), 1);
  if (rank > natural_rank) {
    // The matrices' own axes get sizes that keep them apart.
    batches = shapes;
    for (Ints& batch : batches) batch[rank - 2] = batch[rank - 1] = 2;
    merge_alike(batches, [&](size_t axis) {
      return axis + 2 >= rank ? -static_cast<int>(axis) : (shapes[0][axis] == 1) * 2 + (shapes[1][axis] == 1);
    });
    for (size_t k = 0; k < shapes.size(); ++k) std::copy(shapes[k].end() - 2, shapes[k].end(), batches[k].end() - 2);
    shapes = batches;
  }
  p.add("MatMul", {p.in(0, shapes[0]), p.in(1, shapes[1])}, p.out(shapes[2]), {{"transpose_in1", op.transpose_b}});
}

void build(Plan& p, const Norm& op) {
  const Values& inputs = p.source().inputs();
  require(std::all_of(inputs.begin() + 1, inputs.end(), [](Value x) { return x.constant(); }),
          "QNN's gains and biases are constant");
  require(op.centered || inputs.size() < 3, "QNN drops the shift of an RMS norm");
  require(p.sizes().back() > 1, "QNN's norms need more than one element");
  int64_t axis = p.operand().rank() - 1;
  Ints shape = around(p.sizes(), axis);
  // An RMS norm is wrong with its rows on any other axis.
  if (!op.centered) shape = {product(shape) / shape.back(), shape.back()};
  if (shape.size() < 3) shape.insert(shape.begin(), 3 - shape.size(), 1);
  const auto given_or = [&](size_t k, double value) {
    const DType dtype = inputs[0].type().encoding ? DType::f32 : inputs[0].dtype();
    return k < inputs.size() ? *inputs[k].constant()
                             : Constant(ptec::Tensor(dtype, {shape.back()}).assign(std::vector(shape.back(), value)));
  };
  const int x = p.in(0, shape), gain = p.add(constant_operand(given_or(1, 1), p.tensors[x]));
  const int shift = p.add(op.centered ? bias(given_or(2, 0), p.tensors[x], p.tensors[gain])
                                      : constant_operand(given_or(2, 0), p.tensors[x]));
  p.add(op.centered ? "LayerNorm" : "RmsNorm", {x, gain, shift}, p.out(shape),
        {real("epsilon", op.epsilon), list("axes", {std::ssize(shape) - 1})});
}

void build(Plan& p, const Pool& op) {
  const Window& w = op.window;
  require(w.channels_last && w.rank() == 2, "QNN's pools are 2-D and channels-last");
  require(all_ones(w.dilation) && !op.average, "QNN's pools have no dilation, and its averages are unreliable");
  p.add("PoolMax2d", {p.in()}, p.out(), {list("filter_size", op.size), list("stride", w.stride), padding(w)});
}

void build(Plan& p, const Resize& op) {
  require(op.channels_last && op.sizes.size() == 2, "QNN resizes 2-D channels-last images");
  if (op.mode == Resize::cubic) {
    require(!op.align_corners, "QNN gets cubic resizing with aligned corners wrong at 16 bits");
    p.add("Resize", {p.in()}, p.out(),
          {count("interpolation_mode", cubic_interpolation),
           count("transformation_mode", half_pixel),
           real("cubic_coeff", -0.75),
           {"exclude_outside", false}});
    return;
  }
  const bool linear = op.mode == Resize::linear;
  for (const int axis : {1, 2})
    require(linear || p.result_sizes()[axis] % p.sizes()[axis] == 0,
            "QNN may pick other neighbours than PyTorch, unless the factor is whole");
  p.add(linear ? "ResizeBilinear" : "ResizeNearestNeighbor", {p.in()}, p.out(),
        {{"align_corners", op.align_corners}, {"half_pixel_centers", linear && !op.align_corners}});
}

}  // namespace

std::optional<int64_t> axis_dilated_along(const Conv& op, const Ints& input, const Ints& filter) {
  const Window& w = op.window;
  if (op.transposed || op.groups > 1 || !w.channels_last || w.rank() != 2) return std::nullopt;
  for (const int64_t k : {0, 1})
    if (input[2 - k] == 1 && w.dilation[k] > 1 && filter[k + 1] > 1 &&
        input[k + 1] < std::max<int64_t>(64, 16 * w.dilation[k]))
      return k;
  return std::nullopt;
}

std::optional<int64_t> axis_dilated_across(const Conv& op, const Ints& input, const Ints& filter) {
  const Window& w = op.window;
  for (int64_t k = 0; k < w.rank() && !op.transposed; ++k) {
    const int64_t axis = w.spatial_axis(k);
    const bool one_tap_meets_it = w.before[k] % w.dilation[k] == 0 && w.before[k] / w.dilation[k] < filter[axis];
    if (input[axis] == 1 && filter[axis] > 1 && w.dilation[k] > 1 && one_tap_meets_it &&
        w.positions(k, 1, filter[axis]) == 1)
      return k;
  }
  return std::nullopt;
}

bool plan_layers(Plan& plan, const Op& op) {
  return visit_op<Conv, Linear, MatMul, Norm, Pool, Resize>(op, [&](const auto& each) { build(plan, each); });
}

}  // namespace ptec::qnn
