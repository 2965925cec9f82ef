// Tells what a file really is, so that a wrong one gets a useful refusal.
#pragma once

#include "formats/zip.h"

namespace ptec::inline formats {

enum class FileKind : uint8_t {
  unknown,
  empty,
  lfs_pointer,
  html,
  xml,
  json,
  text,
  utf16,
  zeros,
  compressed,
  zip,
  zipped_pt2,
  pt2,
  aot_inductor,
  torch_save,
  pickle,
  torchscript,
  onnx,
  gguf,
  safetensors,
  tflite,
  pte,
  ptd,
  npy,
  npz,
  jpeg,
  png,
  other_picture,
  wav,
  flac,
  other_sound,
};

// By the first bytes alone, so every zip is FileKind::zip.
FileKind sniff(const Bytes& file);
// By the names of the entries.
FileKind sniff(const zip::Archive& archive);

// The refusal of a file that should have been `wanted`. `remedy` gives way if the download itself went wrong.
Error wrong_kind(FileKind kind, std::string_view wanted, std::string_view remedy);
// The same, with a look inside a zip, and the start of a text quoted.
Error wrong_kind(const Bytes& file, std::string_view wanted, std::string_view remedy);
// The same for what should have been a torch.export archive, with advice for each kind.
Error not_an_export(FileKind kind);
Error not_an_export(const Bytes& file);

}  // namespace ptec::inline formats
