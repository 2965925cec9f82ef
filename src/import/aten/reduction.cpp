// Reductions over whole axes.
#include "import/call.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace ptec {
namespace {

template <Reduce::Fn fn>
Value reduced(Call& c) {
  const Value x = c.tensor("self", c.dtype());
  return reduce(fn, x, c.axes("dim", x.rank()), c.flag("keepdim", false));
}

const Importers rows{
    {"sum", reduced<Reduce::sum>, Importer::linear},
    {"mean", reduced<Reduce::mean>, Importer::linear},
    {"prod", reduced<Reduce::prod>},
    {"amax max.default", reduced<Reduce::max>},
    {"amin min.default", reduced<Reduce::min>},
};

}  // namespace
}  // namespace ptec
