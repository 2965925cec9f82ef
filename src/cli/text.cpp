#include "cli/text.h"

#include <algorithm>

#include "api/input_files.h"
#include "api/inspect.h"
#include "base/file.h"
#include "base/parse.h"
#include "base/text.h"

namespace ptec::cli {
namespace {

bool holds_arrays(const std::string& path) { return kind_by_name(path) == SampleKind::arrays; }

bool is_folder(const std::string& path) { return list_folder(path, "config.json").has_value(); }

}  // namespace

std::vector<int64_t> token_list(const std::string& text) {
  std::vector<int64_t> tokens;
  if (text.empty()) return tokens;
  for (const std::string_view part : split(text, ','))
    if (!parse_number(part, tokens.emplace_back())) throw UsageError{"takes numbers, such as 1,2,3, not " + text};
  return tokens;
}

void Text::add_tokenizer_flag() {
  call_.add("--tokenizer", "FOLDER", "Where tokenizer.json is, or a hub name; the default is the checkpoint's own",
            tokenizer_);
}

std::string Text::fetch(const std::string& model, const LoadOptions& load) {
  model_ = fetch_model(python_, model, load, wants_decoder_);
  return model_.path;
}

std::string Text::prepare(const std::string& model, CompileOptions& options, const std::vector<Shapes>& shapes,
                          const std::string& method) {
  if (std::string& name = options.load.samples.preprocessor; is_hub_name(name)) name = ask("preprocessor", name);
  model_ = resolve_model(python_, model, options, {shapes, !method.empty(), outputs_}, wants_decoder_);
  loads_.assign(std::max<size_t>(shapes.size(), 1), options.load);
  for (size_t k = 0; k < shapes.size(); ++k) loads_[k].shapes = shapes[k];
  // Among several models, a size may be for another's input.
  if (!method.empty()) loads_ = {{.custom_ops = options.load.custom_ops}};
  stop_tokens_.reset();
  if (method.empty() && (has_tokenizer_flag() || !model_.tokenizer.empty()))
    options.quantize.chat_openings = [this] { return chat_openings(); };
  for (std::vector<Source>* sources : {&options.quantize.samples, &options.quantize.evaluation})
    for (Source& source : *sources)
      if (method.empty() || source.method == method) source.path = samples(source.path);
  return model_.path;
}

std::string Text::prepare(const std::string& model, LoadOptions& load) {
  CompileOptions options{.load = load};
  prepare(model, options);
  load = options.load;
  return model_.path;
}

std::string Text::samples(const std::string& path) {
  const bool may_be_text = path.ends_with(".txt") || has_tokenizer_flag() || !model_.tokenizer.empty();
  if (!may_be_text || kind_by_name(path) != SampleKind::other || is_folder(path)) return path;
  open();
  if (!takes_whole_texts()) return token_file(path);
  std::string folder = python_.scratch_folder(path);
  python_.say(ask("save_texts", path + '\0' + folder));
  return folder;
}

// A checkpoint compiles with no Python, and the summary shows whether there were chats.
std::vector<std::vector<int64_t>> Text::chat_openings() {
  std::vector<std::vector<int64_t>> chats;
  if (!has_tokenizer_flag() && !file_exists(model_.tokenizer + "/tokenizer.json")) return chats;
  try {
    open();
    const std::string lists = ask("chat_openings", "");
    for (const std::string_view list : split(lists, ';'))
      if (!list.empty()) chats.push_back(token_list(std::string(list)));
  } catch (const Error& error) {
    python_.say("the calibration text has no chats: " + error.message);
  }
  return chats;
}

// Python keeps what it is told of the inputs, for save_texts.
bool Text::takes_whole_texts() {
  if (is_folder(model_.path)) return false;
  std::vector<std::string> descriptions;
  for (const LoadOptions& load : loads_) descriptions.push_back(inspect(model_.path, false, load).json());
  return !ask("find_text_inputs", join(descriptions, std::string(1, '\0'))).empty();
}

const std::vector<int64_t>& Text::open() {
  if (stop_tokens_) return *stop_tokens_;
  if (!has_tokenizer_flag() && model_.tokenizer.empty()) {
    require(file_exists(model_.path), "cannot open {}: there is no such file or folder", model_.path);
    throw Error("{} has no tokenizer, which text needs", model_.path)
        .help("name its checkpoint's folder with --tokenizer");
  }
  return stop_tokens_.emplace(token_list(ask("open", has_tokenizer_flag() ? tokenizer_ : model_.tokenizer)));
}

std::string Text::token_file(const std::string& path) {
  if (holds_arrays(path) || kind_by_name(path) == SampleKind::sound || is_folder(path)) return path;
  open();
  return ask("encode_file", path);
}

void Text::follow(const std::vector<int64_t>& tokens) { ask("follow", join(tokens, ",")); }

std::vector<int64_t> Text::ask_tokens(const std::string& method, const std::string& argument) {
  open();
  return token_list(ask(method, argument));
}

}  // namespace ptec::cli
