#include "compiler/samples.h"

#include <algorithm>
#include <cmath>

#include "base/file.h"
#include "runtime/ports.h"
#include "runtime/token_calls.h"

namespace ptec::inline compiler {
namespace {

// A decoder is calibrated on windows of this many tokens. Its logits are large, so few calls' worth are kept.
constexpr int64_t calibration_window = 512;
constexpr size_t measured_chunks = 2;

Tensors checked_sample(const Method& method, const Arrays& arrays, Nans nans) {
  Tensors tensors = graph_inputs(method, arrays);
  bind_inputs(method, tensors);
  for (size_t k = 0; k < tensors.size(); ++k)
    if (nans == Nans::refused && is_float(tensors[k].dtype()) &&
        std::ranges::any_of(tensors[k].values<float>(), [](float x) { return std::isnan(x); }))
      throw Error("input {} holds a NaN", tensor_ports(method.inputs)[k]->name).help("leave that sample out");
  return tensors;
}

void keep_those_that_fit(const Method& method, std::vector<std::string>& files) {
  std::erase_if(files, [&](const std::string& file) {
    const Arrays arrays = read_arrays(file);
    const Tensors tensors = within(file, [&] { return graph_inputs(method, arrays); });
    return !std::ranges::equal(tensors, method.graph->inputs(), {}, &Tensor::sizes,
                               [](Value x) { return fixed(x.shape()); });
  });
  if (files.empty())
    throw Error("no sample has the sizes {}", join(types_of(method.graph->inputs())))
        .help("give --calibrate some samples for each --shape");
}

// Whether they are the tokens and positions of one call, rather than texts.
bool is_one_call(const Arrays& arrays) {
  return arrays.size() == 2 && arrays[0].sizes.size() + arrays[1].sizes.size() == 3;
}

Samples token_samples(const Decoder& decoder, const std::vector<std::string>& files) {
  std::vector<Tensors> calls;
  for (const std::string& file : files) {
    const Arrays arrays = read_arrays(file);
    within(file, [&] {
      if (is_one_call(arrays))
        throw Error("it holds the inputs of one call, and other samples are texts").help("give only one kind");
      for (const Ints& text : texts_of(arrays)) {
        check_tokens(decoder, text);
        const int64_t window = std::max(calibration_window / decoder.chunk, int64_t{1}) * decoder.chunk;
        for (const TokenCall& call :
             token_calls(std::ssize(text), std::min(window, longest_window(decoder)), decoder.chunk))
          if (!decoder.fixed_chunk || call.count == decoder.chunk) calls.push_back(decoder_inputs(decoder, text, call));
      }
    });
  }
  if (calls.empty())
    throw Error("no sample has as many as {}", counted(decoder.fixed_chunk ? decoder.chunk : 1, "token"))
        .help("calibrate on a few thousand");
  return {.count = calls.size(),
          .load = [calls](size_t k) { return calls[k]; },
          .starts_afresh = [calls](size_t k) { return calls[k][1].data<int64_t>()[0] == 0; },
          .measured = decoder.all_logits && decoder.chunk > 1 ? measured_chunks : most_measured};
}

}  // namespace

std::vector<std::string> sample_files(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    std::optional<std::vector<std::string>> inside = list_folder(path, "");
    if (inside)
      std::erase_if(*inside, [](const std::string& file) {
        return !file.ends_with(".npz") && !file.ends_with(".npy") && !file.ends_with(".safetensors");
      });
    if (inside && inside->empty())
      throw Error("the folder {} holds no .npz, .npy or .safetensors files", path)
          .help("save each sample's inputs with numpy.savez");
    for (const std::string& file : inside.value_or(std::vector{path})) files.push_back(file);
  }
  return files;
}

Samples samples_of(const Method& method, const std::vector<std::string>& paths, bool mixed_sizes, Nans nans) {
  std::vector<std::string> files = sample_files(paths);
  if (const std::optional<Decoder> decoder = decoder_of(method);
      decoder && !files.empty() && !is_one_call(read_arrays(files[0])))
    return token_samples(*decoder, files);
  if (mixed_sizes) keep_those_that_fit(method, files);
  if (files.empty())
    return {1, [&method, nans](size_t) { return checked_sample(method, example_arrays(method), nans); }};
  return {files.size(), [&method, files, nans](size_t k) {
            const Arrays arrays = read_arrays(files[k]);
            return within(files[k], [&] { return checked_sample(method, arrays, nans); });
          }};
}

}  // namespace ptec::inline compiler
