// Zip archives, as far as PyTorch, NumPy and the usual zip tools write them.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "formats/stored_tensor.h"

namespace ptec::zip {

struct Entry {
  std::string name;
  uint64_t header_offset = 0, packed_size = 0, size = 0;
  uint32_t crc = 0;
  uint16_t method = 0;
  bool has_crc = true;  // torch.save can be told not to compute them.
};

// Opening reads the central directory alone. Folders, and the files that macOS adds, are left out.
class Archive {
 public:
  explicit Archive(const Bytes& file) : Archive(file, file.size()) {}

  const std::vector<Entry>& entries() const { return entries_; }
  const Entry* find(const std::string& name) const;
  // Refuses an archive without it.
  const Entry& at(const std::string& name) const;
  // What comes before `name` in the entry of that name that is nearest the top: "" or "folder/".
  std::optional<std::string> folder_of(std::string_view name) const;

  // The checked bytes of JSON, a pickle or the like. Refuses what is far too large to be one.
  Bytes read(const Entry& entry) const;
  // The same pointer for the same entry. It may outlive the archive.
  std::shared_ptr<const Storage> storage(const Entry& entry);
  // An archive in an entry. A stored one is not read through, since its own entries have checksums.
  Archive nested(const Entry& entry) const;

 private:
  // `stored_size` is what the archive takes on the disk, where it may itself be compressed.
  Archive(Bytes file, uint64_t stored_size);

  Bytes file_;
  std::vector<Entry> entries_;
  std::unordered_map<std::string, size_t> index_;
  std::unordered_map<uint64_t, std::shared_ptr<const Storage>> storages_;  // By position in entries_.
};

bool starts_like_zip(const Bytes& file);
uint32_t crc32(ByteSpan bytes, uint32_t so_far = 0);

struct NewEntry {
  std::string name;
  std::string head;  // Comes before the body.
  ByteSpan body;
};
// Stores the entries without compression. The same entries give the same bytes.
void write(const std::string& path, const std::vector<NewEntry>& entries);

}  // namespace ptec::zip
