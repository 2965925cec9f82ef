#pragma once

#include "formats/samples/picture.h"

namespace ptec::picture {

enum class Filter : uint8_t { nearest, bilinear, bicubic, lanczos };
inline constexpr std::string_view filter_names[] = {"nearest", "bilinear", "bicubic", "lanczos"};

// As Pillow resizes, which is what models are trained on: antialiased, and rounded to bytes after each axis.
Picture resize(const Picture& from, Extent extent, Filter filter);

}  // namespace ptec::picture
