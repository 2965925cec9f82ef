#include "ops/resize.h"

#include "ir/define_op.h"
#include "ir/interpret.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/shape.h"

namespace ptec {

std::string_view to_string(Resize::Mode mode) {
  constexpr std::string_view names[] = {"nearest", "nearest_exact", "linear", "cubic"};
  return names[mode];
}

const OpInfo Resize::info = define_op<Resize>("resize");

void Resize::fields(Fields& f) {
  f.choice("mode", mode, cubic);
  f("sizes", sizes);
  f("align_corners", align_corners);
  f("channels_last", channels_last);
}

Type Resize::infer(const Types& in) const {
  expect_inputs(in, 1, 1);
  require(in[0].rank() == sizes.size() + 2, "{} cannot be resized to [{}]", in[0], join(sizes));
  if (mode >= linear) expect_float(in[0]);
  Type out = in[0];
  std::ranges::copy(sizes, out.shape.begin() + spatial_axis(0));
  return out;
}

// Its definition is its decomposition.
Tensor Resize::run(const Frame& f) const {
  Graph graph;
  const Value x = graph.add_input({f.in[0].dtype(), shape_of(f.in[0].sizes())});
  Resize sized = *this;
  sized.sizes = shape_of(evaluate(sizes, f.session.sizes));
  graph.set_outputs({cast(sized.decompose({widen(x)}), x.dtype())});
  return interpret(graph, f.in, f.session)[0];
}

Value Resize::decompose(const Values& in) const {
  Value x = in[0];
  for (int64_t k = std::ssize(sizes); k-- > 0;) x = resample_axis(x, spatial_axis(k), sizes[k], mode, align_corners);
  return x;
}

Values cubic_weights(Value fraction) {
  constexpr double a = -0.75;
  const auto near = [](Value t) { return (t * (a + 2) - (a + 3)) * t * t + 1; };
  const auto far = [](Value t) { return ((t * a - 5 * a) * t + 8 * a) * t - 4 * a; };
  return {far(fraction + 1), near(fraction), near(1 - fraction), far(2 - fraction)};
}

Value resample_axis(Value x, int64_t axis, const Size& size, Resize::Mode mode, bool align_corners, double step) {
  Graph& graph = x.graph();
  const Size extent = x.size(axis), times = extent == 0 ? 0 : size / extent;
  if (size == extent && step <= 0) return x;
  if (mode < Resize::linear && step <= 0 && times.is_static() && times * extent == size) {
    const Value raised = unsqueeze(x, axis + 1);
    return flatten(expand(raised, raised.type().with_size(axis + 1, times).shape), axis, axis + 1);
  }
  // Positions are rounded in the same precision as in PyTorch, or the nearest neighbour could differ.
  const DType real = mode >= Resize::linear && x.dtype() == DType::f64 ? DType::f64 : DType::f32;
  const auto number = [&](const Size& n) { return size_value(graph, n, real); };
  const auto neighbour = [&](Value at) { return take(x, axis, minimum(relu(at), number(extent - 1))); };
  const Value index = cast(iota(graph, size), real);
  const Value ratio = align_corners ? number(extent - 1) / number(max(size - 1, 1))
                      : step > 0    ? scalar(graph, real, step)
                                    : number(extent) / number(size);
  if (mode < Resize::linear) return neighbour(floor((mode == Resize::nearest ? index : index + 0.5) * ratio));

  Value centre = align_corners ? index * ratio : (index + 0.5) * ratio - 0.5;
  if (mode == Resize::linear) centre = relu(centre);
  const Value left = floor(centre), fraction = centre - left;
  const Values weights = mode == Resize::linear ? Values{1 - fraction, fraction} : cubic_weights(fraction);
  Value total;
  for (int k = 0; k < weights.size(); ++k) {
    const Value term =
        neighbour(left + (mode == Resize::linear ? k : k - 1)) * along(cast(weights[k], x.dtype()), axis, x.rank());
    total = total ? total + term : term;
  }
  return total;
}

}  // namespace ptec
