// The flags that several commands share, most of them made from the table of options.
#pragma once

#include "api/option_table.h"
#include "cli/command.h"

namespace ptec::cli {

// Splits "[NAME=]1,2,3" or "[NAME=]1x2x3".
std::pair<std::string, std::vector<int64_t>> named_sizes(const std::string& text, const char* example);
// "[METHOD=]PATH". A file whose own name has an equals sign wins.
Source source_of(const std::string& text);

// The positional MODEL.pt2|.pte.
void add_model(Call& call, std::string& path);
void add_threads(Call& call, int& threads);
// A flag for each row.
void add_options(Call& call, const OptionTable& table);
// Once they are parsed: fills in what follows from those given, and refuses one that needs another.
void finish_options(Call& call, CompileOptions& options);
// Sends what the readers of samples say to the console. finish_options() does this too.
void report_on_samples(Call& call, SampleOptions& options);

}  // namespace ptec::cli
