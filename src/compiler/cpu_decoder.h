// What a language model gets on the CPU, once it is quantized.
#pragma once

#include "compiler/options.h"
#include "compiler/targets.h"
#include "ir/method.h"
#include "passes/pipeline.h"
#include "report/report.h"

namespace ptec::inline compiler {

// Gives its KV caches the type that the options ask for. Refuses a choice that cannot be followed.
void choose_kv_cache_type(Method& method, const CompileOptions& options, const Pipeline& pipeline);

struct TextRunnerFit {
  std::optional<TextRunnerReport> report;  // Nothing unless ExecuTorch's text runner can call it.
  std::vector<ConstantMethod> constants;   // Those that runner_metadata() does not give.
  int windowed_layers = 0;
};
// For a program's method `forward`, from the model at `path`: has it stop at the end of its context, and keep no more
// than its sliding windows.
TextRunnerFit fit_to_text_runner(Method& method, const std::string& path, const CompileOptions& options,
                                 const Targets& targets);

// Nothing unless it is a language model.
std::optional<MethodReport::KvCache> describe_kv_cache(const Method& method, int windowed_layers);

}  // namespace ptec::inline compiler
