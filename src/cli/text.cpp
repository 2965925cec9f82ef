#include "cli/text.h"

#include <algorithm>
#include <cctype>

#include "api/input_files.h"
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

std::string Text::fetch(const std::string& model) {
  const auto say = [&](const std::string& line) {
    if (!call_.console.quiet) call_.console.tell(printable(line) + '\n');
  };
  const auto download = [&](const std::string& name) {
    say(fmt::format("fetching {} from the hub, or from its cache", name));
    return ask("folder", model);
  };
  model_ = is_hub_name(model) ? download(model) : model;
  if (const std::optional<AdapterBase> base = adapter_base(model_); base && !base->name.empty()) {
    if (base->on_hub && !is_hub_name(model)) download(base->name);
    say(fmt::format("merging the LoRA adapter {} into {}", model,
                    base->name == model_ ? "the model beside it" : base->name));
  }
  return model_;
}

std::string Text::prepare(const std::string& model, QuantizeOptions& quantize) {
  fetch(model);
  for (std::vector<Source>* sources : {&quantize.samples, &quantize.evaluation})
    for (Source& samples : *sources)
      if (samples.path.ends_with(".txt") || has_tokenizer_flag() || is_folder(model_))
        samples.path = token_file(samples.path);
  return model_;
}

const std::vector<int64_t>& Text::open() {
  if (stop_tokens_) return *stop_tokens_;
  if (!has_tokenizer_flag() && !is_folder(model_)) {
    require(file_exists(model_), "cannot open {}: there is no such file or folder", model_);
    throw Error("{} has no tokenizer, which text needs", model_).help("name its checkpoint's folder with --tokenizer");
  }
  return stop_tokens_.emplace(token_list(ask("open", has_tokenizer_flag() ? tokenizer_ : model_)));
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
    throw Error("text and hub names need Python 3.10 or later, and {} did not run to the end", find_python())
        .note("it ended with {}", python_->stop())
        .help("pip install 'ptec[llm]', or set PTEC_PYTHON to a Python that has it; tokens need no Python");
  }
  const std::vector<std::string_view> parts = split(reply.text(), '\0');
  if (parts[0] == "ok" && parts.size() > 1) return std::string(reply.text().substr(parts[0].size() + 1));
  if (parts[0] != "error" || parts.size() < 3) throw Bug("Python failed in {}: {}", method, parts.back());
  Error error("{}", parts[1]);
  error.notes.assign(parts.begin() + 3, parts.end());
  if (parts[2].find("pip install") != std::string_view::npos) error.notes.push_back("the Python is " + find_python());
  throw std::move(error).help("{}", parts[2]);
}

}  // namespace ptec::cli
