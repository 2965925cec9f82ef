#include "formats/sniff.h"

#include <algorithm>

namespace ptec::inline formats {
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
    {xml, "an XML page", "download it again from a direct link; this one may have expired"},
    {json, "JSON text", "", "for a language model, give the folder that config.json is in; for any other, call"},
    {text, "plain text"},
    {utf16, "UTF-16 text", "if it is meant to be text, save it as UTF-8; if not, copy it again, as binary"},
    {zeros, "blank at its start", "its download or copy did not finish; do that again"},
    {compressed, "a compressed file or a tar archive", "unpack it first"},
    {FileKind::zip, "a zip of other files"},
    {zipped_pt2, "a zip with a .pt2 inside", "unzip it first"},
    {FileKind::pt2, "a torch.export archive"},
    {aot_inductor, "an AOTInductor package", "", "it holds machine code and no graph; save the program itself with"},
    {torch_save, "a state_dict or other object from torch.save", "",
     "it holds no graph; load it into its model, then call"},
    {pickle, "a Python pickle", "", "it holds no graph; load the model in Python, then call"},
    {torchscript, "a TorchScript module", "", "start from the original nn.Module, and call"},
    {onnx, "an ONNX model", "", "start from the PyTorch model, and call"},
    {gguf, "a GGUF model", "", "start from the PyTorch model, and call"},
    {FileKind::safetensors, "a safetensors file", "",
     "it holds no graph; give a language model's whole folder, or load it into its model and call"},
    {tflite, "a TensorFlow Lite model", "", "start from the PyTorch model, and call"},
    {FileKind::pte, "an ExecuTorch program (.pte)", "", "it is compiled already; a .pt2 comes from"},
    {ptd, "the weights of an ExecuTorch program (.ptd)", "",
     "give it with --weights, beside its .pte; a .pt2 comes from"},
    {npy, "a single NumPy array (.npy)"},
    {FileKind::npz, "a NumPy .npz archive"},
    {jpeg, "a JPEG picture"},
    {png, "a PNG picture"},
    {other_picture, "a WebP, HEIF, AVIF, GIF, TIFF or BMP picture"},
    {wav, "a WAV recording"},
    {flac, "a FLAC recording"},
    {other_sound, "an MP3, Ogg, MP4 or AIFF recording"},
};

const Description* describe(FileKind kind) {
  const Description* found = std::ranges::find(descriptions, kind, &Description::kind);
  return found == std::end(descriptions) ? nullptr : found;
}

constexpr size_t head_size = 4096;

// Without a byte-order mark or blanks.
std::string_view first_words(std::string_view head) {
  return head.substr(std::min(head.find_first_not_of(" \t\r\n\xef\xbb\xbf"), head.size()));
}

FileKind sniff_text(std::string_view head) {
  std::string start(first_words(head));
  for (char& c : start) {
    if (static_cast<unsigned char>(c) < ' ' && c != '\t' && c != '\r' && c != '\n') return unknown;
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  if (start.starts_with("version https://git-lfs")) return lfs_pointer;
  if (start.starts_with('<')) return start.starts_with("<?xml") && start.find("<html") == start.npos ? xml : html;
  return start.starts_with('{') || start.starts_with('[') ? json : text;
}

FileKind sniff_picture_or_sound(std::string_view head) {
  const auto has = [&](size_t at, std::string_view text) {
    return at <= head.size() && head.substr(at).starts_with(text);
  };
  if (has(0, "\xff\xd8\xff")) return jpeg;
  if (has(0, "\x89PNG")) return png;
  if (has(8, "WAVE") && (has(0, "RIFF") || has(0, "RIFX") || has(0, "RF64"))) return wav;
  if (has(0, "fLaC")) return flac;
  if (has(8, "WEBP") || has(4, "ftyphei") || has(4, "ftypmif") || has(4, "ftypavi") || has(0, "GIF8") ||
      has(0, {"II*\0", 4}) || has(0, {"MM\0*", 4}) || (has(0, "BM") && has(6, {"\0\0\0\0", 4})))
    return other_picture;
  if (has(0, "ID3") || has(0, "\xff\xfb") || has(0, "\xff\xf3") || has(0, "OggS") || has(4, "ftyp") || has(8, "AIFF"))
    return other_sound;
  return unknown;
}

// By the entries too, if it is a zip. Refuses one that is cut short.
FileKind sniff_inside(const Bytes& file) {
  const FileKind kind = sniff(file);
  return kind == FileKind::zip ? sniff(zip::Archive(file)) : kind;
}

// What a server sent in place of a file often says why.
Error with_quotation(Error error, FileKind kind, const Bytes& file) {
  if (kind != text && kind != json && kind != xml) return error;
  std::string start(first_words(file.text().substr(0, head_size)).substr(0, 100));
  std::ranges::replace_if(start, [](char c) { return c == '\r' || c == '\n' || c == '\t'; }, ' ');
  return std::move(error).note("it begins: {}", start);
}

}  // namespace

FileKind sniff(const Bytes& file) {
  const std::string_view head = file.text().substr(0, head_size);
  const auto has = [&](size_t at, std::string_view text) {
    return at <= head.size() && head.substr(at).starts_with(text);
  };
  if (head.empty()) return empty;
  if (zip::starts_like_zip(file)) return FileKind::zip;
  if (has(4, "ET12")) return FileKind::pte;
  if (has(4, "FT01")) return ptd;
  if (has(4, "TFL3")) return tflite;
  if (has(0, "GGUF")) return gguf;
  if (has(0, "\x93NUMPY")) return npy;
  if (has(8, "{") && file.read<uint64_t>(0) < 1 << 30) return FileKind::safetensors;
  if (const FileKind kind = sniff_picture_or_sound(head); kind != unknown) return kind;
  if (has(0, "\x1f\x8b") || has(0, "\x28\xb5\x2f\xfd") || has(0, "\3757zXZ") || has(0, "7z\xbc\xaf") ||
      (has(0, "BZh") && has(4, "1AY&SY")) || (has(257, "ustar") && head.find('\0') < 257))
    return compressed;
  if (has(0, "\xff\xfe") || has(0, "\xfe\xff")) return utf16;
  if (head.find_first_not_of('\0') == head.npos) return zeros;
  // Before it used zip, torch.save began with a pickle of this magic number.
  if (has(0, "\x80") && head.find("\x8a\x0a\x6c\xfc\x9c\x46") != head.npos) return torch_save;
  if (has(0, "\x80") && head.size() > 2 && head[1] >= 2 && head[1] <= 5) return FileKind::pickle;
  // A protobuf with a small ir_version, then a producer, a graph or an operator set.
  if (has(0, "\x08") && head.size() > 2 && head[1] > 0 && head[1] < 32 &&
      (has(2, "\x12") || has(2, "\x3a") || has(2, "\x42")))
    return onnx;
  return sniff_text(head);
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

Error wrong_kind(const Bytes& file, std::string_view wanted, std::string_view remedy) {
  const FileKind kind = sniff_inside(file);
  return with_quotation(wrong_kind(kind, wanted, remedy), kind, file);
}

Error not_an_export(FileKind kind) {
  const Description* found = describe(kind);
  const std::string_view lead = found && !found->before_export.empty() ? found->before_export : "make one with";
  return wrong_kind(kind, "a torch.export archive (.pt2)", fmt::format("{} {}", lead, how_to_export));
}

Error not_an_export(const Bytes& file) {
  const FileKind kind = sniff_inside(file);
  return with_quotation(not_an_export(kind), kind, file);
}

}  // namespace ptec::inline formats
