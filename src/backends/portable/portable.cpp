#include "backends/portable/portable.h"

#include "backends/emit.h"
#include "backends/portable/builders.h"

namespace ptec::portable {

KernelPlan plan(const Node& node) {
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
  };
  return instance;
}

}  // namespace ptec::portable
