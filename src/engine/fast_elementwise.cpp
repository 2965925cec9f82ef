#include <algorithm>

#include "engine/fast_path.h"
#include "ops/elementwise.h"

namespace ptec {
namespace {

kernels::Map kernel_of(const kernels::Set& set, Unary::Fn fn) {
  switch (fn) {
    case Unary::exp: return set.exp;
    case Unary::sigmoid: return set.sigmoid;
    case Unary::tanh: return set.tanh;
    case Unary::gelu: return set.gelu;
    case Unary::gelu_tanh: return set.gelu_tanh;
    case Unary::silu: return set.silu;
    case Unary::hardswish: return set.hardswish;
    case Unary::hardsigmoid: return set.hardsigmoid;
    default: return nullptr;
  }
}

kernels::Zip kernel_of(const kernels::Set& set, Binary::Fn fn) {
  switch (fn) {
    case Binary::add: return set.add;
    case Binary::sub: return set.sub;
    case Binary::mul: return set.mul;
    case Binary::div: return set.div;
    case Binary::minimum: return set.minimum;
    case Binary::maximum: return set.maximum;
    default: return nullptr;
  }
}

FastPath mapping(const Machine& machine, const std::function<void(const float*, int64_t, float*)>& kernel) {
  return {[&machine, kernel](const Frame& f) {
    Tensor out = f.allocate();
    machine.runs(out.count(), 1, [&](int64_t first, int64_t end) {
      kernel(f.in[0].data<float>() + first, end - first, out.data<float>() + first);
    });
    return out;
  }};
}

Tensor zip(const Machine& machine, kernels::Zip kernel, const Frame& f) {
  Tensor out = f.allocate();
  Ints sizes = out.sizes(), a = broadcast_strides(f.in[0].sizes(), out.rank()),
       b = broadcast_strides(f.in[1].sizes(), out.rank());
  merge_axes(sizes, {&a, &b});
  machine.runs(out.count(), 1, [&](int64_t first, int64_t end) {
    Ints index(sizes.size());
    for (int64_t axis = std::ssize(sizes), rest = first; axis-- > 0; rest /= sizes[axis])
      index[axis] = rest % sizes[axis];
    while (first < end) {
      const int64_t count = std::min(sizes.back() - index.back(), end - first);
      kernel(f.in[0].data<float>() + offset_of(index, a), a.back(), f.in[1].data<float>() + offset_of(index, b),
             b.back(), count, out.data<float>() + first);
      first += count;
      index.back() += count - 1;
      next_index(index, sizes);
    }
  });
  return out;
}

}  // namespace

FastPath fast_elementwise(const Node& node, const Machine& machine) {
  if (const auto* op = node.as<Unary>())
    if (const kernels::Map kernel = kernel_of(machine.kernels, op->fn)) return mapping(machine, kernel);
  if (const auto* op = node.as<Binary>())
    if (const kernels::Zip kernel = kernel_of(machine.kernels, op->fn))
      return {[&machine, kernel](const Frame& f) { return zip(machine, kernel, f); }};
  if (const auto* op = node.as<Clamp>())
    return mapping(machine, [&machine, op](const float* x, int64_t count, float* y) {
      machine.kernels.clamp(x, count, static_cast<float>(op->min), static_cast<float>(op->max), y);
    });
  return {};
}

}  // namespace ptec
