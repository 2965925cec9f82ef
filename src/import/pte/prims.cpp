#include <algorithm>

#include "import/pte/calls.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

// Known numbers stay known, so that a jump on one can be followed.
Value apply(const Op& op, const Values& inputs) {
  if (!std::ranges::all_of(inputs, &Value::constant)) return add_op(op, inputs);
  std::vector<Constant> constants;
  for (const Value x : inputs) constants.push_back(*x.constant());
  return inputs[0].graph().add(Constant::derive(op, constants));
}

Value as(Value x, DType dtype) { return x.dtype() == dtype ? x : apply(Cast{dtype}, {x}); }

Number number_of(Value x, Symbols& symbols) {
  if (x.dtype() == DType::boolean) return x;
  if (is_float(x.dtype())) return as(x, DType::f64);
  if (x.constant()) return x.constant()->load().values<int64_t>()[0];
  return symbols.define_integer(x);
}

std::optional<Size> on_sizes(std::string_view name, const Size& a, const Size& b) {
  if (name == "add") return a + b;
  if (name == "sub") return a - b;
  if (name == "mul") return a * b;
  if (name == "sym_min") return min(a, b);
  if (name == "sym_max") return max(a, b);
  if (name == "floordiv") return a / b;
  if (name == "mod" && a.lower() >= 0 && b.lower() >= 0) return a % b;
  return std::nullopt;
}

std::optional<Number> arithmetic(std::string_view name, const std::vector<Number>& in, Memory& memory,
                                 Symbols& symbols) {
  static const std::map<std::string_view, Binary::Fn> binaries{{"add", Binary::add},
                                                               {"sub", Binary::sub},
                                                               {"mul", Binary::mul},
                                                               {"truediv", Binary::div},
                                                               {"mod", Binary::fmod},
                                                               {"floordiv", Binary::floor_div},
                                                               {"sym_min", Binary::minimum},
                                                               {"sym_max", Binary::maximum},
                                                               {"eq", Binary::eq},
                                                               {"lt", Binary::lt},
                                                               {"le", Binary::le},
                                                               {"gt", Binary::lt},
                                                               {"ge", Binary::le}};
  static const std::map<std::string_view, Unary::Fn> roundings{
      {"ceil", Unary::ceil}, {"round", Unary::round}, {"trunc", Unary::trunc}, {"sym_int", Unary::trunc}};
  const Size *a = std::get_if<Size>(in.data()), *b = std::get_if<Size>(&in.back());
  if (in.size() == 2 && a && b)
    if (const std::optional<Size> result = on_sizes(name, *a, *b)) return *result;
  if (in.size() == 1 && a && (name == "neg" || roundings.contains(name))) return name == "neg" ? -*a : *a;
  Value x = memory.value_of(in[0]), y = memory.value_of(in.back());
  if (in.size() == 2 && binaries.contains(name)) {
    const DType dtype = name == "truediv" ? DType::f64 : promote(x.dtype(), y.dtype());
    if (name == "gt" || name == "ge") std::swap(x, y);
    return number_of(apply(Binary{binaries.at(name)}, {as(x, dtype), as(y, dtype)}), symbols);
  }
  if (in.size() == 3 && name == "sym_ite") return number_of(apply(Where{}, {x, memory.value_of(in[1]), y}), symbols);
  if (in.size() != 1) return std::nullopt;
  if (roundings.contains(name))
    return number_of(as(apply(Unary{roundings.at(name)}, {as(x, DType::f64)}), DType::i64), symbols);
  if (name == "neg") return apply(Unary{Unary::neg}, {x});
  if (name == "sym_not") return apply(Unary{Unary::bitwise_not}, {as(x, DType::boolean)});
  if (name == "sym_float") return as(x, DType::f64);
  return std::nullopt;
}

// A loop over rows stacks its results this way, and starts the stack afresh at row 0.
void copy_index(int target, Value row, const Size& position, Memory& memory) {
  if (memory.declared_tensor(target).dynamic) {
    const Value last = unsqueeze(row, 0);
    return memory.write(target, position == 0 ? last : concat({slice(memory.tensor(target), 0, 0, position), last}, 0));
  }
  const Value stack = position == 0 ? full(memory.graph(), memory.declared_type(target), 0) : memory.tensor(target);
  memory.write(target, replace_slice(stack, 0, position, 1, unsqueeze(row, 0)));
}

}  // namespace

bool import_prim(const pte::KernelCall& call, Memory& memory, Symbols& symbols) {
  constexpr std::string_view space = "executorch_prim::";
  const std::vector<int>& args = call.args;
  const auto is = [&](std::string_view name, size_t count) { return call.name == name && args.size() == count; };
  std::optional<Number> result;
  if (is("executorch_prim::et_view", 3)) {
    memory.view(args[2], args[0], memory.sizes(args[1]));
    return true;
  }
  if (is("executorch_prim::et_copy_index", 3)) {
    copy_index(args[0], memory.tensor(args[1]), memory.size(args[2]), memory);
    return true;
  }
  if (is("aten::sym_size", 3)) {
    result = memory.tensor(args[0]).size(memory.size(args[1]).value());
  } else if (is("aten::sym_numel", 2)) {
    result = memory.tensor(args[0]).type().count();
  } else if (is("aten::_local_scalar_dense", 2)) {
    result = number_of(apply(Reshape{}, {memory.tensor(args[0])}), symbols);
  } else if (call.name.starts_with(space) && args.size() > 1) {
    std::vector<Number> operands;
    for (const int operand : std::span(args).first(args.size() - 1)) operands.push_back(memory.number(operand));
    result = arithmetic(std::string_view(call.name).substr(space.size()), operands, memory, symbols);
  }
  if (result) std::visit([&](const auto& number) { memory.write(args.back(), number); }, *result);
  return result.has_value();
}

}  // namespace ptec::inline importing
