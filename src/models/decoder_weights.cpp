#include "models/decoder_weights.h"

#include <algorithm>

#include "base/process.h"
#include "base/threads.h"
#include "models/decoder_lora.h"
#include "ops/elementwise.h"

namespace ptec::inline models {
namespace {

// Of every byte: a program's keys name its weights' contents, and tuning may change one row of a tensor and no more.
// It goes in pieces, so that little is resident at a time.
uint64_t hash_contents(const Bytes& bytes) {
  constexpr uint64_t piece_size = 4 << 20;
  std::vector<uint64_t> hashes((bytes.size() + piece_size - 1) / piece_size);
  parallel_for(hashes.size(), hashes.size() > 1 ? available_cpus() : 1, [&](size_t k) {
    const Bytes piece = bytes.slice(k * piece_size, std::min(piece_size, bytes.size() - k * piece_size));
    piece.prefetch();
    hashes[k] = hash_bytes(piece.span());
    piece.release();
  });
  return hash_bytes(std::as_bytes(std::span(hashes)));
}

Constant in_f32(const Constant& stored) {
  return stored.type().dtype == DType::f32 ? stored : Constant::derive(Cast{DType::f32}, {stored});
}

}  // namespace

Constant DecoderWeights::stored_part(const std::string& name, const Ints& sizes, int64_t first, const Ints& part) {
  allow_interrupt();
  if (!has(name))
    throw Error("it has no tensor called {}", name).help("if the download is whole, {}", checkpoint::export_route);
  const StoredTensor& tensor = tensors_.at(name);
  const DType dtype = tensor.dtype;
  if (tensor.sizes != sizes || (dtype != DType::bf16 && dtype != DType::f16 && dtype != DType::f32))
    throw Error("its tensor {} is {}, but config.json calls for [{}] in bf16, f16 or f32", name,
                Type{dtype, shape_of(tensor.sizes)}, join(sizes, ","))
        .help("if the two belong together, {}", checkpoint::export_route);
  used_.insert(name);
  const Bytes bytes = tensor.storage->load().slice(first * byte_size(dtype), product(part) * byte_size(dtype));
  return {{dtype, shape_of(part)}, mix_hash(hash_contents(bytes), static_cast<uint64_t>(dtype)), [=] {
            Tensor loaded(dtype, part, bytes);
            if (loaded.data() != bytes.data()) bytes.release();  // It was misaligned, and has been copied.
            return loaded;
          }};
}

Constant DecoderWeights::rows(const std::string& name, const Ints& sizes, int64_t first, int64_t count) {
  Ints part = sizes;
  part[0] = count;
  const Constant stored = stored_part(name, sizes, first * (product(part) / count), part);
  const auto lora = loras_.find(name.substr(0, name.rfind('.')));
  if (lora == loras_.end() || sizes.size() == 1) return in_f32(stored);
  if (sizes.size() != 2)
    throw Error("its adapter changes {}, which is not a linear layer or a table", lora->first)
        .help("call peft's merge_and_unload(), and compile what that saves");
  within(lora->first, [&] { check_lora(lora->second, sizes); });
  return merge_lora(stored, lora->second, first);
}

Constant DecoderWeights::stacked_rows(const std::string& name, const Ints& sizes, int64_t index, int64_t first,
                                      int64_t count) {
  return in_f32(stored_part(name, sizes, (index * sizes[1] + first) * sizes[2], {count, sizes[2]}));
}

std::optional<Constant> DecoderWeights::added_bias(const std::string& module, int64_t first, int64_t count) const {
  const auto lora = loras_.find(module);
  return lora == loras_.end() ? std::nullopt : lora_bias(lora->second, first, count);
}

void DecoderWeights::refuse_unused(const TensorFilter& is_to_use) const {
  for (const auto& [name, tensor] : tensors_)
    if (!used_.contains(name) && (!is_to_use || is_to_use(name)))
      throw Error("its tensor {} has no place in the model that config.json describes", name)
          .note("of its {}, {} would go unused", counted(std::ssize(tensors_), "tensor"),
                tensors_.size() - used_.size())
          .help("{}", checkpoint::export_route);
}

}  // namespace ptec::inline models
