// Text and the Hugging Face hub, for which the command turns to Python. Nothing else needs it.
#pragma once

#include "api/compile.h"
#include "base/text.h"
#include "base/worker.h"
#include "cli/command.h"

namespace ptec::cli {

// Python starts when it is first needed, and runs python/ptec/_serve.py, which the command holds.
class Text {
 public:
  explicit Text(Call& call) : call_(call) {}
  Text(const Text&) = delete;
  Text& operator=(const Text&) = delete;
  ~Text();

  void add_tokenizer_flag();
  // Downloads the model if it is a hub name, and likewise an adapter's base. Returns the model's path.
  std::string fetch(const std::string& model);
  // Does that, and turns the samples that are text into tokens, which last as long as this does.
  std::string prepare(const std::string& model, QuantizeOptions& quantize);
  bool has_tokenizer_flag() const { return !tokenizer_.empty(); }
  // Reads the tokenizer, unless that is done. Returns its stop tokens, for a model that names none.
  const std::vector<int64_t>& open();
  // The file itself if it holds arrays, or else one with the tokens of its text.
  std::string token_file(const std::string& path);

  // Each of these three starts a new text for piece().
  std::vector<int64_t> encode(const std::string& text) { return ask_tokens("encode", text); }
  void follow(const std::vector<int64_t>& tokens);
  std::vector<int64_t> chat_prompt() { return ask_tokens("chat_prompt", ""); }
  // The whole characters that this token completes. With no token, whatever is left.
  std::string piece(std::optional<int64_t> token) { return ask("piece", token ? std::to_string(*token) : ""); }
  // All the pieces so far, as a JSON string that loses nothing.
  std::string json() { return ask("json_text", ""); }

  // With the special ones spelled out.
  std::string spell(const std::vector<int64_t>& tokens) { return ask("spell", join(tokens, ",")); }

  void add_message(const std::string& role, const std::string& content) { ask("add_message", role + ':' + content); }
  // Forgets the first question and its answer, if it has one.
  bool drop_exchange() { return !ask("drop_exchange", "").empty(); }

 private:
  std::string ask(const std::string& method, const std::string& argument);
  std::vector<int64_t> ask_tokens(const std::string& method, const std::string& argument);

  Call& call_;
  std::string model_, tokenizer_;
  std::optional<std::vector<int64_t>> stop_tokens_;
  std::optional<WorkerProcess> python_;
};

// OWNER/NAME, where there is no such owner's folder, and which is not named as our files are.
bool is_hub_name(const std::string& name);
// From "1,2,3".
std::vector<int64_t> token_list(const std::string& text);

}  // namespace ptec::cli
