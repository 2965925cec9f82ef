// A command's model, and the text that goes in and out of it, for which the command turns to Python.
#pragma once

#include "api/compile.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/resolver.h"

namespace ptec::cli {

class Text {
 public:
  using Shapes = std::map<std::string, std::vector<int64_t>>;

  explicit Text(Call& call) : call_(call), python_(call.console) {}

  void add_tokenizer_flag();
  // For a command that takes only a language model, so that a checkpoint which is an embedder too is read as one.
  void expect_decoder() { wants_decoder_ = true; }
  // The files that the command will write, which must be none of an exported checkpoint's.
  void set_outputs(const std::vector<std::string>& paths) { outputs_ = paths; }
  // Downloads the model if it is a hub name, and likewise an adapter's base. Returns the model's path.
  std::string fetch(const std::string& model, const LoadOptions& load = {});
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
  bool takes_whole_texts();
  std::vector<std::vector<int64_t>> chat_openings();
  std::string ask(const std::string& method, const std::string& argument) { return python_.ask(method, argument); }
  std::vector<int64_t> ask_tokens(const std::string& method, const std::string& argument);

  Call& call_;
  PythonHelper python_;
  Resolved model_;
  std::string tokenizer_;
  bool wants_decoder_ = false;
  std::vector<std::string> outputs_;
  std::vector<LoadOptions> loads_;  // How the model is read, at each of its sizes.
  std::optional<std::vector<int64_t>> stop_tokens_;
};

// From "1,2,3".
std::vector<int64_t> token_list(const std::string& text);

}  // namespace ptec::cli
