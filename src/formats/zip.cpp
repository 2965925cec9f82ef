#include "formats/zip.h"

#include <libdeflate.h>

#include <algorithm>
#include <mutex>

#include "formats/zip_records.h"

namespace ptec::zip {
namespace {

constexpr uint64_t max_deflate_ratio = 1032;  // The format cannot do better.
constexpr uint64_t most_resident = 64 << 20;  // A larger entry is checked a piece at a time.

Error damaged(std::string_view detail) {
  return Error("the file is damaged: {}", detail).help("copy or download it again, or save it anew");
}

bool fits(uint64_t offset, uint64_t size, uint64_t total) { return offset <= total && size <= total - offset; }

struct Directory {
  uint64_t count, size, offset;
};

std::optional<Directory> read_end_record(const Bytes& file, uint64_t end) {
  if (file.read<uint32_t>(end) != end_magic) return std::nullopt;
  if (end < locator_size || file.read<uint32_t>(end - locator_size) != locator_magic)
    return Directory{file.read<uint16_t>(end + 10), file.read<uint32_t>(end + 12), file.read<uint32_t>(end + 16)};
  const auto end64 = file.read<uint64_t>(end - locator_size + 8);
  if (!fits(end64, end64_size, end) || file.read<uint32_t>(end64) != end64_magic) return std::nullopt;
  return Directory{file.read<uint64_t>(end64 + 32), file.read<uint64_t>(end64 + 40), file.read<uint64_t>(end64 + 48)};
}

Directory find_directory(const Bytes& file) {
  // A comment of up to 64 KiB may follow the end record. In a file that was cut short, the last such record may be
  // that of a nested archive, whose offsets lead nowhere.
  for (uint64_t tail = end_size; tail <= std::min<uint64_t>(file.size(), end_size + 0xffff); ++tail) {
    const uint64_t end = file.size() - tail;
    const std::optional<Directory> found = read_end_record(file, end);
    if (!found || !fits(found->offset, found->size, end) || found->count > found->size / central_size) continue;
    if (found->size == 0 ? end == 0 : file.read<uint32_t>(found->offset) == central_magic) return *found;
  }
  throw Error("the file is cut short or damaged: the zip directory at its end is missing")
      .note("it has {}", counted(static_cast<int64_t>(file.size()), "byte"))
      .help("copy or download it again, or save it anew");
}

void apply_zip64(const Bytes& extra, Entry& entry) {
  for (uint64_t at = 0; at + 4 <= extra.size(); at += 4 + extra.read<uint16_t>(at + 2)) {
    if (extra.read<uint16_t>(at) != zip64_tag) continue;
    at += 4;
    for (uint64_t* field : {&entry.size, &entry.packed_size, &entry.header_offset}) {
      if (*field != see_zip64) continue;
      if (!fits(at, 8, extra.size())) throw damaged(fmt::format("the size of {} is missing", entry.name));
      *field = extra.read<uint64_t>(at);
      at += 8;
    }
    return;
  }
}

std::string normal_name(std::string_view raw) {
  std::string name(raw);
  std::ranges::replace(name, '\\', '/');
  if (name.starts_with("./")) name.erase(0, 2);
  return name;
}

bool is_clutter(std::string_view name) {
  const std::string_view base = name.substr(name.rfind('/') + 1);
  return base.empty() || base == ".DS_Store" || name.starts_with("__MACOSX/");
}

void check_entry(const Entry& entry, uint16_t flags, uint64_t data_end) {
  if (flags & 1) throw Error("{} in the archive is encrypted", entry.name).help("zip the files without a password");
  if (entry.method != stored && entry.method != deflated)
    throw Error("{} in the archive is compressed by zip method {}", entry.name, entry.method)
        .help("use the file as it was saved, or zip it with deflate or no compression");
  if (!fits(entry.header_offset, entry.packed_size, data_end))
    throw damaged(fmt::format("{} lies past its end", entry.name));
  if (entry.method == stored ? entry.size != entry.packed_size : entry.size / max_deflate_ratio > entry.packed_size)
    throw damaged(fmt::format("the size of {} is impossible", entry.name));
}

void check_totals(const std::vector<Entry>& entries, uint64_t data_end, uint64_t stored_size) {
  uint64_t packed = 0, unpacked = 0;
  for (const Entry& entry : entries) {
    if ((packed += entry.packed_size) > data_end) throw damaged("its entries overlap");
    unpacked += entry.size;
  }
  if (const uint64_t most = limits::inflated_bytes + limits::inflation * stored_size; unpacked > most)
    throw Error("it would unpack from {} to {}, and the limit is {}", human_bytes(stored_size), human_bytes(unpacked),
                human_bytes(most))
        .help("if you trust the file, save it without compression");
}

// The local header has its own lengths: PyTorch's alignment padding is there and not in the directory.
Bytes packed_bytes(const Bytes& file, const Entry& entry) {
  const uint64_t at = entry.header_offset;
  if (fits(at, local_size, file.size()) && file.read<uint32_t>(at) == local_magic) {
    const uint64_t start = at + local_size + file.read<uint16_t>(at + 26) + file.read<uint16_t>(at + 28);
    if (fits(start, entry.packed_size, file.size())) return file.slice(start, entry.packed_size);
  }
  throw damaged(fmt::format("{} is not where the zip directory says", entry.name));
}

Bytes inflate(const Bytes& packed, const Entry& entry) {
  std::shared_ptr<std::byte> memory;
  try {
    memory = allocate(entry.size);
  } catch (const std::bad_alloc&) {
    throw Error("there is no memory to unpack {}, of {}", entry.name, human_bytes(entry.size))
        .help("use the file as it was saved, without compression");
  }
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  packed.prefetch();
  const libdeflate_result result =
      libdeflate_deflate_decompress(inflater.get(), packed.data(), packed.size(), memory.get(), entry.size, nullptr);
  packed.release();
  if (result != LIBDEFLATE_SUCCESS) throw damaged(fmt::format("{} does not unpack", entry.name));
  return {memory, {memory.get(), entry.size}};
}

Bytes unchecked_bytes(const Bytes& file, const Entry& entry) {
  const Bytes packed = packed_bytes(file, entry);
  if (entry.size == 0) return {};
  return entry.method == stored ? packed : inflate(packed, entry);
}

uint32_t crc_in_pieces(const Bytes& bytes) {
  uint32_t crc = 0;
  for (uint64_t at = 0; at < bytes.size(); at += most_resident) {
    const Bytes piece = bytes.slice(at, std::min(most_resident, bytes.size() - at));
    piece.prefetch();
    crc = crc32(piece.span(), crc);
    if (bytes.size() > most_resident) piece.release();
  }
  return crc;
}

void check_crc(const Bytes& bytes, const Entry& entry) {
  if (entry.has_crc && crc_in_pieces(bytes) != entry.crc)
    throw damaged(fmt::format("{} does not match its checksum", entry.name));
}

class EntryStorage final : public Storage {
 public:
  EntryStorage(Bytes file, Entry entry) : file_(std::move(file)), entry_(std::move(entry)) {}
  uint64_t size() const override { return entry_.size; }
  uint32_t checksum() const override {
    if (entry_.has_crc) return entry_.crc;
    const std::lock_guard lock(mutex_);
    if (!worked_out_) {
      const Bytes bytes = unchecked_bytes(file_, entry_);
      worked_out_ = crc_in_pieces(bytes);
      bytes.release();
    }
    return *worked_out_;
  }

  Bytes load() const override {
    const std::lock_guard lock(mutex_);
    if (const std::shared_ptr<const Bytes> held = inflated_.lock()) return {held, held->span()};
    Bytes bytes = unchecked_bytes(file_, entry_);
    if (!checked_) check_crc(bytes, entry_);
    checked_ = true;
    if (entry_.method == stored) return bytes;
    const auto held = std::make_shared<const Bytes>(std::move(bytes));
    inflated_ = held;
    return {held, held->span()};
  }

 private:
  Bytes file_;
  Entry entry_;
  mutable std::mutex mutex_;
  mutable bool checked_ = false;
  mutable std::optional<uint32_t> worked_out_;
  mutable std::weak_ptr<const Bytes> inflated_;  // Shared while in use, and no longer.
};

}  // namespace

Archive::Archive(Bytes file, uint64_t stored_size) : file_(std::move(file)) {
  const Directory directory = find_directory(file_);
  const Bytes records = file_.slice(directory.offset, directory.size);
  entries_.reserve(directory.count);
  // The size bounds the loop, since some tools let the 16-bit count wrap.
  for (uint64_t at = 0, seen = 0; at < records.size() || seen < directory.count; ++seen) {
    if (!fits(at, central_size, records.size()) || records.read<uint32_t>(at) != central_magic)
      throw damaged("its zip directory is unreadable");
    const uint64_t name_size = records.read<uint16_t>(at + 28), extra_size = records.read<uint16_t>(at + 30);
    const uint64_t record_size = central_size + name_size + extra_size + records.read<uint16_t>(at + 32);
    if (!fits(at, record_size, records.size())) throw damaged("its zip directory is unreadable");
    const Bytes record = records.slice(at, record_size);
    at += record_size;
    Entry entry{.name = normal_name(record.text().substr(central_size, name_size)),
                .header_offset = record.read<uint32_t>(42),
                .packed_size = record.read<uint32_t>(20),
                .size = record.read<uint32_t>(24),
                .crc = record.read<uint32_t>(16),
                .method = record.read<uint16_t>(10)};
    if (is_clutter(entry.name)) continue;
    apply_zip64(record.slice(central_size + name_size, extra_size), entry);
    check_entry(entry, record.read<uint16_t>(8), directory.offset);
    if (!index_.emplace(entry.name, entries_.size()).second)
      throw damaged(fmt::format("it holds {} twice", entry.name));
    entries_.push_back(std::move(entry));
  }
  check_totals(entries_, directory.offset, stored_size);
  // Only a whole archive goes without checksums, so one zeroed field still counts as damage.
  if (std::ranges::all_of(entries_, [](const Entry& entry) { return entry.crc == 0; }))
    for (Entry& entry : entries_) entry.has_crc = false;
}

const Entry* Archive::find(const std::string& name) const {
  const auto found = index_.find(name);
  return found == index_.end() ? nullptr : &entries_[found->second];
}

const Entry& Archive::at(const std::string& name) const {
  if (const Entry* entry = find(name)) return *entry;
  throw damaged(fmt::format("{} is missing from it", name));
}

std::optional<std::string> Archive::folder_of(std::string_view name) const {
  std::optional<std::string> best;
  for (const Entry& entry : entries_) {
    if (!entry.name.ends_with(name)) continue;
    std::string folder = entry.name.substr(0, entry.name.size() - name.size());
    if ((folder.empty() || folder.back() == '/') && (!best || folder.size() < best->size())) best = std::move(folder);
  }
  return best;
}

Bytes Archive::read(const Entry& entry) const {
  within(entry.name, [&] { limits::description.check(entry.size); });
  Bytes bytes = unchecked_bytes(file_, entry);
  check_crc(bytes, entry);
  return bytes;
}

std::shared_ptr<const Storage> Archive::storage(const Entry& entry) {
  std::shared_ptr<const Storage>& storage = storages_[&entry - entries_.data()];
  if (!storage) storage = std::make_shared<EntryStorage>(file_, entry);
  return storage;
}

Archive Archive::nested(const Entry& entry) const {
  Bytes bytes = unchecked_bytes(file_, entry);
  if (entry.method != stored) check_crc(bytes, entry);
  if (!starts_like_zip(bytes)) throw damaged(fmt::format("{} is not what torch.save writes", entry.name));
  return {std::move(bytes), entry.packed_size};
}

bool starts_like_zip(const Bytes& file) {
  return file.size() >= 4 && (file.read<uint32_t>(0) == local_magic || file.read<uint32_t>(0) == end_magic);
}

uint32_t crc32(ByteSpan bytes, uint32_t so_far) {
  // libdeflate starts afresh when it is given a null pointer.
  return bytes.empty() ? so_far : libdeflate_crc32(so_far, bytes.data(), bytes.size());
}

}  // namespace ptec::zip
