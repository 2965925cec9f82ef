// Ops whose result aliases their input, always or when the strides allow.
#include "import/call.h"
#include "ops/shape.h"

namespace ptec {
namespace {

constexpr unsigned view = Importer::view | Importer::linear, view_or_copy = Importer::view_or_copy | Importer::linear;

// For ops that keep the order of elements: the recorded shape says all that their arguments do.
Value reshaped(Call& c) {
  c.ignore({"size", "shape", "sizes", "stride", "other", "dim", "start_dim", "end_dim"});
  require(c.overload() != "dtype" || c.self().dtype() == c.dtype(),
          "viewing a tensor's bits as another dtype is not supported");
  return reshape(c.self(), c.result().shape);
}

Value expanded(Call& c) {
  c.ignore({"size", "other", "implicit"});
  return expand(c.self(), c.result().shape);
}

// A position that may count from the end.
Size wrapped(const Size& index, const Size& size) {
  if (index.lower() >= 0 || index.upper() < 0) return index.lower() >= 0 ? index : index + size;
  return index - max(min(index, 0), -1) * size;
}

Value sliced(Call& c) {
  const Value x = c.self();
  const int64_t axis = c.axis("dim", x.rank(), 0);
  c.ignore({"end", "length"});
  const Size length = c.result().size(axis), start = max(wrapped(c.size("start", 0), x.size(axis)), 0);
  return slice(x, axis, length == 0 ? 0 : start, length, c.integer("step", 1));
}

// Consecutive pieces, whose sizes are recorded.
Values pieces(Call& c) {
  const Value x = c.self();
  const int64_t axis = c.axis("dim", x.rank(), 0);
  c.ignore({"split_size", "split_sizes", "chunks"});
  Values parts;
  Size start;
  for (size_t k = 0; k < c.result_names().size(); ++k) {
    const Size length = c.name() == "unbind" ? 1 : c.result(k).size(axis);
    parts.push_back(reshape(slice(x, axis, start, length), c.result(k).shape));
    start = start + length;
  }
  return parts;
}

Value permuted(Call& c) {
  Ints order = c.integers("dims");
  for (int64_t& axis : order) axis = normalize_axis(axis, std::ssize(order));
  return permute(c.self(), order);
}

Value transposed(Call& c, int64_t a, int64_t b) { return c.self().rank() < 2 ? c.self() : transpose(c.self(), a, b); }

const Importers rows{
    {"alias detach", [](Call& c) { return c.self(); }, view},
    {"contiguous to type_as",
     [](Call& c) {
       c.ignore({"copy", "other"});
       return c.self();
     },
     view_or_copy},
    {"view _unsafe_view view_as squeeze unsqueeze unflatten _reshape_alias", reshaped, view},
    {"reshape reshape_as flatten ravel", reshaped, view_or_copy},
    {"expand expand_as broadcast_to", expanded, view},
    {"permute", permuted, view},
    {"transpose", [](Call& c) { return transposed(c, c.integer("dim0"), c.integer("dim1")); }, view},
    {"t mT", [](Call& c) { return transposed(c, -2, -1); }, view},
    {"slice narrow.default", sliced, view},
    {"select",
     [](Call& c) {
       const int64_t axis = c.axis("dim", c.self().rank());
       return select(c.self(), axis, wrapped(c.size("index"), c.self().size(axis)));
     },
     view},
    {"split split_with_sizes chunk unbind unsafe_split unsafe_chunk unsafe_split_with_sizes", pieces, view},
};

}  // namespace
}  // namespace ptec
