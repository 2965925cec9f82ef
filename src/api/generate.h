// Text generation, as tokens, on ptec's own engine.
#pragma once

#include <memory>

#include "api/compile.h"
#include "report/generation.h"
#include "runtime/sampling.h"

namespace ptec::inline api {

struct GenerateOptions {
  std::optional<int64_t> max_tokens;  // Without it, only a stop token or the context ends the text.
  Sampling sampling;
  std::optional<std::vector<int64_t>> stop_tokens;  // In place of the model's own.
};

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

  // The tokens that stand for a JPEG or PNG file in a prompt to this generator. They are negative. Its
  // preprocessor_config.json is looked for beside the model, and in `settings_folder`.
  std::vector<int64_t> add_picture(const std::string& path, const std::string& settings_folder = "");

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

}  // namespace ptec::inline api
