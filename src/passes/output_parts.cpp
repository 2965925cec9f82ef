#include "passes/output_parts.h"

#include "ir/interpret.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec {
namespace {

constexpr int most_parts = 16, deepest = 16;
constexpr size_t least_elements = 8;

bool passes_through(const Node& node) {
  return node.as<Reshape>() || node.as<Permute>() || node.as<Slice>() || node.as<Cast>();
}

bool is_joined(Value x) {
  while (passes_through(x.producer())) x = x.producer().input();
  return x.from<Concat>();
}

// Numbers the parts, and moves the numbers as the graph moves the elements.
class Labeller {
 public:
  explicit Labeller(const Bindings& sizes) : session_{sizes} {}

  Tensor labels(Value x, int depth = 0) {
    if (depth == deepest || count > most_parts || !is_joined(x)) {
      const Tensor whole(DType::i32, evaluate(x.shape(), session_.sizes));
      return whole.assign(Ints(whole.count(), count++));
    }
    const Node& node = x.producer();
    Tensors operands;
    for (const Value input : node.inputs()) operands.push_back(labels(input, depth + 1));
    if (node.as<Cast>()) return operands[0];
    return node.op().run({operands, {x.type().with(DType::i32)}, session_})[0];
  }

  int count = 0;

 private:
  Session session_;
};

}  // namespace

std::vector<OutputPart> output_parts(Value output, const Bindings& sizes) {
  if (!is_float(output.dtype()) || !is_joined(output)) return {};
  Labeller labeller(sizes);
  Ints labels;
  try {
    labels = labeller.labels(output).values<int64_t>();
  } catch (const Error&) {
    return {};  // Some size depends on the data.
  }
  if (labeller.count > most_parts) return {};
  std::vector<OutputPart> parts(labeller.count);
  for (int64_t at = 0; at < std::ssize(labels); ++at) parts[labels[at]].positions.push_back(at);
  std::erase_if(parts, [](const OutputPart& part) { return part.positions.empty(); });
  if (parts.size() < 2) return {};
  for (size_t k = 0; k < parts.size(); ++k) parts[k].name = fmt::format("part {} of {}", k + 1, parts.size());
  std::erase_if(parts, [](const OutputPart& part) { return part.positions.size() < least_elements; });
  return parts;
}

}  // namespace ptec
