// Turns a prompt with pictures in it into what a multimodal model's decoder takes.
#pragma once

#include "runtime/runner.h"

namespace ptec::inline runtime {

// Each row of a picture has a negative token of its own, so a prompt stays a list of tokens, and the KV cache is kept
// for whatever two prompts have in common.
class Embedder {
 public:
  Embedder(Runner token_embedding, Runner vision_encoder)
      : token_embedding_(std::move(token_embedding)), vision_encoder_(std::move(vision_encoder)) {}

  // The tokens that stand for the picture in a JPEG or PNG file. A picture that it has seen gets the same ones.
  Ints add_picture(const std::string& path, const SampleOptions& options);
  bool is_of_a_picture(int64_t token) const { return token < 0 && -token <= std::ssize(picture_rows_); }
  // As [1, n, width].
  Tensor embed(std::span<const int64_t> tokens);

 private:
  Runner token_embedding_, vision_encoder_;
  std::vector<std::vector<float>> picture_rows_;  // For the tokens -1, -2, ...
  std::map<uint64_t, Ints> tokens_by_pixels_;
};

}  // namespace ptec::inline runtime
