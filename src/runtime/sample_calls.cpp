#include "runtime/sample_calls.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/file.h"
#include "base/process.h"
#include "formats/sniff.h"
#include "runtime/media_inputs.h"
#include "runtime/ports.h"
#include "runtime/sample_files.h"
#include "runtime/stacked_arrays.h"

namespace ptec::inline runtime {
namespace {

// The contents decide. The name only tells what a wrong file was meant to be.
SampleKind kind_of_sample(const std::string& path) {
  const Bytes file = map_file(path);
  const FileKind kind = sniff(file);
  if (kind == FileKind::jpeg || kind == FileKind::png) return SampleKind::picture;
  if (kind == FileKind::wav || kind == FileKind::flac) return SampleKind::sound;
  if (kind == FileKind::zip || kind == FileKind::npy || kind == FileKind::safetensors) return SampleKind::arrays;
  const SampleKind named = kind_by_name(path);
  const bool is_picture = named == SampleKind::picture || kind == FileKind::other_picture;
  if (!is_picture && named != SampleKind::sound && kind != FileKind::other_sound) return SampleKind::arrays;
  throw wrong_kind(file, is_picture ? "a JPEG or PNG picture" : "a WAV or FLAC recording",
                   "save it as one of those, or leave it out")
      .within(path);
}

// The calls of a stacked file are read one after another.
class LastFile {
 public:
  std::shared_ptr<const Arrays> arrays(const std::string& path) {
    const std::lock_guard lock(mutex_);
    if (!arrays_ || path != path_) {
      arrays_ = nullptr;
      arrays_ = std::make_shared<const Arrays>(read_arrays(path));
      path_ = path;
    }
    return arrays_;
  }

 private:
  std::mutex mutex_;
  std::string path_;
  std::shared_ptr<const Arrays> arrays_;
};

// Joins the files' tensors along their first axis. The last file fills what is left of the batch.
Arrays read_batch(const MediaReader& reader, const std::vector<SampleFile>& files) {
  Tensors batch, tensors;
  for (int64_t row = 0; row < reader.batch; ++row) {
    const std::string& path = files[std::min<int64_t>(row, std::ssize(files) - 1)].path;
    if (row < std::ssize(files)) {
      const Bytes file = map_file(path);
      tensors = within(path, [&] { return reader.read(file); });
    }
    for (size_t k = 0; k < tensors.size(); ++k) {
      Ints sizes = tensors[k].sizes();
      sizes[0] *= reader.batch;
      if (row == 0) batch.emplace_back(tensors[k].dtype(), sizes);
      if (sizes != batch[k].sizes())
        throw Error("{} and {} go in one batch, but differ in size", files[0].path, path)
            .help("fix the model's sizes with --shape, or the pictures' with --resize HEIGHTxWIDTH");
      std::ranges::copy(tensors[k].bytes().span(), batch[k].data() + row * tensors[k].bytes().size());
    }
  }
  Arrays arrays;
  for (const Tensor& x : batch) arrays.push_back(array_of("", x));
  return arrays;
}

class CallMaker {
 public:
  CallMaker(const Method& method, const SampleOptions& options, SampleUse use)
      : method_(method), options_(options), use_(use) {}

  void add(const SampleFile& file) {
    const SampleKind kind = kind_of_sample(file.path);
    if (kind == SampleKind::arrays) return add_arrays(file);
    Batching& batching = kind == SampleKind::picture ? pictures_ : sound_;
    if (!batching.reader)
      batching.reader = std::make_shared<const MediaReader>(within(file.path, [&] {
        return kind == SampleKind::picture ? picture_reader(method_, options_) : sound_reader(method_, options_);
      }));
    batching.files.push_back(file);
    if (std::ssize(batching.files) == batching.reader->batch) add_batch(batching);
  }

  std::vector<SampleCall> finish() {
    for (Batching* batching : {&pictures_, &sound_})
      if (!batching->files.empty()) {
        options_.say(fmt::format("the model takes a batch of {}, so {} is repeated to fill the last one",
                                 batching->reader->batch, batching->files.back().path),
                     true);
        add_batch(*batching);
      }
    return std::move(calls_);
  }

 private:
  struct Batching {
    std::shared_ptr<const MediaReader> reader;
    std::vector<SampleFile> files;
  };

  void add_batch(Batching& batching) {
    const std::vector<SampleFile> files = std::exchange(batching.files, {});
    const std::string last = files.size() > 1 ? " to " + files.back().name : "";
    calls_.push_back({.name = files[0].name + last,
                      .source = files[0].path + last,
                      .load = [reader = batching.reader, files] { return read_batch(*reader, files); },
                      .is_decoded = true});
  }

  void add_arrays(const SampleFile& file) {
    const std::shared_ptr<const Arrays> arrays = last_->arrays(file.path);
    const std::vector<StackedCall> stacked = within(file.path, [&] { return stacked_calls(method_, *arrays, use_); });
    for (size_t k = 0; k < stacked.size(); ++k) {
      if (stacked[k].repeated_rows > 0)
        options_.say(fmt::format("the model takes a batch of {}, so the last row of {} is repeated to fill one",
                                 stacked[k].rows, file.path),
                     true);
      const auto load = [last = last_, path = file.path, call = stacked[k]] {
        const std::shared_ptr<const Arrays> all = last->arrays(path);
        return within(path, [&] { return call.cut_from(*all); });
      };
      const std::string index = stacked.size() > 1 ? fmt::format("[{}]", k) : "";
      calls_.push_back({file.name + index, file.path + index, load});
    }
  }

  const Method& method_;
  const SampleOptions& options_;
  SampleUse use_;
  std::shared_ptr<LastFile> last_ = std::make_shared<LastFile>();
  Batching pictures_, sound_;
  std::vector<SampleCall> calls_;
};

}  // namespace

std::vector<SampleCall> sample_calls(const Method& method, const std::vector<std::string>& paths,
                                     const SampleOptions& options, SampleUse use) {
  CallMaker maker(method, options, use);
  for (const SampleFile& file : find_samples(paths, options.say)) {
    allow_interrupt();
    maker.add(file);
  }
  return maker.finish();
}

}  // namespace ptec::inline runtime
