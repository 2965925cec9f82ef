#include "runtime/token_calls.h"

#include <algorithm>

namespace ptec::inline runtime {

std::vector<TokenCall> token_calls(int64_t count, int64_t window, int64_t chunk) {
  std::vector<TokenCall> calls;
  for (int64_t first = 0; first < count; first += calls.back().count)
    calls.push_back({first, std::min({chunk, window - first % window, count - first}), first % window});
  return calls;
}

int64_t longest_window(const Decoder& decoder) {
  return decoder.fixed_chunk ? decoder.context / decoder.chunk * decoder.chunk : decoder.context;
}

Tensors decoder_inputs(const Decoder& decoder, std::span<const int64_t> text, const TokenCall& call) {
  const int64_t count = decoder.fixed_chunk ? decoder.chunk : call.count, positions = decoder.start_only ? 1 : count;
  Ints tokens(count);
  std::ranges::copy(text.subspan(call.first, call.count), tokens.begin());
  return {Tensor::of(DType::i64, {1, count}, tokens),
          Tensor::of(DType::i64, {positions}, range(call.position, call.position + positions))};
}

std::vector<Ints> texts_of(const Arrays& arrays) {
  std::vector<Ints> texts;
  for (const Array& array : arrays) {
    if (!is_integer(array.dtype) || array.sizes.empty())
      throw Error("it holds {}[{}], which is not an array of tokens", array.dtype, join(array.sizes, ","))
          .help("save the tokenizer's ids with numpy.save");
    const Ints all = Tensor(array.dtype, array.sizes, array.data).values<int64_t>();
    for (auto row = all.begin(); row != all.end(); row += array.sizes.back())
      texts.emplace_back(row, row + array.sizes.back());
  }
  return texts;
}

void check_tokens(const Decoder& decoder, std::span<const int64_t> text, std::string_view what) {
  for (size_t k = 0; k < text.size(); ++k)
    if (text[k] < 0 || text[k] >= decoder.vocabulary)
      throw Error("{} {} is outside the model's vocabulary, which is 0 to {}", what, text[k], decoder.vocabulary - 1)
          .note("it is at index {}", k)
          .help("use the tokenizer that belongs to this model");
}

}  // namespace ptec::inline runtime
