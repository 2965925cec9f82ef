#include "formats/samples/npz.h"

#include <algorithm>
#include <charconv>

#include "formats/sniff.h"
#include "formats/zip.h"

namespace ptec::npz {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::string_view how_to_save = "save the arrays with numpy.savez(path, *arrays)";

struct TypeCode {
  std::string_view code;
  DType dtype;
};
constexpr TypeCode type_codes[] = {
    {"b1", DType::boolean}, {"u1", DType::u8},  {"i1", DType::i8},    {"i2", DType::i16},
    {"i4", DType::i32},     {"i8", DType::i64}, {"f2", DType::f16},   {"f4", DType::f32},
    {"f8", DType::f64},     {"c8", DType::c64}, {"c16", DType::c128}, {"u2", DType::u16},
};

void check_header(bool sound) { require(sound, "its header is damaged"); }

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// The header is a Python dict. Returns the text from the value of `key` on.
std::string_view field(std::string_view header, std::string_view key) {
  const size_t at = std::min(header.find(fmt::format("'{}'", key)), header.find(fmt::format("\"{}\"", key)));
  check_header(at != header.npos);
  return skip(header.substr(at + key.size() + 2), ": ");
}

Ints parse_shape(std::string_view text) {
  check_header(text.starts_with('('));
  Ints sizes;
  // Python 2 wrote an L after large numbers.
  for (text = skip(text.substr(1), " "); !text.starts_with(')'); text = skip(text, "L, ")) {
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), sizes.emplace_back());
    check_header(failure == std::errc());
    text.remove_prefix(end - text.data());
  }
  return sizes;
}

struct ElementType {
  DType dtype;
  bool big_endian;
  int unsigned_width;  // In bytes, for the unsigned integers that we have no dtype for. Otherwise 0.
};

ElementType parse_type(std::string_view text) {
  if (text.starts_with('[')) throw Error("it is a structured array").help("save each field as an array of its own");
  check_header(text.starts_with('\'') || text.starts_with('"'));
  const std::string_view type = text.substr(1, text.find(text[0], 1) - 1), code = skip(type, "<>|=");
  if (code.starts_with('O'))
    throw Error("it holds Python objects").help("pass each tensor as an array of its own: numpy.savez(path, *arrays)");
  // Files of tokens often have these.
  if (code == "u2" || code == "u4" || code == "u8") return {DType::i64, type.starts_with('>'), code[1] - '0'};
  const TypeCode* found = std::ranges::find(type_codes, code, &TypeCode::code);
  if (found == std::end(type_codes))
    throw Error("its dtype, {}, is not supported", type).help("convert it with astype(), such as to float32 or int64");
  return {found->dtype, type.starts_with('>'), 0};
}

Bytes swap_bytes(const Bytes& data, size_t width) {
  const std::shared_ptr<std::byte> memory = allocate(data.size());
  for (size_t at = 0; at + width <= data.size(); at += width)
    std::reverse_copy(data.data() + at, data.data() + at + width, memory.get() + at);
  return {memory, {memory.get(), data.size() / width * width}};
}

Bytes unsigned_to_i64(const Bytes& data, size_t width) {
  const size_t count = data.size() / width;
  const std::shared_ptr<std::byte> memory = allocate(count * 8);
  for (size_t k = 0; k < count; ++k) {
    uint64_t value = 0;
    std::memcpy(&value, data.data() + k * width, width);
    require(value <= INT64_MAX, "it holds {}, which int64 cannot", value);
    std::memcpy(memory.get() + k * 8, &value, 8);
  }
  return {memory, {memory.get(), count * 8}};
}

std::string header_of(const Array& array) {
  const TypeCode* type = std::ranges::find(type_codes, array.dtype, &TypeCode::dtype);
  ensure(type != std::end(type_codes), "NumPy has the dtype of every array that is written");
  ensure(checked_mul(product(array.sizes), byte_size(array.dtype)) == array.data.size(), "an array fills its shape");
  std::string dict = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 byte_size(array.dtype) == 1 ? '|' : '<', type->code, join(array.sizes),
                                 array.sizes.size() == 1 ? "," : "");
  // With the 10 bytes before it and its newline, the header fills a multiple of 64 bytes.
  dict.resize(align_up(dict.size() + 11, 64) - 11, ' ');
  dict += '\n';
  ensure(dict.size() <= 0xffff, "an array's header fits version 1 of the format");
  return std::string(magic) + '\1' + '\0' + static_cast<char>(dict.size()) + static_cast<char>(dict.size() >> 8) + dict;
}

// Moves `npy` on, past the array.
StoredTensor take_array(Bytes& npy) {
  require(npy.size() >= 12 && npy.text().starts_with(magic), "it is not a NumPy array");
  const int version = npy.read<uint8_t>(6);
  require(version >= 1 && version <= 3, "it is in version {} of NumPy's format, and ptec reads 1 to 3", version);
  const uint64_t start = version == 1 ? 10 : 12;
  const uint64_t end = start + (version == 1 ? npy.read<uint16_t>(8) : npy.read<uint32_t>(8));
  check_header(end <= npy.size());
  const std::string_view header = npy.text().substr(start, end - start);
  const auto [dtype, big_endian, unsigned_width] = parse_type(field(header, "descr"));
  StoredTensor tensor{.dtype = dtype, .sizes = parse_shape(field(header, "shape"))};
  const std::string_view fortran = field(header, "fortran_order");
  if (fortran.starts_with("True")) {
    tensor.strides = contiguous_strides(Ints(tensor.sizes.rbegin(), tensor.sizes.rend()));
    std::ranges::reverse(tensor.strides);
  } else {
    check_header(fortran.starts_with("False"));
    tensor.strides = contiguous_strides(tensor.sizes);
  }
  require(std::ranges::all_of(tensor.sizes, [](int64_t size) { return size >= 0; }), "its sizes are impossible");
  const uint64_t needed = checked_mul(product(tensor.sizes), unsigned_width ? unsigned_width : byte_size(dtype));
  Bytes data = npy.slice(end, std::min(needed, npy.size() - end));
  npy = npy.slice(end + data.size(), npy.size() - end - data.size());
  if (big_endian)
    data = swap_bytes(data, unsigned_width ? unsigned_width : byte_size(dtype) / (is_complex(dtype) ? 2 : 1));
  tensor.storage = storage_of(unsigned_width ? unsigned_to_i64(data, unsigned_width) : data);
  validate(tensor);
  return tensor;
}

}  // namespace

StoredTensor read_array(const Bytes& npy) {
  Bytes rest = npy;
  return take_array(rest);
}

std::vector<StoredTensor> read_appended(const Bytes& npy) {
  Bytes rest = npy;
  std::vector<StoredTensor> arrays{take_array(rest)};
  while (rest.size() > 0) {
    if (!rest.text().starts_with(magic))
      throw Error("it has {} after its last array", counted(static_cast<int64_t>(rest.size()), "stray byte"))
          .help("save it anew; to append an array, call numpy.save on the open file");
    arrays.push_back(within(fmt::format("array {}", arrays.size()), [&] { return take_array(rest); }));
  }
  return arrays;
}

std::vector<std::pair<std::string, StoredTensor>> read(const Bytes& file) {
  const auto wrong_file = [&] { return wrong_kind(file, "a NumPy .npz archive", how_to_save); };
  if (!zip::starts_like_zip(file)) throw wrong_file();
  zip::Archive archive(file);
  std::vector<std::pair<std::string, StoredTensor>> arrays;
  for (const zip::Entry& entry : archive.entries()) {
    if (!entry.name.ends_with(".npy")) throw wrong_file();
    const std::string key = entry.name.substr(0, entry.name.size() - 4);
    try {
      arrays.emplace_back(key, read_array(archive.storage(entry)->load()));
    } catch (Error& error) {
      if (error.remedy.empty()) error.remedy = how_to_save;
      throw error.within("array " + key);
    }
  }
  return arrays;
}

void write(const std::string& path, const std::vector<Array>& arrays) {
  std::vector<zip::NewEntry> entries;
  for (const Array& array : arrays)
    entries.push_back({fmt::format("arr_{}.npy", entries.size()), header_of(array), array.data});
  zip::write(path, entries);
}

}  // namespace ptec::npz
