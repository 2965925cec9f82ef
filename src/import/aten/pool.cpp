// Pooling.
#include "ops/pool.h"

#include <algorithm>
#include <utility>

#include "import/call.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec {
namespace {

// The digit in a name such as max_pool2d.
int64_t spatial_rank(const Call& c) { return c.name()[c.name().find_first_of("123")] - '0'; }

Pool read_pool(Call& c, bool average) {
  const int64_t rank = spatial_rank(c);
  Pool op{average, c.integers("kernel_size", rank, 1)};
  const Ints padding = c.integers("padding", rank, 0);
  Window& w = op.window = {c.integers("stride").empty() ? op.size : c.integers("stride", rank, 1),
                           c.integers("dilation", rank, 1), padding, padding};
  if (!c.flag("ceil_mode", false)) return op;
  for (int64_t k = 0; k < rank; ++k) {
    // Room for one more window, as long as that starts inside the input.
    w.after[k] = std::min(padding[k] + w.stride[k], w.span(k, op.size[k]).value()) - 1;
    if (const Size extent = c.self().size(k - rank); extent.is_static())
      w.after[k] =
          max((w.positions(k, extent, op.size[k]) - 1) * w.stride[k] + w.span(k, op.size[k]) - extent - padding[k],
              padding[k])
              .value();
  }
  return op;
}

Value pooled(const Pool& op, Value x) {
  const Value y = add_op(op, {with_rank(x, op.window.rank() + 2)});
  return x.rank() == y.rank() ? y : squeeze(y, 0);
}

Value average_pool(Call& c) {
  Pool op = read_pool(c, true);
  Value x = c.self();
  const bool divides = c.has("divisor_override");
  if (c.flag("count_include_pad", true) || divides) {
    // Padding that counts is written out. That of ceil_mode never counts, unless the divisor is fixed.
    Window& w = op.window;
    for (int64_t k = 0; k < w.rank(); ++k) {
      const int64_t after = divides ? w.after[k] : w.before[k];
      x = pad(x, k - w.rank(), std::exchange(w.before[k], 0), after);
      w.after[k] -= after;
    }
  }
  const Value y = pooled(op, x);
  return divides ? y * (static_cast<double>(product(op.size)) / c.real("divisor_override")) : y;
}

Value adaptive_average_pool(Call& c) {
  c.ignore({"output_size"});
  const Value x = c.self();
  const int64_t rank = spatial_rank(c);
  if (product(c.result().shape, x.rank() - rank) == 1) return mean(x, range(-rank, 0));
  Pool op{.average = true, .window = {{}, Ints(rank, 1), Ints(rank), Ints(rank)}};
  for (int64_t axis = -rank; axis < 0; ++axis) {
    require(x.size(axis) % c.result().size(axis) == 0, "windows of uneven size are not supported");
    op.size.push_back((x.size(axis) / c.result().size(axis)).value());
  }
  op.window.stride = op.size;
  return pooled(op, x);
}

const Importers rows{
    {"max_pool1d max_pool2d max_pool3d", [](Call& c) { return pooled(read_pool(c, false), c.self()); }},
    {"avg_pool1d avg_pool2d avg_pool3d", average_pool},
    {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d",
     adaptive_average_pool},
};

}  // namespace
}  // namespace ptec
