#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/text.h"

namespace ptec {

// Complex types occur in files only: import turns them into pairs of real tensors. u16 is only for quantized
// values that a program for an NPU passes in and out.
enum class DType : uint8_t { boolean, u8, i8, i16, u16, i32, i64, f16, bf16, f32, f64, c64, c128 };

std::string_view to_string(DType dtype);
std::optional<DType> parse_dtype(std::string_view name);
int byte_size(DType dtype);

constexpr bool is_integer(DType dtype) { return dtype >= DType::u8 && dtype <= DType::i64; }
constexpr bool is_float(DType dtype) { return dtype >= DType::f16 && dtype <= DType::f64; }
constexpr bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }
constexpr bool is_complex(DType dtype) { return dtype >= DType::c64; }

// The type that PyTorch gives to an operation on tensors of these two real types.
DType promote(DType a, DType b);
// The finite range of a real type.
double lowest(DType dtype);
double highest(DType dtype);

// 16-bit floats as bits. Narrowing rounds to nearest, ties to even.
float f16_to_float(uint16_t bits);
uint16_t float_to_f16(float value);
float bf16_to_float(uint16_t bits);
uint16_t float_to_bf16(float value);

}  // namespace ptec
