#include "runtime/stand_ins.h"

#include <algorithm>

#include "ir/guards.h"

namespace ptec::inline runtime {
namespace {

// For a size that has no bound.
constexpr int64_t usual_size = 8;

bool counts_positions(const Tensor& x) {
  if (!is_integer(x.dtype()) || x.rank() != 1 || x.count() == 0) return false;
  const Ints values = x.values<int64_t>();
  return values[0] >= 0 && values[0] < INT32_MAX && values == range(values[0], values[0] + x.count());
}

Bindings made_up_sizes(const Method& method) {
  Bindings wanted;
  SymbolRanges ranges;
  for (const Value input : method.graph->inputs())
    for (const Size& size : input.shape())
      for (const Atom* s : size.symbols()) {
        wanted[s->text] = s->upper == Size::unbounded ? std::max(s->lower, usual_size) : s->upper;
        ranges[s->text] = {s->lower, s->upper};
      }
  return nearest_allowed(method, wanted, ranges);
}

Tensor made_up(const Type& type, uint64_t seed) {
  const Tensor x(type.dtype, fixed(type.shape));
  std::vector<double> values(x.count(), type.dtype == DType::boolean);
  if (is_float(type.dtype))
    for (double& value : values) value = static_cast<double>((seed = mix_hash(seed, 1)) >> 40) * 0x1p-23 - 1;
  return x.assign(values);
}

}  // namespace

Tensors stand_in_inputs(const Method& method) {
  const Values& inputs = method.graph->inputs();
  const Bindings sizes = made_up_sizes(method);
  Tensors tensors;
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Ints wanted = evaluate(inputs[k].shape(), sizes);
    if (method.example_inputs.size() != inputs.size()) {
      tensors.push_back(made_up({inputs[k].dtype(), shape_of(wanted)}, k + 2));
      continue;
    }
    // The user may have fixed other sizes than the example's.
    const Tensor example = method.example_inputs[k].load().cast(inputs[k].dtype());
    tensors.push_back(inputs[k].type().is_static() ? resized(example, wanted) : example);
  }
  return tensors;
}

bool is_flat(const Tensor& x) {
  const std::vector<double> values = x.values<double>();
  return is_float(x.dtype()) && x.count() > 1 && std::ranges::count(values, values[0]) == x.count();
}

Tensor enlivened(const Tensor& x) {
  if (!is_flat(x)) return x;
  std::vector<double> values = made_up({x.dtype(), shape_of(x.sizes())}, 2).values<double>();
  for (double& value : values) value = std::abs(value);
  return Tensor::of(x.dtype(), x.sizes(), values);
}

Tensor resized(const Tensor& x, const Ints& sizes) {
  if (x.sizes() == sizes) return x;
  if (x.count() == 0 || product(sizes) == 0 || x.rank() != std::ssize(sizes))
    return made_up({x.dtype(), shape_of(sizes)}, 2);
  if (const int64_t first = x.values<int64_t>()[0]; counts_positions(x) && (x.count() > 1 || first == 0))
    return Tensor::of(x.dtype(), sizes, range(first, first + sizes[0]));
  const Tensor y(x.dtype(), sizes);
  const Ints strides = x.strides();
  const int width = byte_size(x.dtype());
  Ints index(sizes.size());
  for (int64_t k = 0; k < y.count(); ++k, next_index(index, sizes)) {
    int64_t from = 0;
    for (size_t axis = 0; axis < sizes.size(); ++axis) from += index[axis] % x.sizes()[axis] * strides[axis];
    std::memcpy(y.data() + k * width, x.data() + from * width, width);
  }
  return y;
}

Tensor advanced(const Tensor& x, int64_t first) {
  if (counts_positions(x)) return Tensor::of(x.dtype(), x.sizes(), range(first, first + x.count()));
  if (!is_float(x.dtype()) || x.count() == 0) return x;
  std::vector<double> values = x.values<double>();
  std::ranges::rotate(values, values.begin() + first % x.count());
  return Tensor::of(x.dtype(), x.sizes(), values);
}

}  // namespace ptec::inline runtime
