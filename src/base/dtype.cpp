#include "base/dtype.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

namespace ptec {
namespace {

struct Facts {
  std::string_view name;
  int bytes;
  double lowest, highest;
};
constexpr Facts facts[] = {
    {"bool", 1, 0, 1},
    {"u8", 1, 0, 255},
    {"i8", 1, -128, 127},
    {"i16", 2, -32768, 32767},
    {"u16", 2, 0, 65535},
    {"i32", 4, INT32_MIN, INT32_MAX},
    {"i64", 8, -0x1p63, 0x1p63},
    {"f16", 2, -65504, 65504},
    {"bf16", 2, -0x1.fep127, 0x1.fep127},
    {"f32", 4, -FLT_MAX, FLT_MAX},
    {"f64", 8, -DBL_MAX, DBL_MAX},
    {"c64", 8},
    {"c128", 16},
};
const Facts& about(DType dtype) { return facts[static_cast<int>(dtype)]; }

}  // namespace

std::string_view to_string(DType dtype) { return about(dtype).name; }
int byte_size(DType dtype) { return about(dtype).bytes; }
double lowest(DType dtype) { return about(dtype).lowest; }
double highest(DType dtype) { return about(dtype).highest; }

std::optional<DType> parse_dtype(std::string_view name) {
  const Facts* found = std::ranges::find(facts, name, &Facts::name);
  if (found == std::end(facts)) return std::nullopt;
  return static_cast<DType>(found - facts);
}

DType promote(DType a, DType b) {
  if (a > b) std::swap(a, b);
  if (a == DType::u8 && b == DType::i8) return DType::i16;
  if (a == DType::f16 && b == DType::bf16) return DType::f32;
  return b;
}

float f16_to_float(uint16_t bits) {
  const uint32_t magnitude = (bits & 0x7fffU) << 13;
  // The product moves the exponent's bias from 15 to 127, and normalizes subnormals on the way.
  const float value = magnitude >= 0x0f800000 ? std::bit_cast<float>(magnitude | 0x7f800000)
                                              : std::bit_cast<float>(magnitude) * 0x1p112F;
  return bits & 0x8000 ? -value : value;
}

uint16_t float_to_f16(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const float magnitude = std::abs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (magnitude >= 65520) return sign | 0x7c00;
  // Floats near 0.5 are 2^-24 apart, as subnormal halves are, so the addition does the rounding.
  if (magnitude < 0x1p-14F) return sign | (std::bit_cast<uint32_t>(magnitude + 0.5F) & 0x7ff);
  const auto bits = std::bit_cast<uint32_t>(magnitude);
  return sign | (bits - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
}

float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace ptec
