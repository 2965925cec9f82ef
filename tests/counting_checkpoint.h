#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "base/os/os.h"

namespace ptec {

// A checkpoint whose one layer adds nothing, and whose head answers each of four tokens with the next.
class Counting : public testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::create_directories(folder);
    std::ofstream(folder + "/config.json")
        << R"({"model_type": "llama", "vocab_size": 4, "hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1,
               "num_attention_heads": 1, "max_position_embeddings": 8, "eos_token_id": 0})";
    std::string header;
    std::vector<float> data;
    const auto add = [&](const std::string& name, const std::vector<float>& values) {
      header += fmt::format(R"({}"{}.weight": {{"dtype": "F32", "shape": {}, "data_offsets": [{}, {}]}})",
                            header.empty() ? "{" : ",", name, values.size() == 4 ? "[4]" : "[4, 4]", 4 * data.size(),
                            4 * (data.size() + values.size()));
      data.insert(data.end(), values.begin(), values.end());
    };
    add("model.embed_tokens", {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1});
    add("lm_head", {0, 0, 0, 1, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0});
    for (const char* norm : {"norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"})
      add(fmt::format("model.{}", norm), {1, 1, 1, 1});
    for (const char* layer :
         {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"})
      add(fmt::format("model.layers.0.{}_proj", layer), std::vector<float>(16));
    header += '}';
    const uint64_t size = header.size();
    std::ofstream file(folder + "/model.safetensors", std::ios::binary);
    file.write(reinterpret_cast<const char*>(&size), sizeof size) << header;
    file.write(reinterpret_cast<const char*>(data.data()), std::ssize(data) * 4);
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  const std::string folder = fmt::format("{}ptec-counting-{}", testing::TempDir(), os::process_id());
};

}  // namespace ptec
