#include "delegate/payload_weights.h"

#include <algorithm>

#include "ops/quantize.h"

namespace ptec::delegate {
namespace {

bool is_level(int64_t number, DType dtype) {
  return static_cast<double>(number) >= lowest(dtype) && static_cast<double>(number) <= highest(dtype);
}

Encoding single_encoding(const fb::engine::Encoding& stored, DType dtype) {
  require(is_integer(dtype) && byte_size(dtype) <= 4 && is_level(stored.min(), dtype) &&
              is_level(stored.max(), dtype) && stored.min() <= stored.max() && is_level(stored.zero_point(), dtype),
          "{} cannot have the levels {} to {} with the zero point {}", dtype, stored.min(), stored.max(),
          stored.zero_point());
  return {.min = stored.min(), .max = stored.max(), .scales = {stored.scale()}, .zero_points = {stored.zero_point()}};
}

// Named data may have padding after it.
Tensor stored_tensor(DType dtype, const Ints& sizes, const Bytes& bytes) {
  return {dtype, sizes, bytes.slice(0, product(sizes) * byte_size(dtype))};
}

Encoding weight_encoding(const fb::engine::Encoding& stored, const Type& type, FlatCopier& copier,
                         const FindData& find) {
  Encoding e = single_encoding(stored, type.dtype);
  e.block = copier.items<int64_t>(stored.block());
  if (e.block.empty()) return e;
  const Ints sizes = fixed(type.shape);
  const auto divides = [](int64_t block, int64_t size) { return block > 0 && size > 0 && size % block == 0; };
  require(std::ranges::equal(e.block, sizes, divides), "{} has no blocks of [{}]", type, join(e.block));
  const Ints count{product(sizes) / product(e.block)};
  const auto numbers = [&](DType dtype, const flatbuffers::String* key) {
    return stored_tensor(dtype, count, find(copier.text(key))());
  };
  e.scales = numbers(stored.bf16_scales() ? DType::bf16 : DType::f32, stored.scales()).values<float>();
  e.zero_points.assign(e.scales.size(), 0);
  if (stored.zero_points())
    std::copy_n(numbers(DType::i32, stored.zero_points()).data<int32_t>(), count[0], e.zero_points.begin());
  return e;
}

Tensor unpacked_nibbles(const Ints& sizes, const Bytes& bytes) {
  const Bytes pairs = bytes.slice(0, product(sizes) / 2);
  Tensor levels(DType::i8, sizes);
  const auto* from = reinterpret_cast<const uint8_t*>(pairs.data());
  auto* to = levels.data<int8_t>();
  for (size_t k = 0, count = pairs.size(); k < count; ++k) {
    to[2 * k] = static_cast<int8_t>((from[k] & 15) - 8);
    to[2 * k + 1] = static_cast<int8_t>((from[k] >> 4) - 8);
  }
  return levels;
}

}  // namespace

DType read_dtype(const flatbuffers::String* name) {
  const std::optional<DType> dtype = parse_dtype(present(name).string_view());
  require(dtype && !is_complex(*dtype), "it has a dtype that the engine lacks");
  return *dtype;
}

std::shared_ptr<const Encoding> read_encoding(const fb::engine::Encoding* stored, DType dtype) {
  if (!stored) return nullptr;
  require(!stored->block() && std::isnormal(stored->scale()) && stored->scale() > 0,
          "a quantized value has no single positive scale");
  return std::make_shared<const Encoding>(single_encoding(*stored, dtype));
}

Constant read_weight(const fb::engine::Weight& stored, FlatCopier& copier, const FindData& find) {
  const Ints sizes = copier.items<int64_t>(stored.sizes());
  require(std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; }), "a weight has a negative size");
  check_sizes(sizes);
  Type type{read_dtype(stored.dtype()), shape_of(sizes)};
  if (!stored.read_as()) type.encoding = read_encoding(stored.encoding(), type.dtype);
  const bool nibbles = stored.nibbles();
  require(!nibbles || (type.dtype == DType::i8 && product(sizes) % 2 == 0), "{} cannot be stored as nibbles", type);
  const std::string key = copier.text(stored.key());
  Constant elements(type, hash_bytes(bytes_of(fmt::format("{} {} {}", key, type, nibbles))),
                    [sizes, nibbles, dtype = type.dtype, load = find(key)] {
                      return nibbles ? unpacked_nibbles(sizes, load()) : stored_tensor(dtype, sizes, load());
                    });
  if (!stored.read_as()) return elements;
  const DType real = read_dtype(stored.read_as());
  if (stored.encoding()) return dequantized(elements, weight_encoding(*stored.encoding(), type, copier, find), real);
  require(is_half(type.dtype) && real == DType::f32, "{} cannot be widened to {}", type, real);
  return Constant::derive(Cast{real}, {elements});
}

}  // namespace ptec::delegate
