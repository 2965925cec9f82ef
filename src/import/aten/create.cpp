// Ops that make a tensor from numbers and sizes, or a number from a tensor.
#include "ops/create.h"

#include "import/call.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec {
namespace {

Value filled(Call& c, Value element) {
  c.ignore({"self", "size", "stride"});
  return expand(element, c.result().shape);
}

Value counted_up(Call& c) {
  c.ignore({"end"});
  const DType wide = is_float(c.dtype()) ? DType::f64 : DType::i64;
  return cast(iota(c.graph(), c.result().size(0)), wide) * c.tensor("step", wide, 1) + c.tensor("start", wide, 0);
}

Values item(Call& c) {
  const Value x = c.self();
  if (const auto* ref = c.node.outputs.empty() ? nullptr : c.node.outputs[0].as<pt2::Ref>())
    c.scope.state.symbols.define_item(c.scope.expression(ref->name), x);
  return {};
}

// These only restate what the export has assumed.
Values assertion(Call& c) {
  for (const auto& input : c.node.inputs) c.ignore({input.first});
  return {};
}

const Importers rows{
    // What is empty may hold anything.
    {"zeros zeros_like new_zeros zero empty empty_like new_empty empty_strided new_empty_strided",
     [](Call& c) { return filled(c, scalar(c.graph(), c.dtype(), 0)); }, Importer::linear},
    {"ones ones_like new_ones", [](Call& c) { return filled(c, scalar(c.graph(), c.dtype(), 1)); }},
    {"full full_like new_full", [](Call& c) { return filled(c, c.tensor("fill_value", c.dtype())); }, Importer::linear},
    {"fill", [](Call& c) { return filled(c, c.tensor("value", c.dtype())); }, Importer::linear},
    {"scalar_tensor", [](Call& c) { return c.self(); }, Importer::linear},
    {"arange", counted_up},
    {"item _local_scalar_dense", item},
    {"_assert_tensor_metadata _assert_scalar _assert_async sym_constrain_range sym_constrain_range_for_size",
     assertion},
};

}  // namespace
}  // namespace ptec
