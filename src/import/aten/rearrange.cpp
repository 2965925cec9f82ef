// Ops that copy elements into a new arrangement.
#include "import/call.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec {
namespace {

Values promoted_list(Call& c) {
  Values parts = c.tensors("tensors");
  for (Value& part : parts) part = cast(part, c.dtype());
  return parts;
}

Value joined(Call& c) {
  Values parts = promoted_list(c);
  // PyTorch lets an empty vector join anything.
  std::erase_if(parts, [&](Value part) { return part.rank() != c.result().rank(); });
  return concat(parts, c.integer("dim", 0));
}

Value padded(Call& c) {
  const Value x = c.self();
  const Shape amounts = c.sizes("pad");
  require(amounts.size() % 2 == 0 && amounts.size() <= 2 * x.rank(), "its amounts do not fit {}", x.type());
  require(c.text("mode", "constant") == "constant", "only constant padding is supported");
  Shape before(x.rank()), after(x.rank());
  for (size_t k = 0; k < amounts.size(); ++k) (k % 2 ? after : before)[x.rank() - 1 - k / 2] = amounts[k];
  return pad(x, before, after, c.real("value", 0));
}

Value rolled(Call& c) {
  const Shape shifts = c.sizes("shifts");
  Ints axes = c.integers("dims");
  Value x = axes.empty() ? flatten(c.self()) : c.self();
  if (axes.empty()) axes = {0};
  require(axes.size() == shifts.size(), "it needs one shift for each axis");
  for (size_t k = 0; k < axes.size() && x.type().count() != 0; ++k) {
    const Size size = x.size(axes[k]), shift = shifts[k] % size;
    x = concat({slice(x, axes[k], size - shift, shift), slice(x, axes[k], 0, size - shift)}, axes[k]);
  }
  return reshape(x, c.result().shape);
}

const Importers rows{
    {"clone _to_copy lift_fresh lift_fresh_copy", [](Call& c) { return c.self(); }, Importer::linear},
    {"copy",
     [](Call& c) {
       const Value source = c.tensor("src");
       const Shape shape = c.self().shape();
       // PyTorch drops surplus leading axes of size 1.
       return expand(
           reshape(source, {source.shape().end() - std::min(source.rank(), std::ssize(shape)), source.shape().end()}),
           shape);
     },
     Importer::linear},
    {"cat concat concatenate", joined, Importer::linear},
    {"stack", [](Call& c) { return stack(promoted_list(c), c.integer("dim", 0)); }, Importer::linear},
    {"pad constant_pad_nd", padded, Importer::linear},
    {"roll", rolled, Importer::linear},
};

}  // namespace
}  // namespace ptec
