#include <png.h>

#include "formats/samples/picture_codecs.h"

namespace ptec::picture {
namespace {

struct PngReader {
  PngReader() = default;
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  [[noreturn]] static void refuse(png_structp /*png*/, const char* reason) { throw undecodable(reason); }
  // Warnings are about chunks that hold no pixels.
  static void ignore(png_structp /*png*/, const char* /*warning*/) {}

  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, refuse, ignore);
  png_infop info = png_create_info_struct(png);
};

void take_bytes(png_structp png, png_bytep target, size_t count) {
  ByteSpan& rest = *static_cast<ByteSpan*>(png_get_io_ptr(png));
  if (count > rest.size()) throw undecodable("it is cut short");
  std::memcpy(target, rest.data(), count);
  rest = rest.subspan(count);
}

}  // namespace

Decoded decode_png(const Bytes& file) {
  const PngReader reader;
  if (!reader.info) throw std::bad_alloc();
  png_structp png = reader.png;
  ByteSpan rest = file.span();
  png_set_read_fn(png, &rest, take_bytes);
  png_read_info(png, reader.info);
  Decoded decoded{Picture({png_get_image_height(png, reader.info), png_get_image_width(png, reader.info)}, 3)};

  png_set_expand(png);
  png_set_strip_16(png);
  png_set_strip_alpha(png);
  png_set_gray_to_rgb(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, reader.info);
  const auto [height, width] = decoded.rgb.extent;
  ensure(png_get_rowbytes(png, reader.info) == static_cast<size_t>(3 * width), "libpng gives three bytes a pixel");
  for (int pass = 0; pass < passes; ++pass)
    for (int64_t row = 0; row < height; ++row) png_read_row(png, decoded.rgb.at(row, 0), nullptr);
  png_read_end(png, reader.info);

  png_uint_32 size = 0;
  if (png_bytep exif = nullptr; png_get_eXIf_1(png, reader.info, &size, &exif) != 0)
    decoded.exif = std::string(exif_heading) + std::string(exif, exif + size);
  return decoded;
}

}  // namespace ptec::picture
