// What quantizing costs a language model, on a text.
#pragma once

#include "api/compile.h"
#include "report/quality.h"

namespace ptec::inline api {

// `path` is a checkpoint's folder, a decoder's export, or without a scheme, a program. A window of 0 is 512, or the
// model's context if that is less. 0 threads means every CPU. Each window starts with what the tokenizer in the
// folder `tokenizer` puts ahead of a text. The default is the checkpoint's own, or a program's get_bos_id.
Quality measure_quality(const std::string& path, const std::vector<int64_t>& tokens, const CompileOptions& options = {},
                        int threads = 0, int64_t window = 0, const std::string& tokenizer = "");

// The integers of a .npy, .npz or .safetensors file, one array after another.
std::vector<int64_t> read_tokens(const std::string& path);

}  // namespace ptec::inline api
