#include "runtime/embedder.h"

#include <algorithm>

#include "runtime/ports.h"
#include "runtime/sample_calls.h"

namespace ptec::inline runtime {

Ints Embedder::add_picture(const std::string& path, const SampleOptions& options) {
  const std::vector<SampleCall> calls = sample_calls(vision_encoder_.method(), {path}, options);
  if (calls.size() != 1) throw Error("{} holds {} pictures", path, calls.size()).help("give each one's file");
  const Arrays arrays = calls[0].load();
  const Tensors pixels = within(path, [&] { return graph_inputs(vision_encoder_.method(), arrays); });
  Ints& tokens = tokens_by_pixels_[hash_bytes(pixels[0].bytes().span())];
  if (!tokens.empty()) return tokens;
  const Tensor encoded = vision_encoder_.run(pixels)[0];
  const std::vector<float> rows = encoded.values<float>();
  for (auto row = rows.begin(); row != rows.end(); row += encoded.size(-1)) {
    picture_rows_.emplace_back(row, row + encoded.size(-1));
    tokens.push_back(-std::ssize(picture_rows_));
  }
  return tokens;
}

Tensor Embedder::embed(std::span<const int64_t> tokens) {
  Ints words(tokens.begin(), tokens.end());
  std::ranges::replace_if(words, [](int64_t token) { return token < 0; }, 0);
  const Tensor looked_up = token_embedding_.run({Tensor::of(DType::i64, {1, std::ssize(words)}, words)})[0];
  const int64_t width = looked_up.size(-1);
  std::vector<float> rows = looked_up.values<float>();
  for (int64_t k = 0; k < std::ssize(tokens); ++k) {
    if (tokens[k] >= 0) continue;
    const std::vector<float>& row = picture_rows_.at(-tokens[k] - 1);
    require(std::ssize(row) == width, "its pictures have rows of {}, and its tokens of {}", row.size(), width);
    std::ranges::copy(row, rows.begin() + k * width);
  }
  return Tensor(looked_up.dtype(), looked_up.sizes()).assign(rows);
}

}  // namespace ptec::inline runtime
