#include "compiler/npu_decoder_graph.h"

#include <algorithm>

#include "backends/backend.h"
#include "ir/interpret.h"
#include "ops/attention.h"
#include "ops/create.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/state.h"
#include "quant/npu/model.h"

namespace ptec::inline compiler {
namespace {

[[noreturn]] void refuse(const Node& node, const char* reason) {
  throw Error("its cache cannot be passed to the NPU, because {} {}", node.origin(), reason)
      .help("give --shape for its inputs, to compile it with the cache as state");
}

void erase_dead(Graph& graph) {
  for (Node* node : graph.nodes())
    if (!node->erased()) graph.erase_if_dead(*node);
}

class Splitter {
 public:
  Splitter(const Graph& source, const Decoder& decoder)
      : source_(source),
        decoder_(decoder),
        n_(source.inputs()[0].size(1)),
        early_(source.value_limit()),
        late_(source.value_limit()) {}

  SplitDecoder run() {
    split_.length = n_.symbols().at(0)->text;
    start_ = preamble_.add_input({DType::i64, {1}});
    count_ = preamble_.add_input({DType::i64, {1}});
    positions_ = iota(preamble_, n_) + start_;
    early_[source_.inputs()[1].id()] = decoder_.start_only ? start_ : positions_;
    late_[source_.inputs()[0].id()] = stack_.add_input(source_.inputs()[0].type());
    split_.stack.inputs = {{"tokens"}};
    split_.stack.outputs = {{"logits"}};
    for (const Node* node : source_.nodes())
      if (node->as<Attention>()) add_caches(*node);
    for (const Node* node : source_.nodes()) copy(*node);
    fresh_.insert(fresh_.begin(), late(source_.outputs()[0]));
    stack_.set_outputs(fresh_);
    check_positions();
    preamble_.set_outputs(passed_);
    erase_dead(preamble_);
    return split_;
  }

 private:
  void add_caches(const Node& attention) {
    if (attention.inputs().size() != 4 || attention.as<Attention>()->causal || attention.input().rank() != 4)
      refuse(attention, "does not take its mask as a tensor");
    for (const int k : {1, 2}) {
      const Value cache = attention.input(k);
      const Put* put = cache.from<Put>();
      if (!put || put->axis != 2 || put->accumulate || !cache.producer().input().from<ReadState>() ||
          cache.rank() != 4 || cache.size(0) != 1 || cache.size(2) != decoder_.context ||
          late_[cache.producer().input().id()])
        refuse(attention, "does not read a cache of its own that holds the whole context");
      late_[cache.producer().input().id()] =
          stack_.add_input(k == 1 ? cache.type().with(picked(cache.shape(), {0, 1, 3, 2})) : cache.type());
      const std::string name = fmt::format("{}_{}", k == 1 ? "keys" : "values", split_.caches++ / 2);
      split_.stack.inputs.push_back({name});
      split_.stack.outputs.push_back({"new_" + name});
    }
  }

  // A value of the source in the preamble, or null if it depends on the tokens.
  Value early(Value x) {
    Value& copy = early_[x.id()];
    return !copy && x.constant() ? copy = preamble_.add(*x.constant()) : copy;
  }

  Value late(Value x) {
    Value& copy = late_[x.id()];
    if (!copy && x.constant()) copy = stack_.add(*x.constant());
    if (!copy && early(x)) copy = pass(early(x));
    if (!copy || x.from<ReadState>()) refuse(x.producer(), "is state that more than attention reads");
    return copy;
  }

  Value pass(Value x) {
    passed_.push_back(x);
    split_.stack.inputs.push_back({fmt::format("prepared_{}", passed_.size())});
    return stack_.add_input(x.type());
  }

  void copy(const Node& node) {
    // State that is written and never read, such as a count of the tokens so far, is dropped too.
    if (node.as<Constant>() || node.as<ReadState>() || node.as<WriteState>() ||
        (node.as<Put>() && node.input().from<ReadState>()))
      return;
    if (node.op().has(opaque | ordered)) refuse(node, "has an effect, or a result that cannot be foreseen");
    stack_.set_origin(node);
    preamble_.set_origin(node);
    if (node.as<Attention>()) {
      late_[node.output().id()] = attend(node);
      return;
    }
    const bool is_early = std::ranges::all_of(node.inputs(), [&](Value x) { return x.constant() || early_[x.id()]; });
    Values inputs = node.inputs();
    for (Value& x : inputs) x = is_early ? early(x) : late(x);
    // The padding of a chunk may reach past the context, and so past a table of positions.
    if (const Take* take = node.as<Take>(); take && is_early && inputs[0].size(take->axis).is_static())
      inputs[1] = minimum(inputs[1], static_cast<double>(inputs[0].size(take->axis).value() - 1));
    const Values& results = (is_early ? preamble_ : stack_).add_node(node.op(), inputs).outputs();
    for (size_t k = 0; k < results.size(); ++k) (is_early ? early_ : late_)[node.output(k).id()] = results[k];
  }

  // What to add to the scores, as [1, 1, n, context + n]: for the cache before this call, and then for the new keys.
  Value mask_for(const Node& attention) {
    Value& made = masks_[attention.input(3).id()];
    if (made) return made;
    const int64_t context = decoder_.context;
    Value mask = early(attention.input(3));
    if (!mask || mask.type().count() != n_ * context || mask.size(-1) != context)
      refuse(attention, "has a mask that is not given by the positions alone");
    mask = reshape(mask, {n_, context});
    const Value hidden = scalar(preamble_, attention.input().dtype(), hidden_score);
    mask = mask.dtype() == DType::boolean ? where(mask, 0, hidden) : maximum(mask, hidden);
    const Value own = take(mask, 1, minimum(positions_, static_cast<double>(context - 1)));
    return made = pass(with_rank(concat({where(less(iota(preamble_, context), start_), mask, hidden),
                                         where(less(iota(preamble_, n_), count_), own, hidden)},
                                        1),
                                 4));
  }

  Value attend(const Node& node) {
    Values whole;
    for (const int k : {1, 2}) {
      const Node& put = node.input(k).producer();
      if (!early(put.input(1))) refuse(put, "writes where the tokens say");
      puts_.push_back(&put);
      fresh_.push_back(k == 1 ? transpose(late(put.input(2)), 2, 3) : late(put.input(2)));
      // Joining the two also makes the quantizer give them one encoding.
      whole.push_back(concat({late_[put.input().id()], fresh_.back()}, position_axis(k - 1)));
    }
    // The heads that share keys become more rows of one product.
    const Value queries = late(node.input()) * node.as<Attention>()->scale;
    const Size heads = whole[0].size(1), group = queries.size(1) / heads, width = whole[0].size(3);
    const Value scores = matmul(reshape(queries, {1, heads, group * n_, queries.size(3)}), whole[0]);
    const Value weights = softmax(reshape(scores, {heads, group, n_, width}) + mask_for(node), -1);
    return reshape(matmul(reshape(weights, scores.shape()), whole[1]), node.output().shape());
  }

  // The host will write a call's keys at the call's positions, so the model must have meant to.
  void check_positions() {
    Values places;
    for (const Node* put : puts_) places.push_back(early(put->input(1)));
    preamble_.set_outputs(places);
    const int64_t n = decoder_.chunk;
    for (const int64_t start : {int64_t{0}, decoder_.context - n}) {
      Session session{{{split_.length, n}}};
      const Tensors found = interpret(
          preamble_, {Tensor::of(DType::i64, {1}, Ints{start}), Tensor::of(DType::i64, {1}, Ints{n})}, session);
      for (size_t k = 0; k < found.size(); ++k)
        if (found[k].values<int64_t>() != range(start, start + n))
          refuse(*puts_[k], "does not write at the tokens' positions");
    }
  }

  const Graph& source_;
  const Decoder decoder_;
  const Size n_;
  SplitDecoder split_;
  Graph &preamble_ = *split_.preamble, &stack_ = *split_.stack.graph;
  Values early_, late_;  // By the id of the source's value.
  Value start_, count_, positions_;
  Values passed_, fresh_;
  std::vector<const Node*> puts_;
  std::map<int, Value> masks_;
};

// The input of the layer that makes the logits, if all after it treats each token alone. Otherwise the logits.
Value before_head(Value logits) {
  for (Value x = logits; x.rank() == logits.rank() && !x.producer().inputs().empty(); x = x.producer().input()) {
    const Node& node = x.producer();
    const auto is_fixed = [](Value y) {
      while (y.from<Dequantize>() || y.from<Quantize>()) y = y.producer().input();
      return y.constant() != nullptr;
    };
    if (x.uses().size() != 1 || !std::all_of(node.inputs().begin() + 1, node.inputs().end(), is_fixed)) break;
    if (node.as<Linear>() && node.input().uses().size() == 1) return node.input();
    if (!node.op().has(elementwise) && !node.as<Quantize>() && !node.as<Dequantize>()) break;
  }
  return logits;
}

// Graph::splice, at fixed sizes. `change` sees each result and its copy, and returns what stands for it.
Values splice_at(Graph& graph, const Graph& other, const Values& inputs, const Bindings& sizes,
                 const std::function<Value(Value, Value)>& change = nullptr) {
  Values copies(other.value_limit());
  for (size_t k = 0; k < inputs.size(); ++k) copies[other.inputs()[k].id()] = inputs[k];
  const auto copied = [&](Values values) {
    for (Value& x : values) x = copies[x.id()];
    return values;
  };
  for (const Node* node : other.nodes()) {
    if (change) graph.set_origin(*node);
    const Values results = graph.add_node(at_sizes(node->op(), sizes), copied(node->inputs())).outputs();
    for (size_t k = 0; k < results.size(); ++k)
      copies[node->output(k).id()] = change ? change(node->output(k), results[k]) : results[k];
  }
  return copied(other.outputs());
}

// A row of `x`, taken while it is still integers.
Value row_of(Value x, Value row) {
  if (!x.from<Dequantize>()) return take(x, -2, row);
  return add_op(x.producer().op(), {take(x.producer().input(), -2, row)});
}

class SizeFixer : public Fields {
 public:
  explicit SizeFixer(const Bindings& sizes) : sizes_(sizes) {}
  using Fields::operator();
  void operator()(const char*, Size& size) override { size = size.evaluate(sizes_); }
  void operator()(const char*, Shape& shape) override { shape = shape_of(evaluate(shape, sizes_)); }

 private:
  const Bindings& sizes_;
};

}  // namespace

SplitDecoder split_decoder(const Method& method, const Decoder& decoder) {
  return Splitter(*method.graph, decoder).run();
}

Op at_sizes(const Op& op, const Bindings& sizes) {
  std::optional<Op> copy;
  if (op.is_static()) return op;
  visit_op<Reshape, Expand, Slice, Pad, Iota, SizeValue>(op, [&](const auto& each) { copy.emplace(each); });
  require(copy.has_value(), "its {} depends on the number of tokens", op.info().name);
  SizeFixer fixer(sizes);
  copy->fields(fixer);
  return *copy;
}

Method join_decoder(const SplitDecoder& split, int64_t length, bool all_logits) {
  const Graph& stack = *split.stack.graph;
  const Bindings sizes{{split.length, length}};
  Method method{.inputs = {{"tokens"}, {"position"}, {"count"}}, .outputs = split.stack.outputs};
  Graph& graph = *method.graph;
  Values inputs{graph.add_input({DType::i64, {1, length}})};
  const Value position = graph.add_input({DType::i64, {1}}), count = graph.add_input({DType::i64, {1}});
  Types caches;
  for (size_t k = 1; k <= split.caches; ++k) {
    const Value x = stack.inputs()[k];
    const Node& reader = *x.uses().at(0).node;
    method.inputs.push_back(split.stack.inputs[k]);
    graph.set_origin(reader);
    const Value cache = graph.add_input(caches.emplace_back(reader.as<Quantize>() ? reader.output().type() : x.type()));
    inputs.push_back(cache.type().encoding ? add_op(Dequantize{}, {cache}) : cache);
  }

  graph.set_origin(
      Origin{.op = "masks and positions", .placement = {Placement::on_host, "it is worked out ahead of the NPU"}});
  for (const Value x : splice_at(graph, *split.preamble, {position, count}, sizes)) inputs.push_back(x);
  const Value last = clamp(count - 1, 0, static_cast<double>(length - 1));
  const Value rows = all_logits || length == 1 ? Value() : before_head(stack.outputs()[0]);
  Values outputs = splice_at(graph, stack, inputs, sizes,
                             [&](Value original, Value x) { return original == rows ? row_of(x, last) : x; });
  for (size_t k = 0; k < caches.size(); ++k) {
    graph.set_origin(outputs[k + 1].producer());
    if (caches[k].encoding) outputs[k + 1] = add_op(Quantize{caches[k].with(Shape{})}, {outputs[k + 1]});
  }
  graph.set_outputs(outputs);
  erase_dead(graph);
  return method;
}

}  // namespace ptec::inline compiler
