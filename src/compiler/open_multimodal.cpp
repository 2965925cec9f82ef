#include "compiler/open_multimodal.h"

#include <algorithm>
#include <utility>

#include "compiler/open.h"
#include "runtime/load.h"

namespace ptec::inline compiler {
namespace {

constexpr const char* multimodal_methods[] = {"text_decoder", "token_embedding", "vision_encoder"};

std::vector<std::string> method_names(const std::string& path, const LoadOptions& options) {
  std::vector<std::string> names;
  if (!is_program(path)) {
    for (const Source& source : with_all_methods({{path}})) names.push_back(source.method);
    return names;
  }
  const StoredProgram stored(path, options);
  for (const pte::Method& method : stored.program().methods) names.push_back(method.name);
  return names;
}

// One engine serves every number of tokens.
Method read_for_all_lengths(const StoredProgram& program) {
  std::vector<Shape> shapes;
  for (const pte::Tensor* input : program.inputs()) shapes.push_back(shape_of(input->sizes));
  require(!shapes.empty() && shapes[0].size() >= 2, "its method {} takes no batch", program.method().name);
  if (!program.inputs()[0]->dynamic) return program.import(shapes);
  const Size most = std::exchange(shapes[0][1], Size::symbol("tokens", 1, shapes[0][1].value()));
  if (shapes.size() == 2 && shapes[1] == Shape{most}) shapes[1] = {shapes[0][1]};
  return program.import(shapes);
}

Method load_part(const std::string& path, CompileOptions options, const std::string& method) {
  options.load.method = method;
  std::erase_if(options.quantize.samples, [&](const Source& samples) { return samples.method != method; });
  if (!is_program(path) || !options.quantize.scheme.empty()) return load_quantized(path, options);
  const StoredProgram program = open_settled(path, options.load);
  Method read = within(path, [&] { return read_for_all_lengths(program); });
  read.stop_tokens = stop_tokens_of(program.program());
  return read;
}

Decoder decoder_of_embeddings(const Method& method) {
  const Values &inputs = method.graph->inputs(), &outputs = method.graph->outputs();
  int64_t context = 0;
  for (const StateBuffer& buffer : method.state) context = std::max(context, buffer.positions);
  require(inputs.size() == 2 && inputs[0].rank() == 3 && !inputs[0].size(1).is_static() && inputs[1].rank() == 1 &&
              outputs.size() == 1 && outputs[0].rank() >= 2 && context > 0,
          "its text_decoder does not take any number of embeddings and their positions, with a KV cache");
  return {.context = context,
          .chunk = std::min(inputs[0].size(1).upper(), context),
          .fixed_chunk = false,
          .start_only = inputs[1].size(0) == 1,
          .vocabulary = outputs[0].size(-1).value(),
          .all_logits = !outputs[0].type().is_static()};
}

}  // namespace

std::optional<OpenedModel> open_multimodal(const std::string& path, const CompileOptions& options, int threads) {
  const std::vector<std::string> names = method_names(path, options.load);
  const auto is_there = [&](const char* name) { return std::ranges::count(names, name) > 0; };
  if (!std::ranges::all_of(multimodal_methods, is_there)) return std::nullopt;
  for (const Source& samples : options.quantize.samples)
    if (std::ranges::count(names, samples.method) == 0)
      throw Error("the samples {} are for no method", samples.path)
          .help("write --calibrate vision_encoder={}", samples.path);
  const auto runner_of = [&](const char* method) { return Runner(load_part(path, options, method), threads); };
  Runner runner = runner_of("text_decoder");
  const Decoder decoder = within(path, [&] { return decoder_of_embeddings(runner.method()); });
  Ints stop_tokens = runner.method().stop_tokens;
  return OpenedModel{std::move(runner), decoder, std::move(stop_tokens),
                     Embedder(runner_of("token_embedding"), runner_of("vision_encoder"))};
}

}  // namespace ptec::inline compiler
