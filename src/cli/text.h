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
  using Shapes = std::map<std::string, std::vector<int64_t>>;

  explicit Text(Call& call) : call_(call) {}
  Text(const Text&) = delete;
  Text& operator=(const Text&) = delete;
  ~Text();

  void add_tokenizer_flag();
  // Downloads the model if it is a hub name, and likewise an adapter's base. Returns the model's path.
  std::string fetch(const std::string& model);
  // Does that, exports a checkpoint that ptec does not build, and turns the samples that are text into tokens. Those
  // files last as long as this does. `shapes` has a set for each method, if the model is to make several. A `method`
  // is that of one model among several, and only its samples are turned.
  std::string prepare(const std::string& model, CompileOptions& options, const std::vector<Shapes>& shapes = {},
                      const std::string& method = "");
  // For a command that quantizes nothing.
  std::string prepare(const std::string& model, LoadOptions& load);
  // After prepare(): the path itself, or if that is a file of text, one that has the model's inputs.
  std::string samples(const std::string& path);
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
  // For the next message: the tokens that stand for it.
  void add_picture(const std::vector<int64_t>& tokens) { ask("add_picture", join(tokens, ",")); }
  std::vector<int64_t> end_of_turn() { return ask_tokens("end_of_turn", ""); }
  std::string tokenizer_folder() { return ask("tokenizer_folder", ""); }
  // Forgets the first question and its answer, if it has one.
  bool drop_exchange() { return !ask("drop_exchange", "").empty(); }

 private:
  void say(const std::string& line);
  // A new folder, whose name in messages is the last part of `like`.
  std::string scratch_folder(const std::string& like);
  bool takes_whole_texts();
  std::string ask(const std::string& method, const std::string& argument);
  std::vector<int64_t> ask_tokens(const std::string& method, const std::string& argument);

  Call& call_;
  std::string model_, tokenizer_;
  std::string own_tokenizer_;       // The folder of the model's own, if it is a checkpoint.
  std::vector<LoadOptions> loads_;  // How the model is read, at each of its sizes.
  std::optional<std::vector<int64_t>> stop_tokens_;
  std::optional<WorkerProcess> python_;
};

// OWNER/NAME, where there is no such owner's folder, and which is not named as our files are.
bool is_hub_name(const std::string& name);
// From "1,2,3".
std::vector<int64_t> token_list(const std::string& text);

}  // namespace ptec::cli
