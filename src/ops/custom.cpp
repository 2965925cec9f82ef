#include "ops/custom.h"

#include "ir/define_op.h"

namespace ptec {

const OpInfo Custom::info = define_op<Custom>("custom", opaque);

Tensors Custom::run(const Frame&) const {
  throw Error("ptec does not have the kernel {}", kernel)
      .help("compile the model, and run it in an app that links that kernel");
}

}  // namespace ptec
