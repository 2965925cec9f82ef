#include "runtime/weight_bytes.h"

#include <algorithm>
#include <set>

#include "backends/registry.h"
#include "ops/quantize.h"

namespace ptec::inline runtime {
namespace {

// Counts each byte of the mapped files once, as kernels, delegates and methods may all refer to it.
class StoredBytes {
 public:
  void add(const Bytes& bytes) {
    const auto start = reinterpret_cast<uintptr_t>(bytes.data());
    ranges_.emplace(start, start + bytes.size());
  }

  void add(const pte::Blob& blob) {
    try {
      add(blob.load());
    } catch (const Error&) {
      absent_ += blob.size;  // It is in a .ptd that was not given.
    }
  }

  void add(const pte::Delegate& delegate) {
    try {
      const std::optional<std::vector<PayloadOp>> outline = outline_of(delegate);
      if (!outline) return add(delegate.payload);
      for (const PayloadOp& op : *outline)
        for (const PayloadOp::Operand& operand : op.operands)
          for (const PayloadOp::Data& data : operand.data) add(data.bytes);
    } catch (const Error&) {
      add(delegate.payload);  // It is damaged, or of a later version.
    }
  }

  uint64_t total() const {
    uint64_t bytes = absent_;
    uintptr_t reached = 0;
    for (const auto& [start, end] : ranges_) {
      if (end > reached) bytes += end - std::max(start, reached);
      reached = std::max(reached, end);
    }
    return bytes;
  }

 private:
  std::set<std::pair<uintptr_t, uintptr_t>> ranges_;
  uint64_t absent_ = 0;
};

}  // namespace

uint64_t weight_bytes(Graph& graph) {
  uint64_t bytes = 0;
  for_each_graph(graph, [&](const Graph& part) {
    for (const Node* node : part.nodes()) {
      if (!node->as<Constant>()) continue;
      const Constant* integers = quantized_source(node->output());
      const Type& type = integers ? integers->type() : node->output().type();
      bytes += type.largest_bytes() + (type.encoding ? type.encoding->scales.size() * sizeof(float) : 0);
    }
  });
  return bytes;
}

uint64_t weight_bytes(const pte::Program& program) {
  StoredBytes stored;
  for (const auto& [key, blob] : program.named) stored.add(program.blobs[blob]);
  for (const pte::Method& method : program.methods) {
    for (const pte::Value& value : method.values)
      if (const auto* tensor = std::get_if<pte::Tensor>(&value); tensor && tensor->blob && !tensor->offset)
        stored.add(program.blobs[*tensor->blob]);
    for (const pte::Delegate& delegate : method.delegates) stored.add(delegate);
  }
  return stored.total();
}

}  // namespace ptec::inline runtime
