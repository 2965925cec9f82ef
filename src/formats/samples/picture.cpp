#include "formats/samples/picture.h"

#include <libexif/exif-data.h>

#include <algorithm>

#include "base/limits.h"
#include "formats/samples/picture_codecs.h"
#include "formats/sniff.h"

namespace ptec::picture {
namespace {

// A phone's camera gives up to 200 million.
constexpr int64_t most_pixels = (1 << 28) / limits::shrink;

// EXIF's number, from 1 to 8, for how the stored rows lie.
int orientation_in(const std::string& exif) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(exif.data()), exif.size()), exif_data_unref);
  const ExifEntry* entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (!entry || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

Picture upright(Picture stored, int orientation) {
  if (orientation < 2 || orientation > 8) return stored;
  const bool transposes = orientation >= 5;
  const bool mirrors_columns = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool mirrors_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const auto [height, width] = stored.extent;
  Picture turned(transposes ? Extent{width, height} : stored.extent, 3);
  for (int64_t row = 0; row < height; ++row)
    for (int64_t column = 0; column < width; ++column) {
      const int64_t y = mirrors_rows ? height - 1 - row : row, x = mirrors_columns ? width - 1 - column : column;
      std::copy_n(stored.at(row, column), 3, transposes ? turned.at(x, y) : turned.at(y, x));
    }
  return turned;
}

}  // namespace

void check_extent(Extent extent) {
  require(extent.height > 0 && extent.width > 0, "a picture cannot be {}x{}", extent.height, extent.width);
  if (extent.height > most_pixels / extent.width)
    throw Error("a picture of {}x{} is past the limit of {} pixels", extent.height, extent.width, most_pixels)
        .help("scale it down, or leave it out");
}

Picture::Picture(Extent extent, int channels) : extent(extent), channels(channels) {
  check_extent(extent);
  pixels.resize(extent.height * extent.width * channels);
}

Picture read(const Bytes& file) {
  const FileKind kind = sniff(file);
  if (kind != FileKind::jpeg && kind != FileKind::png)
    throw wrong_kind(file, "a JPEG or PNG picture", "save it as one of those, or leave it out");
  Decoded decoded = kind == FileKind::jpeg ? decode_jpeg(file) : decode_png(file);
  return upright(std::move(decoded.rgb), orientation_in(decoded.exif));
}

Picture to_grey(const Picture& rgb) {
  Picture grey(rgb.extent, 1);
  for (size_t k = 0; k < grey.pixels.size(); ++k) {
    const uint8_t* pixel = &rgb.pixels[3 * k];
    grey.pixels[k] = (pixel[0] * 299 + pixel[1] * 587 + pixel[2] * 114 + 500) / 1000;
  }
  return grey;
}

}  // namespace ptec::picture
