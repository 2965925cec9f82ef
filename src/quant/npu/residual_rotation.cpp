#include "quant/npu/residual_rotation.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numbers>

#include "base/process.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/quantize.h"
#include "ops/shape.h"
#include "quant/calibrate.h"
#include "quant/hadamard.h"

namespace ptec::inline quant {
namespace {

// Signs by chance, a Hadamard transform of each run of a power of two, and a cosine transform across the runs.
class StreamRotation {
 public:
  explicit StreamRotation(int64_t channels) : run_(channels & -channels), runs_(channels / run_) {
    for (int64_t k = 0; k < channels; ++k) signs_.push_back(mix_hash(k, 1) >> 63 ? -1 : 1);
    const auto size = static_cast<double>(runs_);
    for (int64_t i = 0; i < runs_; ++i)
      for (int64_t j = 0; j < runs_; ++j) {
        const double angle = std::numbers::pi * static_cast<double>((2 * i + 1) * (2 * j + 1)) / (4 * size);
        cosines_.push_back(static_cast<float>(std::sqrt(2 / size) * std::cos(angle)));
      }
  }

  // Along the first axis of `numbers` [channels, width].
  void apply(std::span<float> numbers, int64_t width) const {
    for (int64_t k = 0; k < std::ssize(signs_); ++k)
      for (float& x : numbers.subspan(k * width, width)) x *= signs_[k];
    hadamard(numbers, run_, width);
    if (runs_ == 1) return;
    const std::vector<float> before(numbers.begin(), numbers.end());
    std::ranges::fill(numbers, 0);
    const int64_t length = run_ * width;
    for (int64_t i = 0; i < runs_; ++i)
      for (int64_t j = 0; j < runs_; ++j) {
        const float cosine = cosines_[i * runs_ + j];
        for (int64_t k = 0; k < length; ++k) numbers[i * length + k] += cosine * before[j * length + k];
      }
  }

  // For a weight whose rows are in the stream's channels. They are first multiplied by `gain`, unless that is empty.
  Constant of_rows(const Constant& weight, const std::vector<float>& gain) const {
    const Tensor halves(DType::f16, fixed(weight.type().shape));
    weight.each_rows(64, /*parallel=*/true, [&](int64_t first, const Tensor& given) {
      // With the rows side by side, every step is a loop over them.
      const Tensor columns = given.permuted({1, 0}).clone();
      const std::span numbers(columns.data<float>(), columns.count());
      for (int64_t k = 0; k < std::ssize(gain); ++k)
        for (float& x : numbers.subspan(k * given.size(0), given.size(0))) x *= gain[k];
      apply(numbers, given.size(0));
      const Tensor rows = columns.permuted({1, 0}).cast(DType::f16);
      std::memcpy(halves.data<uint16_t>() + first * halves.size(1), rows.data(), rows.bytes().size());
    });
    return Constant::derive(Cast{DType::f32}, {Constant(halves)});
  }

  // For a weight or a bias whose first axis is.
  Constant of_outputs(const Constant& weight) const {
    const Tensor all = weight.load().clone();
    apply({all.data<float>(), static_cast<size_t>(all.count())}, all.count() / all.size(0));
    return all.rank() == 1 ? Constant(all) : Constant::derive(Cast{DType::f32}, {Constant(all.cast(DType::f16))});
  }

 private:
  int64_t run_, runs_;
  std::vector<float> signs_, cosines_;
};

// Whether it commutes with any linear map of the last axis.
bool keeps_channels(const Node& node) {
  if (node.as<Reshape>()) return node.output().size(-1) == node.input().size(-1);
  const auto* op = node.as<Binary>();
  return op && (op->fn == Binary::mul || op->fn == Binary::div) && node.input(1).uniform() &&
         node.output().shape() == node.input().shape();
}

bool is_sum(const Node& node) {
  return node.as<Binary>() && node.as<Binary>()->fn == Binary::add && node.input(0).type() == node.input(1).type();
}

bool has_float_weights(const Node& node) { return is_layer(node) && !quantized_source(weight_of(node)); }

// The nodes around a stream. Each method returns whether all that it has met can be rotated.
struct Stream {
  bool add(Value first) {
    for (Values pending{first}; !pending.empty();) {
      const Value x = pending.back();
      pending.pop_back();
      if (!values.insert(x.id()).second) continue;
      Node& producer = x.producer();
      if (is_sum(producer))
        pending.insert(pending.end(), producer.inputs().begin(), producer.inputs().end());
      else if (keeps_channels(producer))
        pending.push_back(producer.input());
      else if ((producer.as<Linear>() || producer.as<Take>()) && has_float_weights(producer))
        writers[producer.id()] = &producer;
      else
        return false;
      for (const Use& use : x.uses())
        if (is_sum(*use.node) || keeps_channels(*use.node))
          pending.push_back(use.node->output());
        else if (!add_reader(use, nullptr))
          return false;
    }
    return true;
  }

  bool add_reader(const Use& use, Node* norm) {
    Node& node = *use.node;
    if (use.input != 0) return false;
    if (node.as<Linear>() && has_float_weights(node)) {
      readers[node.id()] = {&node, norm};
      return true;
    }
    const bool is_rms_norm = !norm && node.as<Norm>() && !node.as<Norm>()->centered &&
                             (node.inputs().size() == 1 || (node.inputs().size() == 2 && node.input(1).constant()));
    if (is_rms_norm) norms[node.id()] = norm = &node;
    return (is_rms_norm || keeps_channels(node)) &&
           std::ranges::all_of(node.output().uses(), [&](const Use& next) { return add_reader(next, norm); });
  }

  struct Reader {
    Node *layer, *norm;
  };
  std::set<int> values;
  std::map<int, Node*> writers, norms;  // By id.
  std::map<int, Reader> readers;
};

void set_constant(Node& node, int input, const Constant& constant) {
  allow_interrupt();
  Graph& graph = node.graph();
  Node& old = node.input(input).producer();
  graph.insert_before(node);
  graph.set_origin(node);
  graph.set_input(node, input, graph.add(constant));
  graph.erase_if_dead(old);
}

}  // namespace

bool rotate_residual_stream(Value embeddings) {
  // The cosine transform takes this many multiply-adds for each weight.
  constexpr int64_t most_runs = 128;
  Stream stream;
  const int64_t channels = embeddings.size(-1).value();
  if (channels / (channels & -channels) > most_runs || !stream.add(embeddings)) return false;
  const StreamRotation rotation(channels);
  for (const auto& [id, reader] : stream.readers) {
    const bool has_gain = reader.norm && reader.norm->inputs().size() == 2;
    const std::vector<float> gain =
        has_gain ? reader.norm->input(1).constant()->load().values<float>() : std::vector<float>();
    set_constant(*reader.layer, 1, rotation.of_rows(*reader.layer->input(1).constant(), gain));
  }
  for (const auto& [id, writer] : stream.writers) {
    if (writer->as<Take>()) set_constant(*writer, 0, rotation.of_rows(*writer->input(0).constant(), {}));
    for (int k = 1; k < std::ssize(writer->inputs()) && writer->as<Linear>(); ++k)
      set_constant(*writer, k, rotation.of_outputs(*writer->input(k).constant()));
  }
  Graph& graph = embeddings.graph();
  for (const auto& [id, norm] : stream.norms) {
    graph.insert_before(*norm);
    graph.set_origin(*norm);
    graph.replace(*norm, {add_op(norm->op(), {norm->input()})});
  }
  return true;
}

}  // namespace ptec::inline quant
