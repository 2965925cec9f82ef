#include "compiler/npu_calls.h"

#include <algorithm>
#include <cstring>

#include "base/process.h"
#include "engine/executor.h"
#include "ops/shape.h"
#include "runtime/hosted_decoder.h"
#include "runtime/token_calls.h"

namespace ptec::inline compiler {
namespace {

// Each token of a measured call has its logits held in memory.
constexpr int64_t longest_text = 256;
constexpr size_t measured_calls = 4;

// A cache cannot be empty, so a text starts with one position of zeros, which the mask hides.
Tensors empty_caches(const SplitDecoder& split) {
  Tensors caches;
  for (const Value x : std::span(split.stack.graph->inputs()).subspan(1, split.caches)) {
    const Tensor& zeros = caches.emplace_back(x.dtype(), evaluate(x.shape(), split.sizes(1, 1)));
    std::memset(zeros.data(), 0, zeros.bytes().size());
  }
  return caches;
}

}  // namespace

Samples stack_samples(const SplitDecoder& split, const Decoder& decoder, const std::vector<Ints>& texts,
                      const Samples::Progress& progress) {
  Executor lookup(*split.lookup), preamble(*split.preamble);
  std::optional<Executor> stack;
  const int64_t window = std::min(longest_text, decoder.context);
  const auto calls = std::make_shared<std::vector<Tensors>>();
  int64_t windows = 0, shift = 0;
  for (const Ints& text : texts) {
    check_tokens(decoder, text);
    for (const auto& [first, count, position] : token_calls(std::ssize(text), window, decoder.chunk)) {
      allow_interrupt();
      Tensors caches = empty_caches(split);
      if (position > 0) {
        if (!stack) stack.emplace(*split.stack.graph);
        const Tensors& earlier = calls->back();
        Session session;
        ptec::bind(session, *split.stack.graph, earlier);
        const Tensors fresh = stack->run(earlier, session);
        for (size_t k = 0; k < split.caches; ++k) {
          const bool had_none = position == earlier[0].size(1);
          const Concat join{split.position_axis(k)};
          caches[k] = had_none ? fresh[k + 1]
                               : Constant::derive(join, {Constant(earlier[k + 1]), Constant(fresh[k + 1])}).load();
        }
      }
      // Rotary keys have their whole range only once the slowest angles have turned. Every other window starts at 0.
      if (position == 0) {
        const int64_t room = decoder.context - std::min(window, std::ssize(text) - first);
        shift = ++windows % 2 == 0 ? windows * 997 % (room + 1) : 0;
      }
      const int64_t past = std::max<int64_t>(position, 1);
      Session session{split.sizes(count, past)};
      Tensors& inputs = calls->emplace_back(
          lookup.run({Tensor::of(DType::i64, {1, count}, std::span(text).subspan(first, count))}, session));
      inputs.insert(inputs.end(), caches.begin(), caches.end());
      const Tensors prepared = preamble.run(
          {Tensor::of(DType::i64, {1}, Ints{shift + position}), host_mask(count, past, position)}, session);
      inputs.insert(inputs.end(), prepared.begin(), prepared.end());
    }
  }
  if (calls->empty()) throw Error("the samples hold no tokens").help("calibrate on a few thousand");
  return {.count = calls->size(),
          .load = [calls](size_t k) { return (*calls)[k]; },
          .progress = progress,
          .measured = measured_calls};
}

}  // namespace ptec::inline compiler
