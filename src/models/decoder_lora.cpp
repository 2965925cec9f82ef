#include "models/decoder_lora.h"

#include <cmath>

#include "base/pages.h"
#include "base/threads.h"
#include "formats/checkpoint/adapter.h"

namespace ptec::inline models {
namespace {

// The rows of a weight gain up @ down.
struct LoraUpdate {
  LoraUpdate(const checkpoint::Lora& lora, int64_t first, int64_t count)
      : rank(lora.a->sizes[0]),
        up(lora.for_table ? floats_of(*lora.a, true) : floats_of(*lora.b, false, first, count)),
        down(floats_of(lora.for_table ? *lora.b : *lora.a, lora.for_table)) {
    for (float& x : up) x *= static_cast<float>(lora.scale);
    if (lora.magnitude)
      magnitudes = lora.for_table ? floats_of(*lora.magnitude, false) : floats_of(*lora.magnitude, false, first, count);
  }

  // All of it, or `count` rows.
  static std::vector<float> floats_of(const StoredTensor& stored, bool transposed, int64_t first = 0,
                                      std::optional<int64_t> count = {}) {
    Ints sizes = stored.sizes;
    sizes[0] = count.value_or(sizes[0]);
    const Bytes bytes = stored.storage->load();
    const Tensor rows =
        Tensor::from_view(stored.dtype, sizes, bytes, stored.offset + first * stored.strides[0], stored.strides);
    std::vector<float> values = (transposed ? rows.permuted({1, 0}) : rows).values<float>();
    bytes.release();
    return values;
  }

  uint64_t hash() const {
    uint64_t all = 0;
    for (const std::vector<float>* part : {&up, &down, &magnitudes})
      all = mix_hash(all, hash_bytes(std::as_bytes(std::span(*part))));
    return all;
  }

  int64_t rank;
  std::vector<float> up, down, magnitudes;
};

// DoRA scales each output's weights to a length that it has learned. Those are a row, or a column of a table.
void apply_magnitudes(const Tensor& weight, const std::vector<float>& magnitudes, bool by_column) {
  const int64_t rows = weight.size(0), columns = weight.size(1);
  float* data = weight.data<float>();
  std::vector<double> factors(magnitudes.size());
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column) {
      const double x = data[row * columns + column];
      factors[by_column ? column : row] += x * x;
    }
  for (size_t k = 0; k < factors.size(); ++k) factors[k] = magnitudes[k] / std::sqrt(factors[k]);
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column)
      data[row * columns + column] *= static_cast<float>(factors[by_column ? column : row]);
}

Tensor merged_weight(const Tensor& base, const LoraUpdate& update, bool is_table) {
  constexpr int64_t rows_per_task = 256;
  const int64_t rows = base.size(0), columns = base.size(1);
  // On the heap, between the scales that quantizing keeps, each would leave a hole that the next does not fit.
  const size_t size = base.count() * sizeof(float);
  const std::shared_ptr<std::byte> memory = zeroed_pages(size);
  const Tensor merged(DType::f32, base.sizes(), Bytes(memory, {memory.get(), size}));
  parallel_for(ceil_div(rows, rows_per_task), rows > rows_per_task ? available_cpus() : 1, [&](size_t task) {
    const int64_t first = static_cast<int64_t>(task) * rows_per_task;
    for (int64_t row = first; row < std::min(first + rows_per_task, rows); ++row) {
      const std::span<float> values(merged.data<float>() + row * columns, columns);
      base.read<float>(row * columns, 1, values);
      checkpoint::add_low_rank(values, std::span(update.up).subspan(row * update.rank, update.rank), update.down);
    }
  });
  base.bytes().release();
  if (!update.magnitudes.empty()) apply_magnitudes(merged, update.magnitudes, is_table);
  return merged;
}

}  // namespace

void check_lora(const checkpoint::Lora& lora, const Ints& sizes) {
  const auto expect = [](const char* part, const std::optional<StoredTensor>& tensor, const Ints& wanted) {
    if (tensor && (tensor->sizes != wanted || !is_float(tensor->dtype)))
      throw Error("the adapter's {} is {}, but the base calls for [{}] in floats", part,
                  Type{tensor->dtype, shape_of(tensor->sizes)}, join(wanted, ","))
          .help("check that this is the adapter's base; if tokens were added, save it with save_embedding_layers=True");
  };
  const int64_t rank = lora.a->sizes[0], outputs = sizes[lora.for_table ? 1 : 0],
                inputs = sizes[lora.for_table ? 0 : 1];
  expect("lora_A", lora.a, {rank, inputs});
  expect("lora_B", lora.b, {outputs, rank});
  expect("lora_B.bias", lora.bias, {outputs});
  expect("lora_magnitude_vector", lora.magnitude, {outputs});
}

Constant merge_lora(const Constant& stored, const checkpoint::Lora& lora, int64_t first) {
  const int64_t count = stored.type().size(0).value();
  return {Type{DType::f32, stored.type().shape}, mix_hash(stored.hash(), LoraUpdate(lora, first, count).hash()),
          [=] { return merged_weight(stored.load(), LoraUpdate(lora, first, count), lora.for_table); }};
}

std::optional<Constant> lora_bias(const checkpoint::Lora& lora, int64_t first, int64_t count) {
  if (!lora.bias) return std::nullopt;
  std::vector<float> bias = LoraUpdate::floats_of(*lora.bias, false, first, count);
  for (float& x : bias) x *= static_cast<float>(lora.scale);
  return Constant(Tensor(DType::f32, {count}).assign(bias));
}

}  // namespace ptec::inline models
