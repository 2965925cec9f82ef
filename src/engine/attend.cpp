// Attention. Only the keys from the first to the last that a query sees are read, so the empty part of a cache is free.
#include <bit>

#include "engine/stack.h"
#include "ops/attention.h"

namespace ptec {
namespace {

// Up to this many queries do not repay the packing of keys and values.
constexpr int64_t few_queries = 4;
// For those, a task has this many keys, and at most so many queries that share them.
constexpr int64_t key_run = 256, most_sharing = 16;

// The keys from `first` to before `end`.
struct KeyRange {
  bool empty() const { return first >= end; }
  void widen(const KeyRange& other) {
    if (!other.empty()) *this = empty() ? other : KeyRange{std::min(first, other.first), std::max(end, other.end)};
  }
  int64_t first = 0, end = 0;
  bool whole = false;  // The mask changes no score inside it.
};

KeyRange window_of(const uint8_t* sees, int64_t count) {
  const auto hides_all = [&](int64_t at) {
    uint64_t words[4];
    std::memcpy(words, sees + at, sizeof words);
    return (words[0] | words[1] | words[2] | words[3]) == 0;
  };
  int64_t first = 0, end = count;
  while (end >= 32 && hides_all(end - 32)) end -= 32;
  while (end > 0 && !sees[end - 1]) --end;
  while (first + 32 <= end && hides_all(first)) first += 32;
  while (first < end && !sees[first]) ++first;
  return {first, end, first == end || !std::memchr(sees + first, 0, end - first)};
}

struct Attend {
  void operator()(const Call& call) const;

  Stack queries, keys, values, out;
  std::optional<Stack> mask;
  float scale;
  bool causal, flags;  // The second says that the mask is of bools.
  int64_t group;       // How many neighbouring heads are known to share keys and values. 0 if those are not in rows.
};

// One call of it.
class AttendCall {
 public:
  // Finds the window of each row of the mask.
  AttendCall(const Attend& op, const Call& call)
      : op_(op),
        call_(call),
        set_(call.kernels),
        queries_(op.out.rows(call)),
        keys_(op.keys.rows(call)),
        width_(op.out.columns(call)),
        mask_rows_(op.mask ? op.mask->rows(call) : 0),
        mask_stride_(op.mask ? op.mask->stride(call) : 0),
        mask_step_(op.mask && op.mask->columns(call) != 1),
        all_{0, keys_} {
    if (op.flags) {
      const int64_t count = op.mask->count(call);
      windows_ = call.machine.index.take<KeyRange>(count * mask_rows_);
      all_ = {};
      for (int64_t k = 0; k < count; ++k) {
        const uint8_t* sees = op.mask->matrix<uint8_t>(call, *op.mask, k);
        for (int64_t row = 0; row < mask_rows_; ++row, sees += mask_stride_)
          all_.widen(windows_[k * mask_rows_ + row] =
                         mask_step_ ? window_of(sees, keys_) : KeyRange{0, *sees ? keys_ : 0, true});
      }
    }
    if (op.causal) all_.end = std::min(all_.end, queries_);
    if (all_.empty()) all_ = {};
  }

  // The scores of a block of queries at a time, so that the whole matrix is never written.
  void by_panels() const {
    const int64_t count = all_.end - all_.first, out_stride = op_.out.stride(call_), stride = count / 16 * 16 + 16,
                  query_stride = op_.queries.stride(call_);
    Panels k(call_, op_.keys, true, all_.first, count), v(call_, op_.values, false, all_.first, count);
    float* shared = call_.machine.shared.take(k.all + v.all);
    k.pack(shared);
    v.pack(shared + k.all);
    each_block(call_, op_.out, 3 * count, [&](int64_t head, int64_t first, int64_t rows, Bench& bench) {
      const Place mask = mask_of(head);
      KeyRange block;
      for (int64_t i = 0; i < rows; ++i) block.widen(window(mask, first + i));
      if (block.empty()) block = {all_.first, all_.first};
      const int64_t skipped = (block.first - all_.first) / k.width * k.width;
      block.first = all_.first + skipped;
      const int64_t length = block.end - block.first;
      float *scores = bench.operand.take((block_rows + 18) * stride),
            *result = op_.out.matrix(call_, op_.out, head) + first * out_stride;
      k.multiply(op_.queries.matrix(call_, op_.out, head) + first * query_stride, query_stride, rows, op_.out, head,
                 k.k, length, scores, stride, skipped);
      float totals[block_rows + 18];
      for (int64_t i = 0; i < rows; ++i) totals[i] = weigh(mask, first + i, block, scores + i * stride, nullptr);
      v.multiply(scores, stride, rows, op_.out, head, length, v.n, result, out_stride, skipped);
      for (int64_t i = 0; i < rows; ++i) divide(result + i * out_stride, totals[i]);
    });
  }

  // Each run of a head's keys and values is read once, where it lies, for all the queries that share it. The runs'
  // results are then merged in order.
  void in_place() const {
    const int64_t rows = op_.out.count(call_) * queries_, sharing = op_.group * queries_,
                  depth = op_.keys.columns(call_), runs = blocks_of(all_.end - all_.first, key_run),
                  parts = blocks_of(sharing, most_sharing), query_stride = op_.queries.stride(call_),
                  out_stride = op_.out.stride(call_);
    // Each is [run, row, ...].
    float *sums = call_.machine.shared.take(runs * rows * (width_ + 2)), *totals = sums + runs * rows * width_,
          *tops = totals + runs * rows;
    const double cost = 8.0 * static_cast<double>(rows * (all_.end - all_.first) * (depth + width_));
    call_.machine.each(rows / sharing * parts * runs, cost, [&](int64_t task, Bench& bench) {
      const int64_t run = task % runs, done = task / runs % parts * most_sharing,
                    first = task / runs / parts * sharing + done, start = all_.first + run * key_run;
      const KeyRange block{start, std::min(all_.end, start + key_run)};
      const float* queries[most_sharing];
      kernels::Lookup l{.rows = std::min(most_sharing, sharing - done),
                        .count = block.end - start,
                        .queries = queries,
                        .scores = bench.operand.take(most_sharing * key_run),
                        .scores_stride = key_run};
      const auto look_in = [&](const Stack& entries, int64_t width) {
        l.width = width, l.stride = entries.stride(call_);
        l.entries = entries.matrix(call_, op_.out, first / queries_) + start * l.stride;
      };
      for (int64_t row = first; row < first + l.rows; ++row)
        queries[row - first] = op_.queries.matrix(call_, op_.out, row / queries_) + row % queries_ * query_stride;
      look_in(op_.keys, depth);
      set_.score(l);
      for (int64_t row = first; row < first + l.rows; ++row)
        totals[run * rows + row] = weigh(mask_of(row / queries_), row % queries_, block,
                                         l.scores + (row - first) * key_run, &(tops[run * rows + row] = -INFINITY));
      look_in(op_.values, width_);
      set_.blend(l, sums + (run * rows + first) * width_);
    });
    for (int64_t row = 0; row < rows; ++row) {
      float top = -INFINITY, total = 0,
            *y = op_.out.matrix(call_, op_.out, row / queries_) + row % queries_ * out_stride;
      for (int64_t at = row; at < runs * rows; at += rows) top = std::max(top, tops[at]);
      std::fill_n(y, width_, 0.0F);
      for (int64_t at = row; at < runs * rows; at += rows) {
        if (totals[at] == 0) continue;
        const float share = tops[at] == top ? 1 : std::exp(tops[at] - top);
        total += share * totals[at];
        for (int64_t k = 0; k < width_; ++k) y[k] += share * sums[at * width_ + k];
      }
      divide(y, total);
    }
  }

 private:
  using Place = std::pair<int64_t, int64_t>;  // As Stack::find() gives it.
  Place mask_of(int64_t head) const { return op_.mask ? op_.mask->find(call_, op_.out, head) : Place(); }

  KeyRange window(Place mask, int64_t query) const {
    KeyRange w = op_.flags ? windows_[mask.second * mask_rows_ + query % mask_rows_] : KeyRange{0, keys_, !op_.mask};
    if (op_.causal) w.end = std::min(w.end, query + 1);
    return w;
  }

  // Turns a query's scores for the keys of `block` into exponentials, and returns their sum. `top`, if there is one, is
  // raised to the exponent that they are relative to.
  float weigh(Place mask, int64_t query, const KeyRange& block, float* scores, float* top) const {
    const KeyRange w = window(mask, query);
    const int64_t first = std::clamp(w.first, block.first, block.end),
                  count = std::clamp(w.end, first, block.end) - first;
    float *seen = scores + (first - block.first), scale = op_.scale, low = 0;
    std::fill(scores, seen, 0.0F);
    std::fill(seen + count, scores + (block.end - block.first), 0.0F);
    if (count == 0) return 0;
    const int64_t at = mask.first + query * mask_stride_ + first * mask_step_;
    if (!w.whole && op_.flags) {
      const uint8_t* sees = call_.at<uint8_t>(op_.mask->slot) + at;
      for (int64_t key = 0; key < count; ++key) seen[key] += std::bit_cast<float>(sees[key] ? 0 : 0xff800000U);
    } else if (!w.whole) {
      set_.mul(seen, 1, &op_.scale, 0, count, seen);
      set_.add(seen, 1, call_.at(op_.mask->slot) + at, mask_step_, count, seen);
      scale = 1;
    }
    if (top) set_.extremes(seen, count, low, *top), *top *= scale;
    return set_.exponentials(seen, count, scale, seen);
  }

  // A query that sees no key gives zeros.
  void divide(float* y, float total) const {
    if (total == 0) return static_cast<void>(std::fill_n(y, width_, 0.0F));
    const float share = 1 / total;
    set_.mul(y, 1, &share, 0, width_, y);
  }

  const Attend& op_;
  const Call& call_;
  const kernels::Set& set_;
  int64_t queries_, keys_, width_, mask_rows_, mask_stride_, mask_step_;
  KeyRange all_;                 // It holds every query's.
  KeyRange* windows_ = nullptr;  // For each row of a mask of bools.
};

void Attend::operator()(const Call& call) const {
  const AttendCall pass(*this, call);
  group > 0 && out.rows(call) <= few_queries ? pass.in_place() : pass.by_panels();
}

int64_t group_of(const Stack& keys, const Stack& values, const Stack& out) {
  if (keys.view.strides.back() != 1 || values.view.strides.back() != 1) return 0;
  const auto heads = [](const Stack& x) { return x.view.sizes.size() < 3 ? 1 : x.view.sizes.end()[-3]; };
  const Size shared = heads(keys), all = heads(out);
  return shared == heads(values) && shared.is_static() && all.is_static() && shared != 0 ? all.value() / shared.value()
                                                                                         : 1;
}

}  // namespace

FastStep attend(const Node& node, const Stack& out, Planner& planner) {
  const Attention& op = *node.as<Attention>();
  const bool masked = node.inputs().size() == 4;
  const Stack keys = Stack::of(node.input(1), true, planner), values = Stack::of(node.input(2), true, planner);
  return Attend{Stack::of(node.input(0), false, planner),
                keys,
                values,
                out,
                masked ? std::optional(Stack::of(node.input(3), false, planner)) : std::nullopt,
                static_cast<float>(op.scale),
                op.causal,
                masked && !is_f32(node.input(3)),
                group_of(keys, values, out)};
}

}  // namespace ptec
