// The numbers that the zip reader and writer share.
#pragma once

#include <cstdint>

namespace ptec::zip {

constexpr uint32_t local_magic = 0x04034b50, central_magic = 0x02014b50, end_magic = 0x06054b50;
constexpr uint32_t end64_magic = 0x06064b50, locator_magic = 0x07064b50;
constexpr uint64_t local_size = 30, central_size = 46, end_size = 22, end64_size = 56, locator_size = 20;
constexpr uint16_t stored = 0, deflated = 8;
// A 32-bit field with this value has its real one in the zip64 extra field.
constexpr uint32_t see_zip64 = 0xffffffff;
constexpr uint16_t zip64_tag = 1;

}  // namespace ptec::zip
