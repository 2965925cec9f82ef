// clang-format off
#include <cstdio>  // libjpeg's header needs it first.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "formats/samples/picture_codecs.h"

namespace ptec::picture {
namespace {

// Each scan is a pass over the whole picture, and encoders write about ten.
constexpr int most_scans = 100;
// Cameras leave a few bytes after a scan. Many more mean that the decoder lost its place.
constexpr int most_stray_bytes = 32;

[[noreturn]] void refuse_jpeg(j_common_ptr codec) {
  char reason[JMSG_LENGTH_MAX];
  codec->err->format_message(codec, reason);
  throw undecodable(reason);
}

int scans_so_far(j_common_ptr codec) { return reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number; }

// libjpeg only warns where it has made pixels up. Its other warnings are about habits of real cameras.
void judge_warning(j_common_ptr codec, int /*level*/) {
  const int code = codec->err->msg_code;
  const bool lost_place =
      code == JWRN_EXTRANEOUS_DATA && scans_so_far(codec) > 0 && codec->err->msg_parm.i[0] > most_stray_bytes;
  if (lost_place || code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
      code == JWRN_MUST_RESYNC || code == JWRN_BOGUS_PROGRESSION)
    refuse_jpeg(codec);
}

void limit_scans(j_common_ptr codec) {
  if (scans_so_far(codec) > most_scans) throw undecodable(fmt::format("it has more than {} scans", most_scans));
}

std::string exif_of(const jpeg_decompress_struct& codec) {
  for (const jpeg_marker_struct* marker = codec.marker_list; marker; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(exif_heading)) return std::string(data);
  }
  return {};
}

// Files hold the inks inverted, as Photoshop writes them.
void inks_to_rgb(std::span<const uint8_t> inks, uint8_t* rgb) {
  for (size_t k = 0; k < inks.size() / 4; ++k)
    for (size_t c = 0; c < 3; ++c) rgb[3 * k + c] = (inks[4 * k + c] * inks[4 * k + 3] + 127) / 255;
}

}  // namespace

Decoded decode_jpeg(const Bytes& file) {
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{.progress_monitor = limit_scans};
  jpeg_decompress_struct codec{.err = jpeg_std_error(&errors)};
  errors.error_exit = refuse_jpeg;
  errors.emit_message = judge_warning;
  jpeg_create_decompress(&codec);
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(&codec, jpeg_destroy_decompress);
  codec.progress = &progress;
  jpeg_mem_src(&codec, reinterpret_cast<const unsigned char*>(file.data()), file.size());
  jpeg_save_markers(&codec, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&codec, TRUE);

  Decoded decoded{Picture({codec.image_height, codec.image_width}, 3), exif_of(codec)};
  const bool has_inks = codec.out_color_space == JCS_CMYK;
  if (!has_inks) codec.out_color_space = JCS_RGB;
  jpeg_start_decompress(&codec);
  std::vector<uint8_t> inks(has_inks ? size_t{4} * codec.output_width : 0);
  while (codec.output_scanline < codec.output_height) {
    uint8_t* row = decoded.rgb.at(codec.output_scanline, 0);
    uint8_t* target = has_inks ? inks.data() : row;
    jpeg_read_scanlines(&codec, &target, 1);
    inks_to_rgb(inks, row);
  }
  jpeg_finish_decompress(&codec);
  return decoded;
}

}  // namespace ptec::picture
