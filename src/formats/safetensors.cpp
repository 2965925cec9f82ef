// The file is the length of a JSON header, that header, and the tensors' data, row-major and little-endian.
#include "formats/safetensors.h"

#include <simdjson.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "formats/sniff.h"
#include "formats/zip.h"

namespace ptec::safetensors {
namespace {

constexpr uint64_t longest_header = 100'000'000;  // The format's own limit.

struct TypeCode {
  std::string_view code;
  DType dtype;
};
constexpr TypeCode type_codes[] = {
    {"BOOL", DType::boolean}, {"U8", DType::u8},   {"I8", DType::i8},   {"I16", DType::i16},
    {"I32", DType::i32},      {"I64", DType::i64}, {"F16", DType::f16}, {"BF16", DType::bf16},
    {"F32", DType::f32},      {"F64", DType::f64}, {"C64", DType::c64},
};

class LazyStorage final : public Storage {
 public:
  explicit LazyStorage(Bytes bytes) : bytes_(std::move(bytes)) {}
  uint64_t size() const override { return bytes_.size(); }
  Bytes load() const override { return bytes_; }
  uint32_t checksum() const override {
    std::call_once(summed_, [this] {
      // In pieces, so that a checkpoint of many gigabytes is never resident.
      constexpr uint64_t piece_size = 16 << 20;
      for (uint64_t at = 0; at < size(); at += piece_size) {
        const Bytes piece = bytes_.slice(at, std::min(piece_size, size() - at));
        checksum_ = zip::crc32(piece.span(), checksum_);
        piece.release();
      }
    });
    return checksum_;
  }

 private:
  Bytes bytes_;
  mutable std::once_flag summed_;
  mutable uint32_t checksum_ = 0;
};

struct Entry {
  std::string name;
  uint64_t begin, end;
  StoredTensor tensor;
};

Entry read_entry(std::string_view name, simdjson::dom::element json, const Bytes& data) {
  const std::string_view code = json["dtype"].get_string().value();
  const TypeCode* type = std::ranges::find(type_codes, code, &TypeCode::code);
  if (type == std::end(type_codes))
    throw Error("its dtype, {}, is not supported", code).help("convert it, such as to float32 or int64");
  const simdjson::dom::array offsets = json["data_offsets"].get_array().value();
  require(offsets.size() == 2, "it has not two offsets");
  const uint64_t begin = offsets.at(0).get_uint64().value(), end = offsets.at(1).get_uint64().value();
  require(begin <= end, "its data ends before it begins");
  if (end > data.size())
    throw Error("its data ends at byte {}, but the file has {} bytes of data", end, data.size())
        .help("the file is cut short; copy or download it again");
  StoredTensor tensor{.dtype = type->dtype};
  const simdjson::dom::array shape = json["shape"].get_array().value();
  for (const simdjson::dom::element size : shape) {
    tensor.sizes.push_back(size.get_int64().value());
    require(tensor.sizes.back() >= 0, "it has a negative size");
  }
  const uint64_t needed = checked_mul(product(tensor.sizes), byte_size(tensor.dtype));
  require(needed == end - begin, "its shape needs {} bytes, but it has {}", needed, end - begin);
  tensor.strides = contiguous_strides(tensor.sizes);
  tensor.storage = std::make_shared<LazyStorage>(data.slice(begin, needed));
  validate(tensor);
  return {std::string(name), begin, end, std::move(tensor)};
}

std::vector<Entry> read_entries(std::string_view header, const Bytes& data) try {
  simdjson::dom::parser parser;
  const simdjson::dom::object root = parser.parse(header.data(), header.size()).get_object().value();
  std::vector<Entry> entries;
  std::set<std::string_view> names;
  for (const simdjson::dom::key_value_pair field : root) {
    if (field.key == "__metadata__") continue;
    require(names.insert(field.key).second, "two tensors are called {}", field.key);
    entries.push_back(
        within(fmt::format("tensor {}", field.key), [&] { return read_entry(field.key, field.value, data); }));
  }
  return entries;
} catch (const simdjson::simdjson_error& error) {
  if (error.error() == simdjson::MEMALLOC) throw std::bad_alloc();
  throw Error("its header is damaged").help("copy or download it again, or save it anew");
}

}  // namespace

std::vector<std::pair<std::string, StoredTensor>> read(const Bytes& file) {
  if (sniff(file) != FileKind::safetensors)
    throw wrong_kind(file, "a safetensors file", "save the tensors with safetensors.torch.save_file(tensors, path)");
  const auto length = file.read<uint64_t>(0);
  if (length > longest_header || length > file.size() - 8)
    throw Error("its header is damaged or cut short").help("copy or download it again, or save it anew");
  std::vector<Entry> entries =
      read_entries(file.text().substr(8, length), file.slice(8 + length, file.size() - 8 - length));
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  for (size_t k = 1; k < entries.size(); ++k)
    require(entries[k - 1].end <= entries[k].begin, "the tensors {} and {} overlap", entries[k - 1].name,
            entries[k].name);
  std::vector<std::pair<std::string, StoredTensor>> tensors;
  for (Entry& entry : entries) tensors.emplace_back(std::move(entry.name), std::move(entry.tensor));
  return tensors;
}

}  // namespace ptec::safetensors
