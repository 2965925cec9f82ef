#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ptec::checkpoint {

// What a checkpoint's tokenizer puts around a prompt.
struct PromptFormat {
  std::vector<int64_t> first_tokens;  // Those that start every text, such as a beginning-of-text token.
  std::string chat_template;          // The name of the file that has one, if any does.
};

// From the folder, or else from its adapter's base. Nothing unless one has a tokenizer.json that can be read: tokens
// need none, and whatever reads text says what is wrong with it.
std::optional<PromptFormat> read_prompt_format(const std::string& folder);

}  // namespace ptec::checkpoint
