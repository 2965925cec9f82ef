// Elementwise ops, conversions and reductions.
#include <algorithm>
#include <map>

#include "backends/qnn/builders.h"
#include "ops/elementwise.h"
#include "ops/quantize.h"
#include "ops/reduce.h"

namespace ptec::qnn {
namespace {

const std::map<Unary::Fn, const char*> unary_ops{
    {Unary::abs, "ElementWiseAbs"},
    {Unary::neg, "ElementWiseNeg"},
    {Unary::sign, "ElementWiseSign"},
    {Unary::floor, "ElementWiseFloor"},
    {Unary::ceil, "ElementWiseCeil"},
    {Unary::round, "ElementWiseRound"},
    {Unary::sqrt, "ElementWiseSquareRoot"},
    {Unary::rsqrt, "ElementWiseRsqrt"},
    {Unary::exp, "ElementWiseExp"},
    {Unary::log, "ElementWiseLog"},
    {Unary::sin, "ElementWiseSin"},
    {Unary::cos, "ElementWiseCos"},
    {Unary::asin, "ElementWiseAsin"},
    {Unary::atan, "ElementWiseAtan"},
    {Unary::tanh, "Tanh"},
    {Unary::sigmoid, "Sigmoid"},
    {Unary::gelu, "Gelu"},
    {Unary::hardswish, "HardSwish"},
    {Unary::hardsigmoid, "ElementWiseNeuron"},
    {Unary::bitwise_not, "ElementWiseNot"},
};
const std::map<Binary::Fn, const char*> binary_ops{
    {Binary::add, "ElementWiseAdd"},         {Binary::sub, "ElementWiseSubtract"},
    {Binary::mul, "ElementWiseMultiply"},    {Binary::div, "ElementWiseDivide"},
    {Binary::pow, "ElementWisePower"},       {Binary::minimum, "ElementWiseMinimum"},
    {Binary::maximum, "ElementWiseMaximum"}, {Binary::prelu, "Prelu"},
    {Binary::bitwise_and, "ElementWiseAnd"}, {Binary::bitwise_or, "ElementWiseOr"},
    {Binary::bitwise_xor, "ElementWiseXor"}, {Binary::eq, "ElementWiseEqual"},
    {Binary::ne, "ElementWiseNotEqual"},     {Binary::lt, "ElementWiseLess"},
    {Binary::le, "ElementWiseLessEqual"},
};
constexpr int hard_sigmoid_neuron = 2;

bool is_real(Value x) { return is_float(x.dtype()) || x.type().encoding; }
bool is_flag(Value x) { return x.dtype() == DType::boolean; }

// QNN sums and ranks integers as f32, which is exact to 2^24 only. Counts of flags stay under that.
void require_exact(const Plan& p) {
  Value x = p.operand();
  while (x.producer().op().has(moves_data) && x.producer().inputs().size() == 1) x = x.producer().input();
  const bool counts = x.from<Cast>() && is_flag(x.producer().input()) && product(p.sizes()) <= 1 << 24;
  require(is_real(p.operand()) || counts, "QNN would round large integers");
}

// The shapes of the operands and then the result, all of one rank.
std::vector<Ints> broadcast_shapes(const Plan& p) {
  const Ints result = p.result_sizes();
  std::vector<Ints> shapes;
  for (const Value x : p.source().inputs()) {
    Ints& shape = shapes.emplace_back(fixed(x.shape()));
    shape.insert(shape.begin(), result.size() - shape.size(), 1);
  }
  shapes.push_back(result);
  merge_alike(shapes, [&](size_t axis) {
    int repeated = 0;
    for (const Ints& shape : shapes) repeated = repeated * 2 + (shape[axis] == 1);
    return repeated;
  });
  return shapes;
}

void elementwise(Plan& p, const char* type, std::vector<Parameter> parameters = {}) {
  const std::vector<Ints> shapes = broadcast_shapes(p);
  std::vector<int> inputs;
  for (size_t k = 0; k + 1 < shapes.size(); ++k) inputs.push_back(p.in(k, shapes[k]));
  p.add(type, inputs, p.out(shapes.back()), std::move(parameters));
}

void build(Plan& p, const Unary& op) {
  require(unary_ops.contains(op.fn), "QNN has no {}", op.fn);
  require(op.fn == Unary::bitwise_not ? is_flag(p.operand()) : is_real(p.operand()) || op.fn <= Unary::neg,
          "QNN has no {} of {}", op.fn, p.operand().dtype());
  require(op.fn != Unary::log || declare(p.operand().type()).type != Datatype::uq16,
          "QNN's 16-bit logarithm can give zeros");
  if (op.fn != Unary::hardsigmoid) return elementwise(p, unary_ops.at(op.fn));
  elementwise(p, unary_ops.at(op.fn),
              {count("operation", hard_sigmoid_neuron), real("alpha", 1.0 / 6), real("beta", 0.5)});
}

// The slope broadcasts from the last axis.
void build_prelu(Plan& p) {
  require(p.operand(1).constant() && p.sizes() == p.result_sizes(), "QNN's slopes are constant");
  std::vector<Ints> shapes = broadcast_shapes(p);
  Ints& slope = shapes[1];
  slope.erase(slope.begin(), std::ranges::find_if(slope, [](int64_t size) { return size != 1; }));
  require(slope.size() <= 1 || declare(p.operand().type()).type != Datatype::uq16,
          "QNN's 16-bit slopes lie along the last axis");
  p.add("Prelu", {p.in(0, shapes[0]), p.in(1, slope)}, p.out(shapes[2]));
}

void build(Plan& p, const Binary& op) {
  const Value a = p.operand();
  require(is_real(a) || op.fn < Binary::div || op.fn > Binary::pow,
          "QNN would round the quotients and powers of large integers");
  require(binary_ops.contains(op.fn), "QNN has no {}", op.fn);
  const bool logical = op.fn >= Binary::bitwise_and && op.fn <= Binary::bitwise_xor;
  require(logical == is_flag(a), "QNN has no {} of {}", op.fn, a.dtype());

  if (op.fn == Binary::prelu) return build_prelu(p);
  // It divides by multiplying, and has no subnormal numbers.
  for (const int side : {0, 1})
    if (const double factor = p.operand(side).uniform().value_or(0);
        factor != 0 && is_float(p.source().output().dtype()) && (op.fn == Binary::mul || op.fn == Binary::div))
      require(std::abs(op.fn == Binary::div && side == 1 ? 1 / factor : factor) >= smallest_half,
              "its constant {} is beyond fp16, in which the NPU works", factor);
  if (op.fn == Binary::ne && a == p.operand(1) && is_float(a.dtype())) {
    const Ints shape = broadcast_shapes(p)[0];
    p.add("IsNan", {p.in(0, shape)}, p.out(shape));
    return;
  }
  elementwise(p, binary_ops.at(op.fn));
}

void build(Plan& p, const Where&) { elementwise(p, "ElementWiseSelect"); }
void build(Plan& p, const Elu& op) { elementwise(p, "Elu", {real("alpha", op.alpha)}); }

void build(Plan& p, const Clamp& op) {
  if (op.min == 0 && op.max == INFINITY) return elementwise(p, "Relu");
  const auto finite = [](double limit) {
    require(std::abs(limit) <= largest_half || std::isinf(limit), "its limit {} is beyond fp16, in which the NPU works",
            limit);
    return std::clamp<double>(limit, -largest_half, largest_half);
  };
  require(!p.operand().type().encoding, "a quantized clamp is part of a conversion");
  elementwise(p, "ReluMinMax", {real("min_value", finite(op.min)), real("max_value", finite(op.max))});
}

void build(Plan& p, const Cast&) {
  const Value x = p.operand(), y = p.source().output();
  const Ints shape = broadcast_shapes(p)[0];
  const int from = p.in(0, shape), to = p.out(shape);
  if (p.tensors[from].type == p.tensors[to].type && p.tensors[from].quantization == p.tensors[to].quantization) {
    p.add("Reshape", {from}, to);
  } else if (is_flag(y)) {
    p.add("ElementWiseNotEqual", {from, p.number(from, 0)}, to);
  } else if (is_flag(x)) {
    p.add("ElementWiseSelect", {from, p.number(to, 1), p.number(to, 0)}, to);
  } else {
    require(!x.type().encoding == !y.type().encoding, "QNN does not cast between quantized and plain integers");
    require(y.dtype() != DType::u8 || y.type().encoding, "QNN's casts saturate, where PyTorch's wrap around");
    if (x.dtype() != DType::u8 || x.type().encoding)
      p.add(x.type().encoding ? "Convert" : "Cast", {from}, to);
    else if (is_float(y.dtype()))
      p.add("Dequantize", {from}, to);
    else
      p.add("Cast", {p.add("Dequantize", {from}, p.add({.sizes = p.tensors[from].sizes}))}, to);
  }
}

void build(Plan& p, const Quantize&) { elementwise(p, "Quantize"); }
void build(Plan& p, const Dequantize&) { elementwise(p, "Dequantize"); }
// fp16 is finer than the levels that it would round to.
void build(Plan& p, const RoundDynamic&) { elementwise(p, "Reshape"); }

void build(Plan& p, const Reduce& op) {
  constexpr const char* types[] = {"ReduceSum", "ReduceMean", nullptr, "ReduceMax", "ReduceMin"};
  require(types[op.fn] && !is_flag(p.operand()), "QNN has no {} of {}", op.fn, p.operand().dtype());
  if (op.fn < Reduce::max) require_exact(p);
  std::vector<Ints> shapes{p.sizes(), p.result_sizes()};
  merge_alike(shapes, [&](size_t axis) { return shapes[1][axis] == 1; });
  Ints axes = range(0, std::ssize(shapes[0]));
  std::erase_if(axes, [&](int64_t axis) { return shapes[0][axis] == shapes[1][axis]; });
  require(!axes.empty(), "it has nothing to reduce");
  p.add(types[op.fn], {p.in(0, shapes[0])}, p.out(shapes[1]), {list("axes", axes), {"keep_dims", true}});
}

void build(Plan& p, ArgReduce op) {
  require_exact(p);
  Ints shape = around(p.sizes(), op.axis);
  const int x = p.in(0, shape);
  shape[op.axis] = 1;
  p.add(op.largest ? "Argmax" : "Argmin", {x}, p.out(shape), {count("axis", op.axis), {"keep_dims", true}});
}

void build(Plan& p, CumSum op) {
  require_exact(p);
  require(declare(p.operand().type()).type != Datatype::uq8, "QNN gets running totals wrong at 8 bits");
  const Ints shape = around(p.sizes(), op.axis);
  p.add("CumulativeSum", {p.in(0, shape)}, p.out(shape),
        {count("axis", op.axis), {"exclusive", false}, {"reverse", false}});
}

void build(Plan& p, TopK op) {
  require_exact(p);
  require(op.axis == p.operand().rank() - 1, "QNN's top-k is along the last axis");
  Ints shape = around(p.sizes(), op.axis);
  const int x = p.in(0, shape);
  shape.back() = op.k.value();
  p.nodes.push_back(
      {"TopK", {x}, {p.out(shape, 0), p.out(shape, 1)}, {count("k", op.k.value()), {"largest", op.largest}}});
}

void build(Plan& p, Softmax op) {
  require(op.axis == p.operand().rank() - 1, "QNN's softmax is along the last axis");
  require(p.sizes().back() > 1, "QNN gets a softmax of one element wrong");
  require(!op.log || p.sizes().back() % 64 != 1, "QNN's log-softmax drops an element that is alone in its vector");
  const Ints shape = around(p.sizes(), op.axis);
  p.add(op.log ? "LogSoftmax" : "Softmax", {p.in(0, shape)}, p.out(shape), {count("axis", op.axis)});
}

}  // namespace

bool plan_math(Plan& plan, const Op& op) {
  return visit_op<Unary, Binary, Where, Elu, Clamp, Cast, Quantize, Dequantize, RoundDynamic, Reduce, ArgReduce, CumSum,
                  TopK, Softmax>(op, [&](const auto& each) { build(plan, each); });
}

}  // namespace ptec::qnn
