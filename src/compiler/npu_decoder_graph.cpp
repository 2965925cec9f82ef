#include "compiler/npu_decoder_graph.h"

#include <algorithm>

#include "ir/interpret.h"
#include "ops/attention.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/state.h"
#include "quant/calibrate.h"
#include "quant/npu/model.h"
#include "runtime/hosted_decoder.h"

namespace ptec::inline compiler {
namespace {

[[noreturn]] void refuse(const Node& node, const char* reason) {
  throw Error("its cache cannot be passed to the NPU, because {} {}", node.origin(), reason)
      .help("give --shape for its inputs, to compile it with the cache as state");
}

constexpr const char* past_symbol = "cached";

class Splitter {
 public:
  Splitter(const Graph& source, const Decoder& decoder)
      : source_(source),
        decoder_(decoder),
        n_(source.inputs()[0].size(1)),
        past_(Size::symbol(past_symbol, 1, decoder.context)),
        early_(source.value_limit()),
        late_(source.value_limit()) {}

  SplitDecoder run() {
    split_.length = n_.symbols().at(0)->text;
    start_ = preamble_.add_input({DType::i64, {1}});
    host_mask_ = preamble_.add_input({DType::f32, {1, 1, n_, past_ + n_}});
    positions_ = iota(preamble_, n_) + start_;
    early_[source_.inputs()[1].id()] = decoder_.start_only ? start_ : positions_;
    split_.stack.outputs = {{"logits"}};
    add_lookup();
    for (const int operand : {1, 2})
      for (const Node* node : source_.nodes())
        if (node->as<Attention>()) add_cache(*node, operand);
    for (const Node* node : source_.nodes()) copy(*node);
    fresh_.insert(fresh_.begin(), late(source_.outputs()[0]));
    fresh_.insert(fresh_.end(), fresh_values_.begin(), fresh_values_.end());
    stack_.set_outputs(fresh_);
    check_positions();
    preamble_.set_outputs(passed_);
    for (Node* node : preamble_.nodes())
      if (!node->erased()) preamble_.erase_if_dead(*node);
    return split_;
  }

 private:
  void add_lookup() {
    Graph& lookup = *split_.lookup;
    const Value embeddings = token_embeddings(source_), tokens = source_.inputs()[0];
    Value result = lookup.add_input(tokens.type());
    if (embeddings) {
      Origin origin = embeddings.producer().origin();
      origin.placement = {Placement::on_host, "the CPU can give each of its rows a scale"};
      lookup.set_origin(origin);
      result = take(lookup.add(*embeddings.producer().input().constant()), 0, result);
    }
    lookup.set_outputs({result});
    late_[(embeddings ? embeddings : tokens).id()] = stack_.add_input(result.type());
    split_.stack.inputs = {{"tokens"}};
  }

  // The keys are operand 1, and the values 2.
  void add_cache(const Node& attention, int operand) {
    if (attention.inputs().size() != 4 || attention.as<Attention>()->causal || attention.input().rank() != 4)
      refuse(attention, "does not take its mask as a tensor");
    const Value cache = attention.input(operand);
    const Put* put = cache.from<Put>();
    if (!put || put->axis != 2 || put->accumulate || !cache.producer().input().from<ReadState>() || cache.rank() != 4 ||
        cache.size(0) != 1 || cache.size(2) != decoder_.context || late_[cache.producer().input().id()])
      refuse(attention, "does not read a cache of its own that holds the whole context");
    // The runner takes the sizes of all from the first.
    if (cache_shape_.empty()) cache_shape_ = cache.shape();
    if (cache.shape() != cache_shape_) refuse(attention, "has a cache of other sizes than the first layer's keys");
    const Type past = cache.type().with_size(2, past_);
    late_[cache.producer().input().id()] =
        stack_.add_input(operand == 1 ? past.with(picked(past.shape, {0, 1, 3, 2})) : past);
    const std::string name = fmt::format("{}_{}", operand == 1 ? "keys" : "values", layers_[operand - 1]++);
    split_.stack.inputs.push_back({name});
    split_.stack.outputs.push_back({"new_" + name});
    ++split_.caches;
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
    if (!node.outputs().empty() && late_[node.output().id()]) return;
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

  // What the preamble gives for a whole chunk from that position.
  Tensors early_results(const Values& values, int64_t start) {
    const int64_t n = decoder_.chunk;
    preamble_.set_outputs(values);
    Session session{split_.sizes(n, 1)};
    Tensors results = interpret(preamble_, {Tensor::of(DType::i64, {1}, Ints{start}), host_mask(n, 1, 0)}, session);
    preamble_.set_outputs({});
    return results;
  }

  // `mask` is [n, context]. A window would show at the end of the context.
  bool is_only_causal(Value mask) {
    const int64_t context = decoder_.context;
    for (const int64_t start : {int64_t{0}, context - decoder_.chunk}) {
      const std::vector<float> added = early_results({mask}, start)[0].values<float>();
      for (int64_t k = 0; k < std::ssize(added); ++k)
        if (added[k] != (k % context <= start + k / context ? 0 : hidden_score)) return false;
    }
    return true;
  }

  // What to add to the scores, as [1, 1, n, past + n]. The host's mask is causal. Android's runner passes none for a
  // sliding window, so the model's own is worked out from the positions.
  Value mask_for(const Node& attention) {
    Value& made = masks_[attention.input(3).id()];
    if (made) return made;
    const int64_t context = decoder_.context;
    Value mask = early(attention.input(3));
    if (!mask || mask.type().count() != n_ * context || mask.size(-1) != context)
      refuse(attention, "has a mask that is not given by the positions alone");
    mask = reshape(mask, {n_, context});
    const Value hidden = scalar(preamble_, DType::f32, hidden_score);
    mask = mask.dtype() == DType::boolean ? where(mask, 0, hidden) : maximum(cast(mask, DType::f32), hidden);
    Value total = host_mask_;
    if (!is_only_causal(mask)) {
      const Value own = take(mask, 1, minimum(positions_, static_cast<double>(context - 1)));
      total = total + with_rank(concat({slice(mask, 1, 0, past_), own}, 1), 4);
    }
    return made = pass(cast(maximum(total, hidden), attention.input().dtype()));
  }

  Value attend(const Node& node) {
    Values whole;
    for (const int k : {1, 2}) {
      const Node& put = node.input(k).producer();
      if (!early(put.input(1))) refuse(put, "writes where the tokens say");
      puts_.push_back(&put);
      const Value fresh = k == 1 ? fresh_.emplace_back(transpose(late(put.input(2)), 2, 3))
                                 : fresh_values_.emplace_back(late(put.input(2)));
      // Joining the two also makes the quantizer give them one encoding.
      whole.push_back(concat({late_[put.input().id()], fresh}, k == 1 ? 3 : 2));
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
    const int64_t n = decoder_.chunk;
    for (const int64_t start : {int64_t{0}, decoder_.context - n}) {
      const Tensors found = early_results(places, start);
      for (size_t k = 0; k < found.size(); ++k)
        if (found[k].values<int64_t>() != range(start, start + n))
          refuse(*puts_[k], "does not write at the tokens' positions");
    }
  }

  const Graph& source_;
  const Decoder decoder_;
  const Size n_, past_;
  SplitDecoder split_;
  Graph &preamble_ = *split_.preamble, &stack_ = *split_.stack.graph;
  Values early_, late_;  // By the id of the source's value.
  Value start_, host_mask_, positions_;
  Values passed_, fresh_, fresh_values_;
  Shape cache_shape_;
  int layers_[2] = {};  // That have keys so far, and values.
  std::vector<const Node*> puts_;
  std::map<int, Value> masks_;
};

}  // namespace

Bindings SplitDecoder::sizes(int64_t tokens, int64_t past) const { return {{length, tokens}, {past_symbol, past}}; }

Value token_embeddings(const Graph& decoder) {
  const std::vector<Use>& uses = decoder.inputs()[0].uses();
  const bool is_lookup = uses.size() == 1 && uses[0].node->as<Take>() && is_layer(*uses[0].node);
  return is_lookup ? uses[0].node->output() : Value();
}

SplitDecoder split_decoder(const Method& method, const Decoder& decoder) {
  return Splitter(*method.graph, decoder).run();
}

}  // namespace ptec::inline compiler
