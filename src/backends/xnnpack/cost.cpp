#include "backends/xnnpack/cost.h"

#include <algorithm>

#include "ops/conv.h"

namespace ptec::xnnpack {
namespace {

using xnn::Datatype;
using xnn::Kind;

constexpr CostModel arm{.unit = "instructions",
                        .floats = {.in_matrix = 0.32,
                                   .in_window = 0.32,
                                   .in_depthwise = 0.8,
                                   .per_tap = 0.55,
                                   .per_output = 1,
                                   .columns = 8,
                                   .depth = 1,
                                   .per_leftover = 0.08},
                        .bytes = {.in_matrix = 0.078,
                                  .in_window = 0.078,
                                  .in_depthwise = 0.62,
                                  .per_tap = 0.1,
                                  .per_output = 1,
                                  .columns = 16,
                                  .depth = 8},
                        .dynamic_bytes = {.in_matrix = 0.11,
                                          .in_window = 0.11,
                                          .in_depthwise = 0.62,
                                          .per_tap = 0.1,
                                          .per_output = 2,
                                          .columns = 16,
                                          .depth = 4},
                        .dynamic_nibbles = {.in_matrix = 0.17,
                                            .in_window = 0.17,
                                            .in_depthwise = 0.62,
                                            .per_tap = 0.1,
                                            .per_output = 2,
                                            .columns = 16,
                                            .depth = 4},
                        .arithmetic = 1.2,
                        .function = 8.5,
                        .conversion = 1.5,
                        .copy = 0.35,
                        .transposition = 3,
                        .packing = 1,
                        .transposed_packing = 2,
                        .pooling = 0.75,
                        .resizing = 3,
                        .per_run = 40,
                        .per_weight_byte = 0,
                        .per_node = 1500};
constexpr CostModel x86{.unit = "ns",
                        .floats = {.in_matrix = 0.025,
                                   .in_window = 0.06,
                                   .in_depthwise = 0.1,
                                   .per_tap = 0,
                                   .per_output = 0.2,
                                   .columns = 16,
                                   .depth = 1},
                        .bytes = {.in_matrix = 0.022,
                                  .in_window = 0.022,
                                  .in_depthwise = 0.1,
                                  .per_tap = 0,
                                  .per_output = 0.2,
                                  .columns = 8,
                                  .depth = 8},
                        .dynamic_bytes = {.in_matrix = 0.023,
                                          .in_window = 0.023,
                                          .in_depthwise = 0.1,
                                          .per_tap = 0,
                                          .per_output = 0.2,
                                          .columns = 8,
                                          .depth = 8},
                        .dynamic_nibbles = {.in_matrix = 0.042,
                                            .in_window = 0.042,
                                            .in_depthwise = 0.1,
                                            .per_tap = 0,
                                            .per_output = 0.2,
                                            .columns = 8,
                                            .depth = 8},
                        .arithmetic = 0.3,
                        .function = 0.6,
                        .conversion = 0.3,
                        .copy = 0.2,
                        .transposition = 0.4,
                        .packing = 0.3,
                        .transposed_packing = 0.4,
                        .pooling = 0.06,
                        .resizing = 0.35,
                        .per_run = 5,
                        .per_weight_byte = 0.03,
                        .per_node = 500};

double rounded_up(int64_t count, int64_t multiple) { return static_cast<double>(ceil_div(count, multiple) * multiple); }
double count_of(const Type& type) { return static_cast<double>(product(type.largest())); }

// For each row or pixel: `groups` products of `taps` by `depth` inputs with `columns` outputs.
struct Product {
  int64_t groups = 1, taps = 1, depth, columns;
  bool is_window = false;  // XNNPACK then reads its input through a table of pointers.

  bool has_depthwise_kernel() const { return depth == 1 && columns == 1 && groups > 1 && taps <= most_depthwise_taps; }
  double cost(const ProductRates& rates) const {
    const auto all_taps = static_cast<double>(groups * taps);
    if (has_depthwise_kernel()) return all_taps * rates.in_depthwise + static_cast<double>(groups) * rates.per_output;
    const double per_tap = rounded_up(depth, rates.depth) * (is_window ? rates.in_window : rates.in_matrix) +
                           rates.per_tap + static_cast<double>(depth % 4) * rates.per_leftover;
    return rounded_up(columns, rates.columns) * (all_taps * per_tap + static_cast<double>(groups) * rates.per_output);
  }
};

class NodeCost {
 public:
  NodeCost(const CostModel& model, const Plan& plan, const xnn::Node& node)
      : model_(model),
        plan_(plan),
        node_(node),
        first_(input(0).type.largest()),
        result_(plan.tensors[node.output].type.largest()),
        elements_(static_cast<double>(product(result_))) {}

  double total() const {
    switch (node_.kind) {
      case Kind::fully_connected:
      case Kind::batch_matmul: return of_layer({.depth = first_.back(), .columns = result_.back()}) + of_packing();
      case Kind::conv:
      case Kind::depthwise_conv:
      case Kind::conv_transpose: return of_convolution();
      case Kind::max_pool:
      case Kind::avg_pool: return elements_ * node_.window.size[0] * node_.window.size[1] * model_.pooling;
      case Kind::global_avg_pool: return count_of(input(0).type) * model_.arithmetic;
      case Kind::resize_bilinear: return elements_ * model_.resizing;
      case Kind::convert: return elements_ * model_.conversion;
      case Kind::reshape: return 0;
      case Kind::transpose: return of_transpose();
      case Kind::slice:
      case Kind::pad:
      case Kind::concatenate: return of_copy(longest_run());
      default: return elements_ * (is_function() ? model_.function : model_.arithmetic);
    }
  }

 private:
  const Plan::Tensor& input(size_t k) const { return plan_.tensors[node_.inputs[k]]; }

  bool is_function() const {
    constexpr Kind functions[] = {Kind::exp,     Kind::log,  Kind::sin,         Kind::cos, Kind::tanh,
                                  Kind::sigmoid, Kind::gelu, Kind::approx_gelu, Kind::elu, Kind::softmax};
    return std::ranges::count(functions, node_.kind) > 0;
  }

  const ProductRates& rates() const {
    const Datatype activations = input(0).format.datatype, weights = input(1).format.datatype;
    if (activations == Datatype::qdint8)
      return weights == Datatype::qcint8 ? model_.dynamic_bytes : model_.dynamic_nibbles;
    return activations == Datatype::qint8 ? model_.bytes : model_.floats;
  }

  double of_layer(const Product& product) const {
    const double weights = input(1).packed ? static_cast<double>(input(1).data.value().type().largest_bytes()) : 0;
    return elements_ / static_cast<double>(result_.back()) * product.cost(rates()) + weights * model_.per_weight_byte;
  }

  double of_packing() const {
    if (input(1).packed) return 0;
    return count_of(input(1).type) * (node_.flags & xnn::transpose_b ? model_.transposed_packing : model_.packing);
  }

  double of_convolution() const {
    const xnn::Window& w = node_.window;
    int64_t taps = int64_t{w.size[0]} * w.size[1];
    if (node_.kind == Kind::conv_transpose) taps = ceil_div(taps, int64_t{w.stride[0]} * w.stride[1]);
    return of_layer({w.groups, taps, w.group_inputs, w.group_outputs, !w.is_pointwise()});
  }

  // The innermost axes that the result has whole, and its part of the next.
  double longest_run() const {
    double run = 1;
    for (size_t axis = result_.size(); axis-- > 0;) {
      run *= static_cast<double>(std::min(first_[axis], result_[axis]));
      if (first_[axis] != result_[axis]) break;
    }
    return run;
  }

  double of_copy(double run) const {
    const double share_of_float = byte_size(input(0).type.dtype) / 4.0;
    return elements_ * (model_.copy * share_of_float + model_.per_run / std::max(run, 1.0));
  }

  double of_transpose() const {
    double run = 1;
    for (int64_t axis = std::ssize(result_) - 1; axis >= 0 && node_.first[axis] == axis; --axis)
      run *= static_cast<double>(result_[axis]);
    return std::min(of_copy(run), elements_ * model_.transposition);
  }

  const CostModel& model_;
  const Plan& plan_;
  const xnn::Node& node_;
  Ints first_, result_;  // The sizes of its first input, and of its result.
  double elements_;
};

}  // namespace

double CostModel::of(const Plan& plan) const {
  double total = 0;
  for (const xnn::Node& node : plan.nodes) total += per_node + NodeCost(*this, plan, node).total();
  return total;
}

bool CostModel::is_slower_in_bytes(const Node& conv) const {
  // A layer in float costs conversions on either side, and the model is not exact.
  constexpr double margin = 2;
  const Conv& op = *conv.as<Conv>();
  const Ints filter = fixed(conv.input(1).shape());
  const int64_t depth = op.window.channels_last ? filter.back() : filter[1];
  const Product whole{op.groups, product(filter) / filter[0] / depth, depth, filter[0] / op.groups, true};
  // Floats can be summed over bands of a depthwise filter.
  Product band = whole;
  band.taps = std::min(whole.taps, most_depthwise_taps);
  const double in_floats = band.has_depthwise_kernel() && !op.transposed
                               ? band.cost(floats) * static_cast<double>(ceil_div(whole.taps, band.taps))
                               : whole.cost(floats);
  return whole.cost(bytes) > margin * in_floats;
}

const CostModel& cost_model(Cpu cpu) { return cpu == Cpu::x86 ? x86 : arm; }

}  // namespace ptec::xnnpack
