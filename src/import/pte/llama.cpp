// The attention and KV cache kernels of ExecuTorch's language models, whose tensors are [batch, positions, heads,
// width].
#include "import/pte/calls.h"
#include "ops/attention.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/shape.h"

namespace ptec::inline importing {

bool import_llama_kernel(const pte::KernelCall& call, Memory& memory) {
  const std::vector<int>& args = call.args;
  Graph& graph = memory.graph();
  const auto positions = [&](Value x, int start) {
    return iota(graph, x.size(1)) + size_value(graph, memory.size(start));
  };
  const auto given = [&](int index) { return !std::holds_alternative<pte::Null>(memory.declared(index)); };
  const auto known = [&](int index) {
    const std::optional<double> number = memory.value_of(memory.number(index)).uniform();
    require(number.has_value(), "value {} varies", index);
    return *number;
  };
  if (call.name == "llama::update_cache" && args.size() == 5) {
    const Value rows = memory.tensor(args[0]);
    memory.write(args[1], put(memory.tensor(args[1]), 1, positions(rows, args[2]), rows));
    return true;
  }
  if (call.name != "llama::custom_sdpa" || args.size() != 10) return false;
  Values in;
  for (const int index : std::span(args).first(3)) in.push_back(permute(memory.tensor(index), {0, 2, 1, 3}));
  require(known(args[5]) == 0, "it has dropout");
  if (given(args[4]))
    in.push_back(memory.tensor(args[4]));
  else if (known(args[6]) != 0)
    in.push_back(less_equal(iota(graph, in[1].size(2)), unsqueeze(positions(memory.tensor(args[0]), args[3]), 1)));
  const double scale = given(args[7]) ? known(args[7]) : 1 / std::sqrt(static_cast<double>(in[0].size(-1).value()));
  memory.write(args[8], permute(add_op(Attention{scale}, in), {0, 2, 1, 3}));
  return true;
}

}  // namespace ptec::inline importing
