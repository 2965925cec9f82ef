#include "backends/portable/portable.h"

#include "backends/emit.h"
#include "backends/portable/builders.h"
#include "backends/registry.h"
#include "ops/custom.h"

namespace ptec::portable {

namespace {

Kernel custom_call(const Node& node, const Custom& op) {
  Kernel kernel{op.kernel};
  auto next = node.inputs().begin();
  const auto convert = [&]<class T>(const T& argument) -> Kernel::Argument {
    if constexpr (std::is_same_v<T, Custom::Inputs>) {
      const Values tensors(next, next + argument.count);
      next += argument.count;
      return argument.list ? Kernel::Argument(tensors) : tensors[0];
    } else {
      return argument;
    }
  };
  for (const Custom::Argument& argument : op.arguments) kernel.arguments.push_back(std::visit(convert, argument));
  for (int k = 0; k < op.results.size(); ++k) kernel.arguments.emplace_back(Kernel::Result{k});
  // It is not in the table of signatures, so nothing else will add its return slot.
  kernel.arguments.push_back(op.results.size() == 1 ? Kernel::Argument(out) : node.outputs());
  return kernel;
}

}  // namespace

KernelPlan plan(const Node& node) {
  for (const Values* values : {&node.inputs(), &node.outputs()})
    if (std::ranges::count(*values, DType::u16, &Value::dtype) > 0)
      throw Error("only the NPU takes u16").help("leave the layers around a KV cache on the NPU, or add --kv-cache u8");
  if (const auto* op = node.as<Custom>()) return {custom_call(node, *op)};
  for (const auto family : {plan_math, plan_movement, plan_layers})
    if (std::optional<KernelPlan> found = family(node)) return std::move(*found);
  throw Error("the runtime has no kernel for {}", node.op().info().name).help("rewrite the layer with other ops");
}

const Backend& backend() {
  static const Backend instance{
      .name = "portable",
      .check =
          [](const Node& node) {
            if (!is_structural(node)) plan(node);
          },
      .lowerings = lowerings(),
      .plan_kernels = plan,
  };
  return instance;
}

const RegisteredBackend registration{{
    .name = "portable",
    .place = 3,
    .make_target = [](const TargetOptions&) { return std::make_unique<PlainTarget>(backend()); },
}};

}  // namespace ptec::portable
