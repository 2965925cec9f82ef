// What the library for apps does with a payload: it is read, planned and, if it is small, run.
#include <algorithm>

#include "delegate/held_arguments.h"
#include "fuzz/targets.h"
#include "ops/pool.h"

namespace ptec::fuzz {
namespace {

constexpr int64_t most_partition_elements = 1 << 12, most_partition_nodes = 200;

bool has_few_elements(Value x) {
  Ints sizes = x.type().largest();
  std::ranges::replace(sizes, 0, 1);
  return product(sizes) <= most_partition_elements;
}

bool is_quick_to_load(const Node* node) { return !node->as<Constant>() || has_few_elements(node->output()); }

bool is_quick_to_run(const Node* node) {
  const auto* pool = node->as<Pool>();
  return has_few_elements(node->output()) && (!pool || product(pool->size) <= most_partition_elements);
}

// Zeros are a position in any table, and bytes of 0x3c a small positive number in every float type.
Bytes filled(uint64_t size, char byte) { return Bytes::copy_of(bytes_of(std::string(size, byte))); }

void call_with(delegate::LoadedPartition& partition, const delegate::Payload& payload, const Graph& graph,
               int64_t delegate::Payload::Symbol::* bound) {
  Ints sizes;
  Bindings bindings;
  for (const delegate::Payload::Symbol& symbol : payload.symbols())
    bindings[symbol.name] = sizes.emplace_back(symbol.*bound);
  Tensors inputs;
  for (const Value x : graph.inputs()) {
    const Ints shape = evaluate(x.shape(), bindings);
    require(std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }), "no tensor has such sizes");
    inputs.emplace_back(x.dtype(), shape,
                        filled(product(shape) * byte_size(x.dtype()), is_float(x.dtype()) ? 0x3c : 0));
  }
  delegate::HeldArguments arguments(inputs, sizes, types_of(graph.outputs()));
  partition.run(arguments, 1);
}

}  // namespace

void run_partition(const Bytes& bytes) {
  const delegate::FindData find = [](const std::string& key) -> delegate::LoadData {
    static const Bytes zeros = filled(8 * most_partition_elements, 0), numbers = filled(zeros.size(), 0x3c);
    return [odd = hash_bytes(bytes_of(key)) % 2 == 1] { return odd ? zeros : numbers; };
  };
  const delegate::Payload payload(bytes);
  const Body graph = payload.graph(find);
  const std::vector<Node*> nodes = graph->nodes();
  if (std::ssize(nodes) > most_partition_nodes || !std::ranges::all_of(nodes, is_quick_to_load)) return;
  delegate::LoadedPartition partition(payload, {}, find);
  if (!std::ranges::all_of(graph->inputs(), has_few_elements) || !std::ranges::all_of(nodes, is_quick_to_run)) return;
  call_with(partition, payload, *graph, &delegate::Payload::Symbol::upper);
  call_with(partition, payload, *graph, &delegate::Payload::Symbol::lower);
}

}  // namespace ptec::fuzz
