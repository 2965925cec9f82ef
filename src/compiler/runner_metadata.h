#pragma once

#include "compiler/options.h"
#include "formats/checkpoint/prompt_format.h"
#include "ir/method.h"

namespace ptec::inline compiler {

// The methods from which ExecuTorch's text runner learns how to call it. None if it is no decoder that the runner
// takes.
std::vector<ConstantMethod> runner_metadata(const Method& method);

// Of the model at `path`, if its tokenizer is at hand.
std::optional<checkpoint::PromptFormat> prompt_format_of(const std::string& path);

}  // namespace ptec::inline compiler
