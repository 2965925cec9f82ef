#include "ops/create.h"

#include <cmath>
#include <numbers>

#include "ir/define_op.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec {

const OpInfo Iota::info = define_op<Iota>("iota");
Type Iota::infer(const Types& in) const {
  expect_inputs(in, 0, 0);
  require(count.upper() >= 0, "it cannot count to {}", count);
  return {DType::i64, {count}};
}
Tensor Iota::run(const Frame& f) const { return f.allocate().assign(range(0, f(count))); }

const OpInfo SizeValue::info = define_op<SizeValue>("size_value");
Type SizeValue::infer(const Types& in) const {
  expect_inputs(in, 0, 0);
  return {DType::i64};
}
Tensor SizeValue::run(const Frame& f) const { return f.allocate().assign(Ints{f(size)}); }

const OpInfo DefineSize::info = define_op<DefineSize>("define_size", opaque | ordered);
Types DefineSize::infer(const Types& in) const {
  require(in == Types{{DType::i64}}, "it needs one rank-0 i64");
  return {};
}
Tensors DefineSize::run(const Frame& f) const {
  define_size(f.session, symbol, *f.in[0].data<int64_t>());
  return {};
}

const OpInfo Random::info = define_op<Random>("random", opaque);
void Random::fields(Fields& f) {
  f("shape", shape);
  f("normal", normal);
}
Type Random::infer(const Types& in) const {
  expect_inputs(in, 0, 0);
  return {DType::f32, shape};
}
Tensor Random::run(const Frame& f) const {
  const auto uniform = [&] { return static_cast<double>(mix_hash(mix_hash(++f.session.seed, 1), 2) >> 40) * 0x1p-24; };
  std::vector<double> values(product(f.sizes()));
  for (double& value : values) {
    value = uniform();
    if (normal) value = std::sqrt(-2 * std::log1p(-value)) * std::cos(2 * std::numbers::pi * uniform());
  }
  return f.allocate().assign(values);
}

Value constant(Graph& graph, const Tensor& tensor) { return graph.add(Constant(tensor)); }
Value constant(Graph& graph, const Ints& values) {
  return constant(graph, Tensor::of(DType::i64, {std::ssize(values)}, values));
}
Value scalar(Graph& graph, DType dtype, double value) {
  return constant(graph, Tensor::of(dtype, {}, std::vector{value}));
}
Value full(Graph& graph, const Type& type, double value) {
  return expand(scalar(graph, type.dtype, value), type.shape);
}
Value iota(Graph& graph, const Size& count) { return graph.add(Iota{count}); }

Value size_value(Graph& graph, const Size& size, DType dtype) {
  if (size.is_static()) return constant(graph, Tensor::of(dtype, {}, Ints{size.value()}));
  return cast(graph.add(SizeValue{size}), dtype);
}

void define_size(Session& session, const Size& symbol, int64_t value) {
  if (value < symbol.lower() || value > symbol.upper())
    throw Error("the size {} came to {}, outside its bounds of {} and {}", symbol, value, symbol.lower(),
                symbol.upper())
        .help("if the model allows that, raise the bound with --bound {}=N", symbol);
  if (const Atom* atom = symbol.linear_symbol()) session.sizes[atom->text] = value;
}

}  // namespace ptec
