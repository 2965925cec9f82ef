#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "base/threads.h"
#include "formats/pte/layout.h"

namespace ptec::pte {
namespace {

// Writes to one file queue up in the kernel, so one thread that loads while another writes is all that helps.
constexpr int writer_threads = 2;
// Room for two of a base-sized transformer's largest matrices, 9 MiB each.
constexpr uint64_t least_budget = 18 << 20;
// A larger blob that lies in a mapped input never has more than this in memory.
constexpr uint64_t longest_write = 64 << 20;

// Bounds the bytes that are loaded at once.
struct Budget {
  uint64_t left;
  std::mutex mutex;
  std::condition_variable returned;
};

class Loan {
 public:
  Loan(Budget& budget, uint64_t size) : budget_(budget), size_(size) {
    std::unique_lock lock(budget.mutex);
    budget.returned.wait(lock, [&] { return budget.left >= size; });
    budget.left -= size;
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    const std::lock_guard lock(budget_.mutex);
    budget_.left += size_;
    budget_.returned.notify_all();
  }

 private:
  Budget& budget_;
  uint64_t size_;
};

uint64_t start_file(OutputFile& file, const Bytes& head, const Area& area) {
  file.reserve(head.size() + area.size);
  file.write_at(0, head.span());
  return head.size() + area.size;
}

struct Destination {
  int blob;
  OutputFile* file;
  uint64_t offset;
};

void write_blobs(const Program& program, const std::vector<Destination>& destinations) {
  Budget budget{least_budget};
  for (const Destination& to : destinations) budget.left = std::max(budget.left, program.blobs.at(to.blob).size);
  parallel_for(destinations.size(), writer_threads, [&](size_t i) {
    const Destination& to = destinations[i];
    const Blob& blob = program.blobs[to.blob];
    const Loan loan(budget, blob.size);
    const Bytes bytes = blob.load();
    if (bytes.size() != blob.size) throw Bug("blob {} has {} bytes, but promised {}", to.blob, bytes.size(), blob.size);
    for (uint64_t at = 0; at < bytes.size(); at += longest_write) {
      const Bytes piece = bytes.slice(at, std::min(longest_write, bytes.size() - at));
      // Otherwise the pages fault in one by one, while the write holds the file's lock.
      piece.prefetch();
      to.file->write_at(to.offset + at, piece.span());
      piece.release();
    }
  });
}

}  // namespace

std::string blob_key(const Program& program, int blob) {
  return fmt::format("{:x}.{}", program.blobs.at(blob).hash, blob);
}

Written written_sizes(const Program& program, bool weights_apart) {
  const Layout layout = lay_out(program, weights_apart);
  const Heads heads = write_heads(program, layout, weights_apart);
  return {heads.program.size() + layout.program.size, weights_apart ? heads.weights.size() + layout.weights.size : 0};
}

Written write(const Program& program, OutputFile& file, OutputFile* weights) {
  const Layout layout = lay_out(program, weights != nullptr);
  const Heads heads = write_heads(program, layout, weights != nullptr);
  const Written written{start_file(file, heads.program, layout.program),
                        weights ? start_file(*weights, heads.weights, layout.weights) : 0};
  std::vector<Destination> destinations;
  for (int blob = 0; blob < std::ssize(program.blobs); ++blob)
    if (const Placement& place = layout.blobs[blob]; place.used())
      destinations.push_back({blob, place.external ? weights : &file,
                              (place.external ? heads.weights : heads.program).size() + place.offset});
  std::map<uint32_t, const Delegate*> payloads;
  for (const auto& [delegate, segment] : layout.payload_segments) payloads[segment] = delegate;
  for (const auto& [segment, delegate] : payloads) {
    const uint64_t start = heads.program.size() + layout.program.segments[segment].offset;
    const ByteSpan payload = delegate->payload.span();
    file.write_at(start, delegate->embedded.empty() ? payload : payload.first(delegate->embedded.begin()->first));
    for (const auto& [offset, blob] : delegate->embedded) destinations.push_back({blob, &file, start + offset});
  }
  write_blobs(program, destinations);
  return written;
}

}  // namespace ptec::pte
