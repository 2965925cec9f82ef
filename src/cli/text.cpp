#include "cli/text.h"

#include <algorithm>
#include <cctype>

#include "api/export_checkpoint.h"
#include "api/input_files.h"
#include "api/inspect.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/parse.h"
#include "base/python_servers.h"
#include "base/text.h"

namespace ptec::cli {
namespace {

bool holds_arrays(const std::string& path) { return kind_by_name(path) == SampleKind::arrays; }

bool is_folder(const std::string& path) { return list_folder(path, "config.json").has_value(); }

}  // namespace

bool is_hub_name(const std::string& name) {
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) || c == '_'; };
  const auto is_word = [&](std::string_view part) {
    return !part.empty() && is_letter(part[0]) &&
           std::ranges::all_of(part, [&](char c) { return is_letter(c) || c == '.' || c == '-'; });
  };
  const std::vector<std::string_view> parts = split(name, '/');
  return parts.size() == 2 && std::ranges::all_of(parts, is_word) && !holds_arrays(name) && !name.ends_with(".pt2") &&
         !name.ends_with(".pte") && !file_exists(std::string(parts[0]));
}

std::vector<int64_t> token_list(const std::string& text) {
  std::vector<int64_t> tokens;
  if (text.empty()) return tokens;
  for (const std::string_view part : split(text, ','))
    if (!parse_number(part, tokens.emplace_back())) throw UsageError{"takes numbers, such as 1,2,3, not " + text};
  return tokens;
}

Text::~Text() {
  if (!python_) return;
  try {
    // It removes its files, and ends without a reply.
    python_->channel().send(bytes_of("quit"));
    python_->channel().receive();
  } catch (const std::exception&) {
    python_->stop();
  }
}

void Text::add_tokenizer_flag() {
  call_.add("--tokenizer", "FOLDER", "Where tokenizer.json is, or a hub name; the default is the checkpoint's own",
            tokenizer_);
}

void Text::say(const std::string& line) {
  if (!call_.console.quiet) call_.console.tell(printable(line) + '\n');
}

std::string Text::fetch(const std::string& model) {
  const auto announce = [&](const std::string& name) {
    say(fmt::format("fetching {} from the hub, or from its cache", name));
  };
  model_ = model;
  if (is_hub_name(model)) {
    announce(model);
    model_ = ask("settings", model);
    if (needs_export(model_))
      within(model, [&] { return ask("files_to_export", model + '\0' + model_); });
    else
      ask("weights", model + '\0' + model_);
  }
  own_tokenizer_ = is_folder(model_) ? model_ : "";
  if (const std::optional<AdapterBase> base = adapter_base(model_); base && !base->name.empty()) {
    if (base->on_hub && !is_hub_name(model)) {
      announce(base->name);
      ask("folder", model);
    }
    say(fmt::format("merging the LoRA adapter {} into {}", model,
                    base->name == model_ ? "the model beside it" : base->name));
  }
  return model_;
}

std::string Text::prepare(const std::string& model, CompileOptions& options, const std::vector<Shapes>& shapes,
                          const std::string& method) {
  if (std::string& name = options.load.samples.preprocessor; is_hub_name(name)) name = ask("preprocessor", name);
  if (needs_export(fetch(model))) {
    const std::string scratch = scratch_folder(model);
    say(fmt::format("exporting {} with PyTorch", model));
    model_ = within(model, [&] { return export_checkpoint(model_, scratch, options, shapes); });
    own_tokenizer_ = file_exists(scratch + "/tokenizer.json") ? scratch : "";
  }
  loads_.assign(std::max<size_t>(shapes.size(), 1), options.load);
  for (size_t k = 0; k < shapes.size(); ++k) loads_[k].shapes = shapes[k];
  // Among several models, a size may be for another's input.
  if (!method.empty()) loads_ = {{.custom_ops = options.load.custom_ops}};
  stop_tokens_.reset();
  for (std::vector<Source>* sources : {&options.quantize.samples, &options.quantize.evaluation})
    for (Source& source : *sources)
      if (method.empty() || source.method == method) source.path = samples(source.path);
  return model_;
}

std::string Text::prepare(const std::string& model, LoadOptions& load) {
  CompileOptions options{.load = load};
  prepare(model, options);
  load = options.load;
  return model_;
}

std::string Text::samples(const std::string& path) {
  const bool may_be_text = path.ends_with(".txt") || has_tokenizer_flag() || !own_tokenizer_.empty();
  if (!may_be_text || kind_by_name(path) != SampleKind::other || is_folder(path)) return path;
  open();
  if (!takes_whole_texts()) return token_file(path);
  std::string folder = scratch_folder(path);
  say(ask("save_texts", path + '\0' + folder));
  return folder;
}

// Python keeps what it is told of the inputs, for save_texts.
bool Text::takes_whole_texts() {
  if (is_folder(model_)) return false;
  std::vector<std::string> descriptions;
  for (const LoadOptions& load : loads_) descriptions.push_back(inspect(model_, false, load).json());
  return !ask("find_text_inputs", join(descriptions, std::string(1, '\0'))).empty();
}

std::string Text::scratch_folder(const std::string& like) {
  std::string folder = ask("scratch_folder", like);
  call_.console.scratch_folders.push_back(folder.substr(0, folder.rfind('/') + 1));
  return folder;
}

const std::vector<int64_t>& Text::open() {
  if (stop_tokens_) return *stop_tokens_;
  if (!has_tokenizer_flag() && own_tokenizer_.empty()) {
    require(file_exists(model_), "cannot open {}: there is no such file or folder", model_);
    throw Error("{} has no tokenizer, which text needs", model_).help("name its checkpoint's folder with --tokenizer");
  }
  return stop_tokens_.emplace(token_list(ask("open", has_tokenizer_flag() ? tokenizer_ : own_tokenizer_)));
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

std::string Text::ask(const std::string& method, const std::string& argument) {
  if (!python_) python_.emplace([](Channel&) { become(text_server_command(find_python())); });
  Bytes reply;
  try {
    python_->channel().send(bytes_of(method + '\0' + argument));
    reply = python_->channel().receive();
  } catch (const Channel::Closed&) {
    throw Error("text, hub names and exporting need Python 3.10 or later, and {} did not run to the end", find_python())
        .note("it ended with {}", python_->stop())
        .help("pip install 'ptec[llm]', or set PTEC_PYTHON to a Python that has it; tokens need no Python");
  }
  return result_in(reply.text(), find_python());
}

}  // namespace ptec::cli
