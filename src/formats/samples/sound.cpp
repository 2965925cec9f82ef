#include "formats/samples/sound.h"

#include <sndfile.h>
#include <soxr.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "formats/sniff.h"

namespace ptec::sound {
namespace {

// 46 minutes at 48 kHz, and over two hours at 16.
constexpr int64_t most_frames = (1 << 27) / limits::shrink;
constexpr int64_t most_channels = 64, frames_in_block = 4096;

Error damaged_sound(std::string_view reason) {
  return Error("the recording is damaged or cannot be decoded: {}", reason)
      .help("copy or download it again, save it anew, or leave it out");
}

void check_length(int64_t frames) {
  if (frames > most_frames)
    throw Error("a recording of {} samples is past the limit of {}", frames, most_frames).help("cut it into pieces");
}

// libsndfile reads what there is of a WAV file without complaint. One that was written to a pipe has a size near 2 or
// 4 GB that means nothing, and some writers count the first eight bytes too.
void check_whole(const Bytes& file) {
  constexpr uint32_t unknown_size = 0x7fff0000;
  if (!file.text().starts_with("RIFF")) return;
  if (const auto size = file.read<uint32_t>(4); size < unknown_size && size > file.size())
    throw damaged_sound(fmt::format("it is cut short, to {} of its {} bytes", file.size(), size + 8));
}

}  // namespace

class Stream::Decoder {
 public:
  Decoder(const Bytes& file, int64_t rate) : file_(file), cursor_{file.span()}, rate_(rate) {
    sound_.reset(sf_open_virtual(&access_, SFM_READ, &info_, &cursor_));
    if (!sound_) throw damaged_sound(sf_strerror(nullptr));
    if (info_.samplerate < lowest_rate || info_.samplerate > highest_rate || info_.channels > most_channels)
      throw Error("it has {} at {} Hz, and the limits are {} channels and {} to {} Hz",
                  counted(info_.channels, "channel"), info_.samplerate, most_channels, lowest_rate, highest_rate)
          .help("convert it, or leave it out");
    if (info_.samplerate == rate) return;
    const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
    soxr_error_t failure = nullptr;
    resampler_.reset(soxr_create(info_.samplerate, static_cast<double>(rate), 1, &failure, nullptr, &quality, nullptr));
    check_resampling(failure);
  }

  int64_t declared_length() const { return info_.frames == SF_COUNT_MAX ? 0 : info_.frames; }

  std::vector<float> next() {
    for (;;) {
      std::vector<float> block = read_mono();
      if (!resampler_) return block;
      std::vector<float> result = resampled(block);
      if (!result.empty() || block.empty()) return result;
    }
  }

 private:
  // Bytes as libsndfile reads a file.
  struct Cursor {
    static Cursor& of(void* self) { return *static_cast<Cursor*>(self); }
    static sf_count_t length(void* self) { return std::ssize(of(self).bytes); }
    static sf_count_t tell(void* self) { return of(self).position; }
    static sf_count_t seek(sf_count_t offset, int whence, void* self) {
      const sf_count_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? tell(self) : length(self);
      return of(self).position = base + std::clamp(offset, -base, length(self) - base);
    }
    static sf_count_t read(void* target, sf_count_t wanted, void* self) {
      const sf_count_t count = std::clamp<sf_count_t>(wanted, 0, length(self) - tell(self));
      std::memcpy(target, of(self).bytes.data() + tell(self), count);
      of(self).position += count;
      return count;
    }

    ByteSpan bytes;
    sf_count_t position = 0;
  };

  std::vector<float> read_mono() {
    const int channels = info_.channels;
    std::vector<float> wave, block(frames_in_block * channels);
    const sf_count_t count = sf_readf_float(sound_.get(), block.data(), frames_in_block);
    if (count > 0 && sf_error(sound_.get()) != SF_ERR_NO_ERROR) throw damaged_sound(sf_strerror(sound_.get()));
    for (auto frame = block.begin(); frame != block.begin() + count * channels; frame += channels)
      wave.push_back(std::accumulate(frame, frame + channels, 0.0F) / static_cast<float>(channels));
    read_ += count;
    if (count == 0 && read_ < declared_length())
      throw damaged_sound(fmt::format("it is cut short, to {} of its {} samples", read_, info_.frames));
    if (read_ == 0) throw Error("the recording is empty").help("leave it out");
    if (!std::ranges::all_of(wave, [](float x) { return std::isfinite(x); }))
      throw damaged_sound("it holds a NaN or an infinity");
    return wave;
  }

  // With soxr's high quality and the whole length rounded up, as librosa does it. An empty block ends the sound.
  std::vector<float> resampled(const std::vector<float>& block) {
    std::vector<float> result(ceil_div(read_ * rate_, info_.samplerate) - written_);
    size_t count = 0;
    check_resampling(soxr_process(resampler_.get(), block.empty() ? nullptr : block.data(), block.size(), nullptr,
                                  result.data(), result.size(), &count));
    if (!block.empty()) result.resize(count);
    written_ += std::ssize(result);
    return result;
  }

  void check_resampling(soxr_error_t failure) const {
    if (failure) throw Error("it cannot be resampled from {} to {} Hz: {}", info_.samplerate, rate_, failure);
  }

  Bytes file_;
  Cursor cursor_;
  SF_VIRTUAL_IO access_{
      .get_filelen = Cursor::length, .seek = Cursor::seek, .read = Cursor::read, .tell = Cursor::tell};
  SF_INFO info_{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> sound_{nullptr, sf_close};
  std::unique_ptr<soxr, void (*)(soxr*)> resampler_{nullptr, soxr_delete};
  int64_t rate_, read_ = 0, written_ = 0;
};

Stream::Stream(const Bytes& file, int64_t rate) {
  if (const FileKind kind = sniff(file); kind != FileKind::wav && kind != FileKind::flac)
    throw wrong_kind(file, "a WAV or FLAC recording", "save it as one of those, or leave it out");
  check_whole(file);
  decoder_ = std::make_unique<Decoder>(file, rate);
}

Stream::Stream(Stream&&) noexcept = default;
Stream::~Stream() = default;
int64_t Stream::declared_length() const { return decoder_->declared_length(); }
std::vector<float> Stream::next() { return decoder_->next(); }

std::vector<float> read(const Bytes& file, int64_t rate) {
  Stream stream(file, rate);
  check_length(stream.declared_length());
  std::vector<float> wave;
  for (std::vector<float> block = stream.next(); !block.empty(); block = stream.next()) {
    check_length(std::ssize(wave) + std::ssize(block));
    wave.insert(wave.end(), block.begin(), block.end());
  }
  return wave;
}

void normalize(std::span<float> wave) {
  constexpr double epsilon = 1e-7;
  const auto count = static_cast<double>(wave.size());
  const double mean = std::accumulate(wave.begin(), wave.end(), 0.0) / count;
  double variance = 0;
  for (const float x : wave) variance += (x - mean) * (x - mean) / count;
  const double deviation = std::sqrt(variance + epsilon);
  for (float& x : wave) x = static_cast<float>((x - mean) / deviation);
}

}  // namespace ptec::sound
