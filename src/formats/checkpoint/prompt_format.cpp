#include "formats/checkpoint/prompt_format.h"

#include "base/file.h"
#include "formats/checkpoint/checkpoint.h"
#include "formats/pt2/json.h"

namespace ptec::checkpoint {
namespace {

// What one of the tokenizers library's post-processors puts ahead of a single text.
Ints tokens_ahead(pt2::Json processor) {
  const std::string_view type = pt2::text_of(processor["type"]);
  Ints tokens;
  if (type == "Sequence") {
    for (const pt2::Json step : pt2::JsonArray(processor["processors"])) {
      const Ints more = tokens_ahead(step);
      tokens.insert(tokens.begin(), more.begin(), more.end());
    }
  } else if (type == "TemplateProcessing") {
    for (const pt2::Json piece : pt2::JsonArray(processor["single"])) {
      const std::optional<pt2::Json> special = pt2::optional_field(piece, "SpecialToken");
      if (!special) break;
      const std::string_view name = pt2::text_of((*special)["id"]);
      for (const pt2::Json id : pt2::JsonArray(processor["special_tokens"][name]["ids"]))
        tokens.push_back(id.get_int64().value());
    }
  } else if (type == "BertProcessing" || type == "RobertaProcessing") {
    tokens.push_back(processor["cls"].at(1).get_int64().value());
  }
  return tokens;
}

std::string chat_template_file(const std::string& folder) {
  for (const char* name : {"chat_template.jinja", "chat_template.json"})
    if (file_exists(folder + '/' + name)) return name;
  const std::string settings = folder + "/tokenizer_config.json";
  if (!file_exists(settings)) return {};
  simdjson::dom::parser parser;
  const Bytes file = map_file(settings);
  return pt2::optional_field(pt2::parse_json(parser, file.text()), "chat_template") ? "tokenizer_config.json" : "";
}

}  // namespace

std::optional<PromptFormat> read_prompt_format(const std::string& folder) {
  if (!is_checkpoint(folder)) return std::nullopt;
  const std::optional<Base> base = file_exists(folder + "/tokenizer.json") ? std::nullopt : base_of(folder);
  const std::string home = base ? base->folder : folder;
  if (home.empty() || !file_exists(home + "/tokenizer.json")) return std::nullopt;
  try {
    simdjson::dom::parser parser;
    const Bytes file = map_file(home + "/tokenizer.json");
    const std::optional<pt2::Json> processor =
        pt2::optional_field(pt2::parse_json(parser, file.text()), "post_processor");
    return PromptFormat{.first_tokens = processor ? tokens_ahead(*processor) : Ints(),
                        .chat_template = chat_template_file(home)};
  } catch (const simdjson::simdjson_error&) {
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace ptec::checkpoint
