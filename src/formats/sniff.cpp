#include "formats/sniff.h"

#include <algorithm>

namespace ptec {
namespace {

using enum FileKind;

constexpr std::string_view how_to_export = "torch.export.save(torch.export.export(model, example_inputs), path)";

struct Description {
  FileKind kind;
  std::string_view what;
  std::string_view repair;         // Gets the right file, whatever was wanted.
  std::string_view before_export;  // Leads up to `how_to_export`.
};
constexpr Description descriptions[] = {
    {empty, "empty", "copy or download it again, or save it anew"},
    {lfs_pointer, "a Git LFS pointer", "fetch the real file with `git lfs pull`"},
    {html, "a web page", "download it again from a direct link; the site may want you to log in"},
    {compressed, "a compressed file", "unpack it first"},
    {FileKind::zip, "a zip of other files"},
    {zipped_pt2, "a zip with a .pt2 inside", "unzip it first"},
    {FileKind::pt2, "a torch.export archive"},
    {aot_inductor, "an AOTInductor package", "", "it holds machine code and no graph; save the program itself with"},
    {torch_save, "a state_dict or other object from torch.save", "",
     "it holds no graph; load it into its model, then call"},
    {torchscript, "a TorchScript module", "", "start from the original nn.Module, and call"},
    {onnx, "an ONNX model", "", "start from the PyTorch model, and call"},
    {gguf, "a GGUF model", "", "start from the PyTorch model, and call"},
    {safetensors, "a safetensors file", "", "it holds no graph; load it into its model, then call"},
    {tflite, "a TensorFlow Lite model", "", "start from the PyTorch model, and call"},
    {FileKind::pte, "an ExecuTorch program (.pte)", "", "it is compiled already; a .pt2 comes from"},
    {npy, "a single NumPy array (.npy)"},
    {FileKind::npz, "a NumPy .npz archive"},
};

const Description* describe(FileKind kind) {
  const Description* found = std::ranges::find(descriptions, kind, &Description::kind);
  return found == std::end(descriptions) ? nullptr : found;
}

bool looks_like_html(std::string_view head) {
  std::string lower(head);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  const size_t first = lower.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  return first != lower.npos && lower[first] == '<' &&
         (lower.find("<html") != lower.npos || lower.find("<!doctype html") != lower.npos);
}

}  // namespace

FileKind sniff(const Bytes& file) {
  const std::string_view head = file.text().substr(0, 512);
  const auto has = [&](size_t at, std::string_view text) {
    return at <= head.size() && head.substr(at).starts_with(text);
  };
  if (head.empty()) return empty;
  if (zip::starts_like_zip(file)) return FileKind::zip;
  if (has(4, "ET12")) return FileKind::pte;
  if (has(4, "TFL3")) return tflite;
  if (has(0, "GGUF")) return gguf;
  if (has(0, "\x93NUMPY")) return npy;
  if (has(0, "version https://git-lfs")) return lfs_pointer;
  if (looks_like_html(head)) return html;
  if (has(8, "{") && file.read<uint64_t>(0) < 1 << 30) return safetensors;
  if (has(0, "\x1f\x8b") || has(0, "\x28\xb5\x2f\xfd") || has(0, "\3757zXZ")) return compressed;
  // Before it used zip, torch.save began with a pickle of this magic number.
  if (has(0, "\x80") && head.find("\x8a\x0a\x6c\xfc\x9c\x46") != head.npos) return torch_save;
  // A protobuf with a small ir_version, then a producer, a graph or an operator set.
  if (has(0, "\x08") && head.size() > 2 && head[1] > 0 && head[1] < 32 &&
      (has(2, "\x12") || has(2, "\x3a") || has(2, "\x42")))
    return onnx;
  return unknown;
}

FileKind sniff(const zip::Archive& archive) {
  const auto has = [&](std::string_view part, std::string_view ending = "") {
    return std::ranges::any_of(archive.entries(), [&](const zip::Entry& entry) {
      return entry.name.find(part) != entry.name.npos && entry.name.ends_with(ending);
    });
  };
  if (has("data/aotinductor/")) return aot_inductor;
  if (archive.folder_of("archive_format") || archive.folder_of("serialized_exported_program.json"))
    return FileKind::pt2;
  if (archive.folder_of("constants.pkl")) return torchscript;
  if (archive.folder_of("data.pkl")) return torch_save;
  if (has("", ".pt2")) return zipped_pt2;
  const auto is_array = [](const zip::Entry& entry) { return entry.name.ends_with(".npy"); };
  return has("") && std::ranges::all_of(archive.entries(), is_array) ? FileKind::npz : FileKind::zip;
}

Error wrong_kind(FileKind kind, std::string_view wanted, std::string_view remedy) {
  const Description* found = describe(kind);
  if (!found) return Error("the file is not {}", wanted).help("{}", remedy);
  return Error("the file is {}, not {}", found->what, wanted)
      .help("{}", found->repair.empty() ? remedy : found->repair);
}

Error not_an_export(FileKind kind) {
  const Description* found = describe(kind);
  const std::string_view lead = found && !found->before_export.empty() ? found->before_export : "make one with";
  return wrong_kind(kind, "a torch.export archive (.pt2)", fmt::format("{} {}", lead, how_to_export));
}

}  // namespace ptec
