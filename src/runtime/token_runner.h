#pragma once

#include "runtime/decoder.h"
#include "runtime/embedder.h"

namespace ptec::inline runtime {

struct OpenedModel {
  Runner runner;
  std::optional<Decoder> decoder;  // If it is one.
  Ints stop_tokens;
  std::optional<Embedder> embedder;  // If the decoder takes embeddings.
  bool has_windows = false;          // Its shorter caches are ptec's rings, each of a sliding window and a chunk.
};
// The integers that a constant method gives. None if there is no such method.
Ints constant_of(const pte::Program& program, std::string_view name);
inline Ints stop_tokens_of(const pte::Program& program) { return constant_of(program, "get_eos_ids"); }
// A decoder's program gets one engine for all lengths if it can.
OpenedModel open_program(const StoredProgram& program, int threads);

// A decoder, and the tokens that its cache holds.
class TokenRunner {
 public:
  // Refuses a model that is no decoder.
  explicit TokenRunner(OpenedModel model);

  const Decoder& decoder() const { return decoder_; }
  const Ints& stop_tokens() const { return stop_tokens_; }
  const Runner& runner() const { return runner_; }
  // Null unless the model takes pictures.
  Embedder* embedder() { return embedder_ ? &*embedder_ : nullptr; }

  // Forgets all but a beginning of `text`, short of its last token. Returns how many tokens are left.
  int64_t keep_common(std::span<const int64_t> text);
  // Feeds the rest of `text`, which must go on from what is held and fit the context. The logits last until the next
  // call. Each call of the model adds its steps to `profile`.
  std::span<const float> logits_after(std::span<const int64_t> text,
                                      std::vector<std::vector<StepTime>>* profile = nullptr);

 private:
  void clear();
  bool can_go_on_from(int64_t position) const;

  Runner runner_;
  Decoder decoder_;
  Ints stop_tokens_, held_;
  std::optional<Embedder> embedder_;
  int64_t fewest_;        // Tokens in one call.
  bool rewinds_;          // Whether a position can be written again.
  int64_t ring_ = 0;      // The size of the shortest, if its state is only rings and whole caches.
  int64_t furthest_ = 0;  // The most tokens that it has held since it was cleared.
  Tensor logits_;
};

}  // namespace ptec::inline runtime
