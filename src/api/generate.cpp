#include "api/generate.h"

#include <algorithm>

#include "api/input_files.h"
#include "base/stopwatch.h"
#include "compiler/open.h"
#include "compiler/open_multimodal.h"
#include "runtime/sampler.h"
#include "runtime/token_calls.h"
#include "runtime/token_runner.h"

namespace ptec::inline api {

struct Generator::Instance {
  InputFiles files;
  TokenRunner runner;
  SampleOptions reading;
  Sampler sampler{{}};
  Ints text, stops;  // The first is the prompt and what has followed it.
  int64_t max_tokens = 0;
  Generation result;
  bool running = false;

  void finish(Generation::End end) { result.end = end, running = false; }
  void check_limits() {
    if (std::ssize(result.tokens) == max_tokens)
      finish(Generation::End::max_tokens);
    else if (std::ssize(text) == runner.decoder().context)
      finish(Generation::End::context);
  }
};

Generator::Generator(const std::string& path, const CompileOptions& given, int threads) {
  CompileOptions options = given;
  look_beside(options, path);
  const InputFiles files = model_files(path, options.load.weights);
  std::optional<OpenedModel> multimodal = open_multimodal(path, options, threads);
  OpenedModel model = multimodal ? std::move(*multimodal) : open_model(path, options, threads);
  instance_.reset(within(path, [&] { return new Instance{files, TokenRunner(std::move(model)), given.load.samples}; }));
  look_beside(instance_->reading, path);
}

Generator::Generator(Generator&&) noexcept = default;
Generator& Generator::operator=(Generator&&) noexcept = default;
Generator::~Generator() = default;

int64_t Generator::context() const { return instance_->runner.decoder().context; }
int64_t Generator::vocabulary() const { return instance_->runner.decoder().vocabulary; }
const Ints& Generator::stop_tokens() const { return instance_->runner.stop_tokens(); }
const Generation& Generator::so_far() const { return instance_->result; }

Ints Generator::add_picture(const std::string& path, const std::string& settings_folder) {
  Embedder* embedder = instance_->runner.embedder();
  if (!embedder) throw Error("this model takes no pictures").help("use one that does, such as SmolVLM");
  SampleOptions reading = instance_->reading;
  if (!settings_folder.empty()) look_beside(reading, settings_folder);
  return embedder->add_picture(path, reading);
}

void Generator::start(const Ints& prompt, const GenerateOptions& options) {
  if (prompt.empty()) throw Error("the prompt is empty").help("give at least one token");
  if (std::ssize(prompt) >= context())
    throw Error("the prompt has {}, which leaves no room in a context of {}", counted(std::ssize(prompt), "token"),
                context())
        .help("shorten it, or give the model a longer context: for a checkpoint, with --context");
  Ints words = prompt;
  if (const Embedder* embedder = instance_->runner.embedder())
    std::ranges::replace_if(words, [&](int64_t token) { return embedder->is_of_a_picture(token); }, 0);
  check_tokens(instance_->runner.decoder(), words);
  if (options.stop_tokens) check_tokens(instance_->runner.decoder(), *options.stop_tokens, "stop token");
  require(options.max_tokens.value_or(0) >= 0, "the most tokens to generate cannot be negative");
  Instance& self = *instance_;
  self.sampler = Sampler(options.sampling);
  self.text = prompt;
  self.stops = options.stop_tokens.value_or(stop_tokens());
  self.max_tokens = options.max_tokens.value_or(INT64_MAX);
  self.result = {.prompt_tokens = std::ssize(prompt)};
  self.running = true;
  self.check_limits();
}

std::optional<int64_t> Generator::next() {
  Instance& self = *instance_;
  if (!self.running) return std::nullopt;
  self.files.require_unchanged();
  Generation& result = self.result;
  const Stopwatch watch;
  const bool first = result.tokens.empty();
  if (first) result.reused_tokens = self.runner.keep_common(self.text);
  const int64_t token = self.sampler.pick(self.runner.logits_after(self.text));
  (first ? result.prefill_seconds : result.decode_seconds) += watch.seconds();
  result.decode_steps += first ? 0 : 1;
  if (std::ranges::find(self.stops, token) != self.stops.end()) {
    self.finish(Generation::End::stop_token);
    return std::nullopt;
  }
  self.text.push_back(token);
  result.tokens.push_back(token);
  self.check_limits();
  return token;
}

Generation Generator::generate(const Ints& prompt, const GenerateOptions& options,
                               const std::function<bool(int64_t)>& on_token) {
  start(prompt, options);
  while (const std::optional<int64_t> token = next())
    if (on_token && !on_token(*token)) instance_->running = false;
  return so_far();
}

}  // namespace ptec::inline api
