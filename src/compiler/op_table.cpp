#include "compiler/op_table.h"

#include <algorithm>
#include <set>

#include "backends/legalize.h"
#include "compiler/targets.h"
#include "import/call.h"
#include "ir/text.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/resize.h"

namespace ptec::inline compiler {
namespace {

// A typical use of an op. T stands for the dtype, and an input that starts with # is a weight.
struct Sample {
  std::string label, op, inputs, attributes;
};

std::vector<Sample> samples() {
  const std::string image = "T[1,4,8,8]", window = "stride=[1,1], dilation=[1,1], before=[1,1], after=[1,1]";
  std::vector<Sample> all{
      {"", "arg_reduce", "T[8,8]"},
      {"", "attention", "T[2,8,8] T[2,8,8] T[2,8,8] bool[8,8]"},
      {"", "cast", "T[8]", "to=f32"},
      {"", "clamp", "T[8]", "min=0"},
      {"", "concat", "T[8] T[8]"},
      {"", "conv", image + " #T[4,4,3,3]", window},
      {"conv, transposed", "conv", image + " #T[4,4,3,3]", window + ", transposed=true, extra=[0,0]"},
      {"conv, 3-D", "conv", "T[1,4,2,8,8] #T[4,4,1,3,3]",
       "stride=[1,1,1], dilation=[1,1,1], before=[0,0,0], after=[0,0,0]"},
      {"", "cumsum", "T[8]"},
      {"", "elu", "T[8]"},
      {"", "expand", "T[1,8]", "shape=[8,8]"},
      {"", "gather", "T[8] i64[4]"},
      {"", "linear", "T[8,8] #T[8,8]"},
      {"", "matmul", "T[8,8] T[8,8]"},
      {"norm, layer", "norm", "T[8,8]"},
      {"norm, RMS", "norm", "T[8,8]", "centered=false"},
      {"", "pad", "T[8]", "before=[1], after=[1]"},
      {"", "permute", "T[8,8]", "order=[1,0]"},
      {"pool, average", "pool", image, "average=true, size=[3,3], " + window},
      {"pool, max", "pool", image, "size=[3,3], " + window},
      {"", "put", "T[8] i64[4] T[4]"},
      {"", "reshape", "T[8]", "shape=[2,4]"},
      {"", "rotary", "T[8,8] T[8,8] T[8,8]"},
      {"", "scatter", "T[8] i64[4] T[4]"},
      {"", "slice", "T[8,8]", "axis=1, length=4"},
      {"", "softmax", "T[8]"},
      {"softmax, log", "softmax", "T[8]", "log=true"},
      {"", "take", "T[8] i64[4]"},
      {"", "top_k", "T[8]", "k=2"},
      {"", "where", "bool[8] T[8] T[8]"},
  };
  const auto variants = [&]<class Enum>(Enum last, const char* label, const char* op, const std::string& inputs,
                                        const char* attributes) {
    for (int k = 0; k <= last; ++k)
      all.push_back({fmt::format("{}{}", label, Enum(k)), op, inputs, fmt::format("{}={}", attributes, Enum(k))});
  };
  variants(Unary::bitwise_not, "", "unary", "T[8]", "fn");
  variants(Binary::le, "", "binary", "T[8] T[8]", "fn");
  variants(Reduce::min, "reduce, ", "reduce", "T[8,8]", "axes=[1], fn");
  variants(Resize::cubic, "resize, ", "resize", image, "sizes=[16,16], mode");
  for (Sample& sample : all)
    if (sample.label.empty()) sample.label = sample.op;
  std::ranges::sort(all, {}, &Sample::label);
  return all;
}

Body sample_graph(const Sample& sample, DType dtype) {
  std::string inputs, weights, operands;
  for (const std::string_view given : split(sample.inputs, ' ')) {
    std::string type(given.substr(given.starts_with('#')));
    if (type.starts_with('T')) type.replace(0, 1, to_string(dtype));
    if (given.starts_with('#'))
      weights += fmt::format("%{} = constant(value={} #1) ", operands.size(), type);
    else
      inputs += fmt::format("%{}: {}, ", operands.size(), type);
    operands += fmt::format("%{}, ", operands.size());
  }
  return parse_graph(fmt::format("graph({}): {}%y{} = {}({}{}) return %y", inputs, weights,
                                 sample.op == "top_k" ? ", %z" : "", sample.op, operands, sample.attributes));
}

bool runs(const Backend& backend, const Backend& kernels, const Sample& sample, DType dtype) {
  try {
    const Body graph = sample_graph(sample, dtype);
    backend.emit ? legalize_for(*graph, backend, kernels) : legalize_fully(*graph, backend);
    return std::ranges::all_of(graph->nodes(), [&](const Node* node) { return backend.takes(*node); }) &&
           !graph->nodes().empty();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

OpTable probe_backends() {
  OpTable table{.backends = backend_names()};
  for (const Sample& sample : samples()) {
    OpTable::Row& row = table.rows.emplace_back(OpTable::Row{sample.label});
    for (const std::string& name : backend_names()) {
      const Targets targets({.backend = name});
      const Backend& backend = targets.chosen();
      for (int k = 0; k <= static_cast<int>(DType::f64); ++k)
        if (DType(k) != DType::u16 &&
            runs(backend.draft ? *backend.draft : backend, targets.kernels(), sample, DType(k)))
          row.dtypes[name].emplace_back(to_string(DType(k)));
    }
  }
  std::set<std::string> names;
  for (const auto& [name, row] : importers())
    if (!(row.traits & Importer::refused)) names.emplace(split(name, ' ').back());
  table.imported = {names.begin(), names.end()};
  return table;
}

}  // namespace ptec::inline compiler
