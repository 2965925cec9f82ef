// A language model writes its own calibration text. That is as varied as what it was trained on, and needs no data.
#pragma once

#include "compiler/targets.h"
#include "ir/method.h"
#include "quant/calibrate.h"

namespace ptec::inline compiler {

// For --without.
constexpr std::string_view self_calibration = "self-calibration";

struct OwnText {
  std::vector<Ints> texts;
  std::vector<Ints> unseen;  // Further ones, of which nothing was recorded.
  bool has_chats = false;    // Whether some went through the chat template.
  // What the layers were given while it wrote `texts`, by the hash of each one's weight.
  std::map<uint64_t, Channels> inputs;

  uint64_t tokens() const { return texts.size() * texts.front().size(); }
};

// Whether it is a decoder that can write a token at a time.
bool can_write_text(const Method& method);
// The same model always writes the same. `method` is simplified, and was loaded from `path`. With a `hessian_block` of
// 0, no Hessians are recorded.
OwnText write_own_text(const Method& method, const std::string& path, int64_t hessian_block,
                       const CompileOptions& options, const Targets& targets);

// Adds what was recorded to the statistics of the graph's layers.
void add_own_text(Statistics& statistics, const OwnText& own, const Graph& graph);

}  // namespace ptec::inline compiler
