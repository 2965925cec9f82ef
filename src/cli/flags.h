// The flags that several commands share.
#pragma once

#include "api/compile.h"
#include "cli/command.h"

namespace ptec::cli {

// Splits "[NAME=]1,2,3" or "[NAME=]1x2x3".
std::pair<std::string, std::vector<int64_t>> named_sizes(const std::string& text, const char* example);
// "[METHOD=]PATH". A file whose own name has an equals sign wins.
Source source_of(const std::string& text);

// The positional MODEL.pt2|.pte.
void add_model(Call& call, std::string& path);
void add_threads(Call& call, int& threads);
void add_on(Call& call, LoadOptions& options);
// How an export is read, but for --shape.
void add_export_flags(Call& call, LoadOptions& options);
// Those, --shape, and how a program is read.
void add_load_flags(Call& call, LoadOptions& options);
// --quantize and the flags that need it. Call finish_quantization() once they are parsed.
void add_quantization(Call& call, QuantizeOptions& options);
void finish_quantization(Call& call, CompileOptions& options);

}  // namespace ptec::cli
