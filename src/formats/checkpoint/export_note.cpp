#include "formats/checkpoint/export_note.h"

#include "formats/checkpoint/settings.h"
#include "formats/zip.h"

namespace ptec::checkpoint {

std::optional<Ints> noted_stop_tokens(const Bytes& file) {
  const std::string name = "extra/ptec_decoder.json";
  if (!zip::starts_like_zip(file)) return std::nullopt;
  const zip::Archive archive(file);
  const std::optional<std::string> root = archive.folder_of(name);
  if (!root) return std::nullopt;
  return Settings(archive.read(archive.at(*root + name)).text()).tokens("eos_token_id");
}

}  // namespace ptec::checkpoint
