#include "ops/control.h"

#include <algorithm>

#include "ir/define_op.h"
#include "ir/interpret.h"
#include "ops/create.h"

namespace ptec {
namespace {

const Type flag{DType::boolean};

Types call(const Graph& body, std::span<const Type> operands) {
  require(std::ranges::equal(types_of(body.inputs()), operands, compatible), "its body takes ({}), not ({})",
          join(types_of(body.inputs())), join(operands));
  return types_of(body.outputs());
}

bool is_true(const Tensor& x) { return *x.data<uint8_t>() != 0; }

}  // namespace

const OpInfo If::info = define_op<If>("if", opaque | ordered);
void If::fields(Fields& f) {
  f("then", then);
  f("otherwise", otherwise);
  f("sizes", sizes);
}
Types If::infer(const Types& in) const {
  require(!in.empty() && in[0] == flag, "its predicate must be one bool");
  const Types first = call(*then, std::span(in).subspan(1)), second = call(*otherwise, std::span(in).subspan(1));
  Types out = first;
  size_t next = 0;
  for (Type& type : out)
    for (Size& size : type.shape)
      if (next < sizes.size()) size = sizes[next++];
  require(std::ranges::equal(out, first, compatible) && std::ranges::equal(out, second, compatible),
          "its branches give ({}) and ({})", join(first), join(second));
  return out;
}
Tensors If::run(const Frame& f) const {
  Tensors results = run_body(is_true(f.in[0]) ? *then : *otherwise, {f.in.begin() + 1, f.in.end()}, f.session);
  for (size_t k = 0; k < results.size() && !sizes.empty(); ++k)
    for (int64_t axis = 0; axis < results[k].rank(); ++axis)
      if (const Size& size = f.out[k].size(axis); size.linear_symbol() && size.linear_symbol()->text == to_string(size))
        define_size(f.session, size, results[k].size(axis));
  return results;
}

const OpInfo Loop::info = define_op<Loop>("loop", opaque | ordered);
void Loop::fields(Fields& f) {
  f("condition", condition);
  f("body", body);
}
Types Loop::infer(const Types& in) const {
  require(call(*condition, in) == Types{flag}, "its condition must give one bool");
  const Types next = call(*body, in);
  Types carried(in.begin(), in.begin() + std::ssize(next.size() <= in.size() ? next : in));
  require(std::ranges::equal(carried, next, compatible), "its body turns ({}) into ({})", join(carried), join(next));
  return carried;
}
Tensors Loop::run(const Frame& f) const {
  Tensors operands = f.in;
  for (size_t k = 0; k < f.out.size(); ++k) operands[k] = operands[k].clone();
  while (is_true(run_body(*condition, operands, f.session)[0]))
    std::ranges::copy(run_body(*body, operands, f.session), operands.begin());
  operands.resize(f.out.size());
  return operands;
}

const OpInfo Partition::info = define_op<Partition>("partition", opaque);
void Partition::fields(Fields& f) {
  f("backend", backend);
  f("body", body);
}
Types Partition::infer(const Types& in) const { return call(*body, in); }
Tensors Partition::run(const Frame& f) const { return run_body(*body, f.in, f.session); }

Values add_loop(const Values& operands, const std::function<Value(const Values&)>& condition,
                const std::function<Values(const Values&)>& body) {
  Graph& graph = operands.at(0).graph();
  const Loop op{std::make_shared<Graph>(), std::make_shared<Graph>()};
  for (const Body& part : {op.condition, op.body}) {
    part->set_origin(graph.origin());
    for (const Value x : operands) part->add_input(x.type());
  }
  op.condition->set_outputs({condition(op.condition->inputs())});
  op.body->set_outputs(body(op.body->inputs()));
  return graph.add_node(op, operands).outputs();
}

}  // namespace ptec
