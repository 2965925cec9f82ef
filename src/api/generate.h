// Text generation, as tokens, on ptec's own engine.
#pragma once

#include <memory>

#include "api/compile.h"

namespace ptec {

// They apply in this order. The same logits and seed give the same tokens on every platform.
struct Sampling {
  double temperature = 0;  // 0 always takes the likeliest token.
  int64_t top_k = 0;       // Keep only this many of the likeliest. 0 keeps all.
  double top_p = 1;        // Keep only the fewest of the likeliest that have this share of the probability.
  uint64_t seed = 0;
};

struct GenerateOptions {
  std::optional<int64_t> max_tokens;  // Without it, only a stop token or the context ends the text.
  Sampling sampling;
  std::optional<std::vector<int64_t>> stop_tokens;  // In place of the model's own.
};

struct Generation {
  enum class End : uint8_t { cancelled, stop_token, max_tokens, context };
  std::vector<int64_t> tokens;  // The new ones, without the stop token.
  End end = End::cancelled;     // Which it also is while more may come.
  int64_t prompt_tokens = 0;
  int64_t reused_tokens = 0;  // Those of the prompt that the cache already held.
  int64_t decode_steps = 0;   // The calls after the prompt, whose last one gives the first new token.
  double prefill_seconds = 0, decode_seconds = 0;

  std::string json() const;
};
// Its name, such as "stop_token".
std::string to_string(Generation::End end);

// A language model and its cache, which is kept for whatever the next prompt has in common with the last text.
// It serves one caller at a time.
class Generator {
 public:
  // `path` is a checkpoint's folder, a decoder's export or a program. The first two are quantized as compile() would,
  // if the options have a scheme. 0 threads means every CPU.
  explicit Generator(const std::string& path, const CompileOptions& options = {}, int threads = 0);
  Generator(Generator&&) noexcept;
  Generator& operator=(Generator&&) noexcept;
  ~Generator();

  // The most tokens in a prompt and its continuation together.
  int64_t context() const;
  int64_t vocabulary() const;
  const std::vector<int64_t>& stop_tokens() const;

  // `on_token` sees each token as it comes, and ends the text by returning false.
  Generation generate(const std::vector<int64_t>& prompt, const GenerateOptions& options = {},
                      const std::function<bool(int64_t)>& on_token = {});

  // The same in steps, for a caller with a loop of its own. start() only checks, and abandons any earlier text.
  void start(const std::vector<int64_t>& prompt, const GenerateOptions& options = {});
  // Nothing once the text has ended.
  std::optional<int64_t> next();
  const Generation& so_far() const;

 private:
  struct Instance;
  std::unique_ptr<Instance> instance_;
};

}  // namespace ptec
