#include "compiler/compile_again.h"

#include <algorithm>

#include "compiler/cpu_decoder.h"
#include "compiler/lower.h"
#include "passes/kv_caches.h"
#include "runtime/load.h"
#include "runtime/token_runner.h"
#include "verify/judge.h"

namespace ptec::inline compiler {
namespace {

bool passes_halves(const pte::Method& method) {
  const auto is_f16 = [&](int index) {
    const auto* tensor = std::get_if<pte::Tensor>(&method.values[index]);
    return tensor && tensor->dtype == DType::f16;
  };
  return std::ranges::any_of(method.inputs, is_f16) || std::ranges::any_of(method.outputs, is_f16);
}

// Its other delegates are those that this one falls back on.
const BackendEntry& chosen_backend(const pte::Method& method) {
  const BackendEntry* chosen = &kernel_backend();
  for (const pte::Delegate& delegate : method.delegates)
    if (const BackendEntry* entry = backend_of(delegate); entry->name != chosen->fallback) chosen = entry;
  return *chosen;
}

}  // namespace

pte::Program compile_again(const std::string& model, const StoredProgram& stored, const LoadOptions& given) {
  const pte::Method& like = stored.method();
  LoadOptions load = given;
  load.drop_checks = like.notes->unchecked;
  if (like.notes->scheme == "fp16") load.dtype = passes_halves(like) ? "f16" : "f16-inside";
  CompileOptions options{
      .backend = std::string(chosen_backend(like).name), .load = load, .channels_last_io = like.notes->channels_last};
  for (const pte::Notes::Port& input : like.notes->inputs)
    if (input.rgb) {
      options.rgb_io = true;
      options.load.samples.folded = input.rgb->scaling;
    }
  options.runtime = like.notes->runtime;
  if (!like.notes->cpu.empty()) options.cpu = like.notes->cpu;
  options.weight_budget = like.notes->weight_budget;
  options.weights = stored.weights_path();  // Nothing is written there, but it decides the form of f16 weights.
  const Targets targets(options);
  Method method = load_method(model, load);
  ProgramBuilder builder;
  prepare(method, targets);
  const Ints stops = stop_tokens_of(stored.program());
  options.constants = {{"get_eos_ids", {stops.begin(), stops.end()}}};
  if (like.name == "forward") fit_to_text_runner(method, model, options, targets);
  if (has_f16_state(like)) halve_kv_caches(*method.graph);
  lower(method, like.name, options, targets, builder);
  return std::move(builder.program);
}

}  // namespace ptec::inline compiler
