#include "ops/shuffle.h"

#include "ir/define_op.h"
#include "ir/interpret.h"
#include "ops/shape.h"

namespace ptec {

std::string_view to_string(Shuffle::Kind kind) {
  constexpr std::string_view names[] = {"to_space", "to_depth", "channels"};
  return names[kind];
}

const OpInfo Shuffle::info = define_op<Shuffle>("shuffle", moves_data);

void Shuffle::fields(Fields& f) {
  f.choice("kind", kind, channels);
  f("factor", factor);
  f("channels_last", channels_last);
}

Shuffle::Move Shuffle::move(const Shape& image) const {
  const Size &n = image[0], &c = image[1], &h = image[2], &w = image[3], r = factor;
  if (kind == to_space) return {{n * (c / (r * r)), r, r, h, w}, {0, 3, 1, 4, 2}};
  if (kind == to_depth) return {{n * c, h / r, r, w / r, r}, {0, 2, 4, 1, 3}};
  return {{n, r, c / r, h * w}, {0, 2, 1, 3}};
}

Type Shuffle::infer(const Types& in) const {
  expect_inputs(in, 1, 1);
  require(in[0].rank() == 4 && factor > 0, "{} cannot be shuffled by {}", in[0], factor);
  const Ints order = channels_last ? channels_last_order(4) : range(0, 4);
  Shape s = picked(in[0].shape, inverse(order));
  require(product(move(s).split) == in[0].count(), "{} cannot be shuffled by {}", in[0], factor);
  const Size r = factor;
  if (kind == to_space) s = {s[0], s[1] / (r * r), s[2] * r, s[3] * r};
  if (kind == to_depth) s = {s[0], s[1] * r * r, s[2] / r, s[3] / r};
  return in[0].with(picked(s, order));
}

Tensor Shuffle::run(const Frame& f) const { return run_decomposed(*this, f)[0]; }

Value Shuffle::decompose(const Values& in) const {
  const Ints layout = channels_last ? channels_last_order(4) : range(0, 4);
  const Value x = permute(in[0], inverse(layout));
  const auto [split, order] = move(x.shape());
  return permute(reshape(permute(reshape(x, split), order), picked(infer(types_of(in)).shape, inverse(layout))),
                 layout);
}

}  // namespace ptec
