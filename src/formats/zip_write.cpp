#include <algorithm>

#include "base/file.h"
#include "formats/zip.h"
#include "formats/zip_records.h"

namespace ptec::zip {
namespace {

constexpr uint16_t plain_version = 20, zip64_version = 45;
constexpr uint16_t first_of_1980 = 0x21;  // The earliest date there is.

// Each number takes the width of its type.
template <class... Numbers>
std::string pack(Numbers... numbers) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...);
  return bytes;
}

uint32_t narrow(uint64_t number) { return std::min<uint64_t>(number, see_zip64); }

std::string zip64_extra(const std::string& fields) {
  return fields.empty() ? "" : pack(zip64_tag, static_cast<uint16_t>(fields.size())) + fields;
}

// The fields that local and central headers have in common.
std::string describe(const std::string& name, uint32_t crc, uint64_t size, const std::string& extra) {
  return pack(extra.empty() ? plain_version : zip64_version, /*flags*/ uint16_t{0}, stored, /*time*/ uint16_t{0},
              first_of_1980, crc, narrow(size), narrow(size), static_cast<uint16_t>(name.size()),
              static_cast<uint16_t>(extra.size()));
}

std::string end_records(uint64_t count, uint64_t size, uint64_t offset) {
  constexpr uint32_t disk = 0;
  std::string records;
  if (count >= 0xffff || size >= see_zip64 || offset >= see_zip64)
    records = pack(end64_magic, end64_size - 12, zip64_version, zip64_version, disk, disk, count, count, size, offset) +
              pack(locator_magic, disk, offset + size, /*disks*/ uint32_t{1});
  const uint16_t few = std::min<uint64_t>(count, 0xffff);
  return records + pack(end_magic, disk, few, few, narrow(size), narrow(offset), /*comment*/ uint16_t{0});
}

}  // namespace

void write(const std::string& path, const std::vector<NewEntry>& entries) {
  OutputFile file(path);
  std::string directory;
  uint64_t offset = 0;
  for (const auto& [name, head, body] : entries) {
    const uint64_t size = head.size() + body.size();
    const uint32_t crc = crc32(body, crc32(bytes_of(head)));
    const std::string sizes = size >= see_zip64 ? pack(size, size) : "";
    const std::string local_extra = zip64_extra(sizes);
    const std::string extra = zip64_extra(sizes + (offset >= see_zip64 ? pack(offset) : ""));
    directory += pack(central_magic, zip64_version) + describe(name, crc, size, extra) +
                 pack(/*comment, disk, attributes*/ uint16_t{0}, uint64_t{0}, narrow(offset)) + name + extra;
    const std::string start = pack(local_magic) + describe(name, crc, size, local_extra) + name + local_extra + head;
    file.write_at(offset, bytes_of(start));
    file.write_at(offset + start.size(), body);
    offset += start.size() + body.size();
  }
  file.write_at(offset, bytes_of(directory + end_records(entries.size(), directory.size(), offset)));
  file.commit();
}

}  // namespace ptec::zip
