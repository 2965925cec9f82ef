#include "compiler/runner_metadata.h"

#include "base/file.h"
#include "base/paths.h"
#include "formats/checkpoint/checkpoint.h"
#include "formats/checkpoint/export_note.h"
#include "runtime/decoder.h"

namespace ptec::inline compiler {

std::vector<ConstantMethod> runner_metadata(const Method& method) {
  const std::optional<Decoder> decoder = decoder_of(method);
  const ConstantMethod stops{"get_eos_ids", {method.stop_tokens.begin(), method.stop_tokens.end()}};
  if (!decoder || (decoder->fixed_chunk && decoder->chunk != 1)) return std::vector(!stops.values.empty(), stops);
  std::vector<ConstantMethod> methods{{"get_max_seq_len", {decoder->fixed_chunk ? decoder->context : decoder->chunk}},
                                      {"get_max_context_len", {decoder->context}},
                                      {"get_vocab_size", {decoder->vocabulary}},
                                      {"use_kv_cache", {true}},
                                      {"enable_dynamic_shape", {!decoder->fixed_chunk}}};
  if (!stops.values.empty()) methods.push_back(stops);
  return methods;
}

// A checkpoint that ptec had PyTorch export has its tokenizer beside the export.
std::optional<checkpoint::PromptFormat> prompt_format_of(const std::string& path) {
  const bool exported = !checkpoint::is_checkpoint(path) && checkpoint::noted_stop_tokens(map_file(path));
  return checkpoint::read_prompt_format(exported ? parent_of(path) : path);
}

}  // namespace ptec::inline compiler
