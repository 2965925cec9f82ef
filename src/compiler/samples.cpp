#include "compiler/samples.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/paths.h"
#include "base/process.h"
#include "runtime/ports.h"
#include "runtime/rgb_bytes.h"
#include "runtime/sample_calls.h"
#include "runtime/sample_files.h"
#include "runtime/token_calls.h"

namespace ptec::inline compiler {
namespace {

// A decoder is calibrated on windows of this many tokens. Its logits are large, so few calls' worth are kept.
constexpr int64_t calibration_window = 512;
constexpr size_t measured_chunks = 2;
// Samples are read several times, and decoding a photograph can take longer than the model does.
constexpr uint64_t most_kept_bytes = 256 << 20;

Tensors checked_sample(const Method& method, const Arrays& arrays, Nans nans, const SampleOptions& options) {
  Tensors tensors = graph_inputs(method, arrays);
  if (!tensors.empty() && std::ranges::all_of(tensors, [](const Tensor& x) { return x.count() == 0; }))
    throw Error("it is empty").help("leave that sample out");
  bind_inputs(method, tensors);
  for (size_t k = 0; k < tensors.size(); ++k)
    if (nans == Nans::refused && is_float(tensors[k].dtype()) &&
        std::ranges::any_of(tensors[k].values<float>(), [](float x) { return std::isnan(x); }))
      throw Error("input {} holds a NaN", tensor_ports(method.inputs)[k]->name).help("leave that sample out");
  return rounded_to_pixels(tensors, options);
}

void keep_those_that_fit(const Method& method, std::vector<SampleCall>& calls, const SampleOptions& options) {
  const size_t others = std::erase_if(calls, [&](const SampleCall& call) {
    if (call.is_decoded) return false;  // It is made at the method's sizes.
    const Arrays arrays = call.load();
    const Tensors tensors = within(call.source, [&] { return graph_inputs(method, arrays); });
    return !std::ranges::equal(tensors, method.graph->inputs(), {}, &Tensor::sizes,
                               [](Value x) { return fixed(x.shape()); });
  });
  if (others > 0 && !calls.empty())
    options.say(fmt::format("the method for {} leaves out {} of other sizes", join(types_of(method.graph->inputs())),
                            counted(static_cast<int64_t>(others), "sample")),
                false);
  if (calls.empty())
    throw Error("no sample has the sizes {}", join(types_of(method.graph->inputs())))
        .help("give --calibrate some samples for each --shape");
}

// Whether samples show a model anything. Copies of one would also pass for new inputs when some are held back.
class Variety {
 public:
  void add(const Tensors& sample) {
    uint64_t hash = 0;
    for (const Tensor& x : sample) {
      hash = mix_hash(hash, hash_bytes(x.bytes().span()));
      has_signal_ = has_signal_ || x.bytes().text().find_first_not_of('\0') != std::string_view::npos;
    }
    hashes_.insert(hash);
  }

  void require_some(const std::vector<SampleCall>& calls) const {
    if (!has_signal_)
      throw Error("{}{} nothing but zeros", calls[0].source,
                  calls.size() > 1 ? " and the other samples hold" : " holds")
          .help("give real inputs");
    if (calls.size() > 1 && hashes_.size() == 1)
      throw Error("all {} samples are alike, from {} to {}", calls.size(), calls[0].source, calls.back().source)
          .help("give different inputs; a loop that saves them may be saving the same one each time");
  }

 private:
  std::set<uint64_t> hashes_;
  bool has_signal_ = false;
};

Samples checked_samples(const Method& method, std::vector<SampleCall> given, Nans nans, const SampleOptions& options) {
  const auto calls = std::make_shared<const std::vector<SampleCall>>(std::move(given));
  const auto read = [&method, calls, nans, options](size_t k) {
    const Arrays arrays = (*calls)[k].load();
    return within((*calls)[k].source, [&] { return checked_sample(method, arrays, nans, options); });
  };
  std::map<size_t, Tensors> kept;
  uint64_t decoded_bytes = 0;
  Variety variety;
  for (size_t k = 0; k < calls->size(); ++k) {
    allow_interrupt();
    const Tensors sample = read(k);
    variety.add(sample);
    if (!(*calls)[k].is_decoded) continue;
    for (const Tensor& x : sample) decoded_bytes += x.bytes().size();
    if (decoded_bytes <= most_kept_bytes) kept.emplace(k, sample);
  }
  // With state, equal inputs make different calls.
  if (method.state.empty() && !method.graph->inputs().empty()) variety.require_some(*calls);
  return {.count = calls->size(),
          .load = [read, kept](size_t k) { return kept.contains(k) ? kept.at(k) : read(k); },
          .name = [calls](size_t k) { return (*calls)[k].name; }};
}

// Whether they are the tokens and positions of one call, rather than texts.
bool is_one_call(const Arrays& arrays) {
  return arrays.size() == 2 && arrays[0].sizes.size() + arrays[1].sizes.size() == 3;
}

// A decoder's calls that read some texts.
class TextCalls {
 public:
  explicit TextCalls(const Decoder& decoder) : decoder_(decoder) {}

  void add(const std::vector<Ints>& texts, const std::string& name) {
    const int64_t chunk = decoder_.chunk, window = std::max(calibration_window / chunk, int64_t{1}) * chunk;
    for (const Ints& text : texts) {
      check_tokens(decoder_, text);
      for (const TokenCall& call : token_calls(std::ssize(text), std::min(window, longest_window(decoder_)), chunk))
        if (!decoder_.fixed_chunk || call.count == chunk) calls_.push_back(decoder_inputs(decoder_, text, call));
    }
    for (size_t k = 0; names_.size() < calls_.size(); ++k) names_.push_back(fmt::format("{}[{}]", name, k));
  }

  Samples samples() const {
    if (calls_.empty())
      throw Error("no sample has as many as {}", counted(decoder_.fixed_chunk ? decoder_.chunk : 1, "token"))
          .help("calibrate on a few thousand");
    return {.count = calls_.size(),
            .load = [calls = calls_](size_t k) { return calls[k]; },
            .starts_afresh = [calls = calls_](size_t k) { return calls[k][1].data<int64_t>()[0] == 0; },
            .measured = decoder_.all_logits && decoder_.chunk > 1 ? measured_chunks : most_measured,
            .name = [names = names_](size_t k) { return names[k]; }};
  }

 private:
  Decoder decoder_;
  std::vector<Tensors> calls_;
  std::vector<std::string> names_;
};

Samples token_samples(const Decoder& decoder, const std::vector<std::string>& files) {
  TextCalls calls(decoder);
  for (const std::string& file : files) {
    const Arrays arrays = read_arrays(file);
    within(file, [&] {
      if (is_one_call(arrays))
        throw Error("it holds the inputs of one call, and other samples are texts").help("give only one kind");
      calls.add(texts_of(arrays), name_part(file));
    });
  }
  return calls.samples();
}

}  // namespace

std::vector<std::string> sample_files(const std::vector<std::string>& paths, const SampleOptions& options) {
  std::vector<std::string> files;
  for (const SampleFile& file : find_samples(paths, options.say)) files.push_back(file.path);
  return files;
}

Samples own_samples(const Decoder& decoder, const std::vector<Ints>& texts) {
  TextCalls calls(decoder);
  calls.add(texts, "its own text");
  return calls.samples();
}

Samples samples_of(const Method& method, const std::vector<std::string>& paths, bool mixed_sizes, Nans nans,
                   const SampleOptions& options) {
  if (const std::optional<Decoder> decoder = decoder_of(method); decoder && !paths.empty())
    if (const std::vector<std::string> files = sample_files(paths, options); !is_one_call(read_arrays(files[0])))
      return token_samples(*decoder, files);
  std::vector<SampleCall> calls = sample_calls(method, paths, options, SampleUse::calibrating);
  if (mixed_sizes) keep_those_that_fit(method, calls, options);
  if (!calls.empty()) return checked_samples(method, std::move(calls), nans, options);
  // An example is often random numbers, and nothing to warn of.
  return {.count = 1,
          .load = [&method, nans, folded = options.folded](
                      size_t) { return checked_sample(method, example_arrays(method), nans, {.folded = folded}); },
          .name = [](size_t) { return "the export's example"; }};
}

}  // namespace ptec::inline compiler
