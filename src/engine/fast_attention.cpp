// Attention. Only the keys from the first to the last that a query sees are read, so the empty part of a KV cache is
// free.
#include <bit>

#include "engine/matrix_batch.h"
#include "ops/attention.h"

namespace ptec::inline engine {
namespace {

// The keys from `first` to before `end`.
struct KeyRange {
  bool empty() const { return first >= end; }
  void widen(const KeyRange& other) {
    if (!other.empty()) *this = empty() ? other : KeyRange{std::min(first, other.first), std::max(end, other.end)};
  }
  int64_t first = 0, end = 0;
  bool unmasked = false;  // The mask changes no score inside it.
};

KeyRange window_of(const uint8_t* visible, int64_t count) {
  const auto hides_all = [&](int64_t at) {
    uint64_t words[4];
    std::memcpy(words, visible + at, sizeof words);
    return (words[0] | words[1] | words[2] | words[3]) == 0;
  };
  int64_t first = 0, end = count;
  while (end >= 32 && hides_all(end - 32)) end -= 32;
  while (end > 0 && !visible[end - 1]) --end;
  while (first + 32 <= end && hides_all(first)) first += 32;
  while (first < end && !visible[first]) ++first;
  return {.first = first, .end = end, .unmasked = first == end || !std::memchr(visible + first, 0, end - first)};
}

struct AttentionStep {
  void operator()(const Call& call) const;

  MatrixBatch queries, keys, values, out;
  std::optional<MatrixBatch> mask;
  float scale;
  bool causal, bool_mask;
  int64_t group;  // GQA: how many neighbouring heads share keys and values. 0 if those are not in rows.
};

// One call of it.
class AttentionCall {
 public:
  // Finds the window of each row of the mask.
  AttentionCall(const AttentionStep& op, const Call& call)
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
    if (op.bool_mask) {
      const int64_t count = op.mask->count(call);
      windows_ = call.workers.index.take<KeyRange>(count * mask_rows_);
      all_ = {};
      for (int64_t k = 0; k < count; ++k) {
        const uint8_t* visible = op.mask->matrix<uint8_t>(call, *op.mask, k);
        for (int64_t row = 0; row < mask_rows_; ++row, visible += mask_stride_) {
          KeyRange& range = windows_[k * mask_rows_ + row];
          range = mask_step_ ? window_of(visible, keys_) : KeyRange{.end = *visible ? keys_ : 0, .unmasked = true};
          all_.widen(range);
        }
      }
    }
    if (op.causal) all_.end = std::min(all_.end, queries_);
    if (all_.empty()) all_ = {};
  }

  // The scores of a block of queries at a time, so that the whole matrix is never written.
  void prefill() const {
    const int64_t count = all_.end - all_.first, out_stride = op_.out.stride(call_), stride = set_.padded_stride(count),
                  query_stride = op_.queries.stride(call_);
    PackedBatch k(call_, op_.keys, true, all_.first, count), v(call_, op_.values, false, all_.first, count);
    const int64_t most =
        PackedBatch(call_, op_.keys, true).total_size + PackedBatch(call_, op_.values, false).total_size;
    float* shared = call_.workers.shared.take(k.total_size + v.total_size, most);
    k.pack(shared);
    v.pack(shared + k.total_size);
    each_block(call_, op_.out, 3 * count, [&](int64_t head, int64_t first, int64_t rows, Workspace& workspace) {
      const Place mask = mask_of(head);
      KeyRange block;
      for (int64_t i = 0; i < rows; ++i) block.widen(window(mask, first + i));
      if (block.empty()) block = {all_.first, all_.first};
      const int64_t skipped = (block.first - all_.first) / set_.panel_width * set_.panel_width;
      block.first = all_.first + skipped;
      const int64_t length = block.end - block.first;
      float *scores = workspace.operand.take(kernels::max_matmul_rows * stride,
                                             kernels::max_matmul_rows * set_.padded_stride(keys_)),
            *result = op_.out.matrix(call_, op_.out, head) + first * out_stride;
      k.multiply(op_.queries.matrix(call_, op_.out, head) + first * query_stride, query_stride, rows, op_.out, head,
                 k.k, length, scores, stride, skipped);
      float totals[kernels::max_matmul_rows];
      for (int64_t i = 0; i < rows; ++i)
        totals[i] = softmax_numerators(mask, first + i, block, scores + i * stride, nullptr);
      v.multiply(scores, stride, rows, op_.out, head, length, v.n, result, out_stride, skipped);
      for (int64_t i = 0; i < rows; ++i) normalize(result + i * out_stride, totals[i]);
    });
  }

  // Split-KV decoding. Each block of a head's keys and values is read once, in place, for all the queries that share
  // it. The blocks' results are then merged in order.
  void decode() const {
    const int64_t split_keys = set_.tile_sizes.decode_keys;
    const int64_t rows = op_.out.count(call_) * queries_, sharing = op_.group * queries_,
                  depth = op_.keys.columns(call_), splits = divide_round_up(all_.end - all_.first, split_keys),
                  parts = divide_round_up(sharing, kernels::max_kv_block_rows),
                  query_stride = op_.queries.stride(call_), out_stride = op_.out.stride(call_);
    // Each is [split, row, ...].
    const int64_t per_split = rows * (width_ + 2), visible = all_.end - all_.first;
    float *sums = call_.workers.shared.take(checked_mul(splits, per_split),
                                            checked_mul(divide_round_up(keys_, split_keys), per_split)),
          *totals = sums + splits * rows * width_, *maxima = totals + splits * rows;
    const double cost = 8.0 * static_cast<double>(rows * visible) * static_cast<double>(depth + width_);
    call_.workers.parallel_for(rows / sharing * parts * splits, cost, [&](int64_t task, Workspace& workspace) {
      const int64_t split = task % splits, done = task / splits % parts * kernels::max_kv_block_rows,
                    first = task / splits / parts * sharing + done, start = all_.first + split * split_keys;
      const KeyRange block{start, std::min(all_.end, start + split_keys)};
      const float* queries[kernels::max_kv_block_rows];
      kernels::KvBlock kv{.rows = std::min(kernels::max_kv_block_rows, sharing - done),
                          .count = block.end - start,
                          .queries = queries,
                          .scores = workspace.operand.take(kernels::max_kv_block_rows * split_keys),
                          .scores_stride = split_keys};
      const auto point_at = [&](const MatrixBatch& entries, int64_t width) {
        kv.width = width;
        kv.stride = entries.stride(call_);
        const int64_t head = first / queries_, skipped = start * kv.stride;
        kv.entries = entries.halves ? nullptr : entries.matrix(call_, op_.out, head) + skipped;
        kv.halves = entries.halves ? entries.matrix<uint16_t>(call_, op_.out, head) + skipped : nullptr;
      };
      for (int64_t row = first; row < first + kv.rows; ++row)
        queries[row - first] = op_.queries.matrix(call_, op_.out, row / queries_) + row % queries_ * query_stride;
      point_at(op_.keys, depth);
      set_.attention_scores(kv);
      for (int64_t row = first; row < first + kv.rows; ++row) {
        const int64_t at = split * rows + row;
        maxima[at] = -INFINITY;
        totals[at] = softmax_numerators(mask_of(row / queries_), row % queries_, block,
                                        kv.scores + (row - first) * split_keys, &maxima[at]);
      }
      point_at(op_.values, width_);
      set_.attention_values(kv, sums + (split * rows + first) * width_);
    });
    for (int64_t row = 0; row < rows; ++row) {
      float row_max = -INFINITY, total = 0,
            *y = op_.out.matrix(call_, op_.out, row / queries_) + row % queries_ * out_stride;
      for (int64_t at = row; at < splits * rows; at += rows) row_max = std::max(row_max, maxima[at]);
      std::fill_n(y, width_, 0.0F);
      for (int64_t at = row; at < splits * rows; at += rows) {
        if (totals[at] == 0) continue;
        const float factor = maxima[at] == row_max ? 1 : std::exp(maxima[at] - row_max);
        total += factor * totals[at];
        for (int64_t k = 0; k < width_; ++k) y[k] += factor * sums[at * width_ + k];
      }
      normalize(y, total);
    }
  }

 private:
  using Place = std::pair<int64_t, int64_t>;  // As MatrixBatch::find() gives it.
  Place mask_of(int64_t head) const { return op_.mask ? op_.mask->find(call_, op_.out, head) : Place(); }

  KeyRange window(Place mask, int64_t query) const {
    KeyRange w = op_.bool_mask ? windows_[mask.second * mask_rows_ + query % mask_rows_]
                               : KeyRange{.end = keys_, .unmasked = !op_.mask};
    if (op_.causal) w.end = std::min(w.end, query + 1);
    return w;
  }

  // Turns a query's scores for the keys of `block` into exponentials, and returns their sum. `row_max`, if there is
  // one, is raised to the exponent that they are relative to.
  float softmax_numerators(Place mask, int64_t query, const KeyRange& block, float* scores, float* row_max) const {
    const KeyRange w = window(mask, query);
    const int64_t first = std::clamp(w.first, block.first, block.end),
                  count = std::clamp(w.end, first, block.end) - first;
    float *seen = scores + (first - block.first), scale = op_.scale, low = 0;
    std::fill(scores, seen, 0.0F);
    std::fill(seen + count, scores + (block.end - block.first), 0.0F);
    if (count == 0) return 0;
    const int64_t at = mask.first + query * mask_stride_ + first * mask_step_;
    if (!w.unmasked && op_.bool_mask) {
      const uint8_t* visible = call_.at<uint8_t>(op_.mask->slot) + at;
      for (int64_t key = 0; key < count; ++key) seen[key] += std::bit_cast<float>(visible[key] ? 0 : 0xff800000U);
    } else if (!w.unmasked) {
      set_.mul(seen, 1, &op_.scale, 0, count, seen);
      set_.add(seen, 1, call_.at(op_.mask->slot) + at, mask_step_, count, seen);
      scale = 1;
    }
    if (row_max) {
      set_.extremes(seen, count, low, *row_max);
      *row_max *= scale;
    }
    return set_.exponentials(seen, count, scale, seen);
  }

  // A query that sees no key gives zeros.
  void normalize(float* y, float total) const {
    if (total == 0) return static_cast<void>(std::fill_n(y, width_, 0.0F));
    const float factor = 1 / total;
    set_.mul(y, 1, &factor, 0, width_, y);
  }

  const AttentionStep& op_;
  const Call& call_;
  const kernels::Set& set_;
  int64_t queries_, keys_, width_, mask_rows_, mask_stride_, mask_step_;
  KeyRange all_;                 // It holds every query's.
  KeyRange* windows_ = nullptr;  // For each row of a mask of bools.
};

void AttentionStep::operator()(const Call& call) const {
  const AttentionCall pass(*this, call);
  if (group > 0 && out.rows(call) <= call.kernels.tile_sizes.decode_queries)
    pass.decode();
  else
    pass.prefill();
}

int64_t group_of(const MatrixBatch& keys, const MatrixBatch& values, const MatrixBatch& out) {
  if (keys.view.strides.back() != 1 || values.view.strides.back() != 1) return 0;
  const auto heads = [](const MatrixBatch& x) { return x.view.sizes.size() < 3 ? 1 : x.view.sizes.end()[-3]; };
  const Size shared = heads(keys), all = heads(out);
  return shared == heads(values) && shared.is_static() && all.is_static() && shared != 0 ? all.value() / shared.value()
                                                                                         : 1;
}

}  // namespace

FastStep attention_step(const Node& node, const MatrixBatch& out, Planner& planner) {
  const Attention& op = *node.as<Attention>();
  const bool masked = node.inputs().size() == 4;
  const MatrixBatch keys = MatrixBatch::right_side(node.input(1), planner),
                    values = MatrixBatch::right_side(node.input(2), planner);
  return AttentionStep{.queries = MatrixBatch::of(node.input(0), false, planner),
                       .keys = keys,
                       .values = values,
                       .out = out,
                       .mask = masked ? std::optional(MatrixBatch::of(node.input(3), false, planner)) : std::nullopt,
                       .scale = static_cast<float>(op.scale),
                       .causal = op.causal,
                       .bool_mask = masked && !is_f32(node.input(3)),
                       .group = group_of(keys, values, out)};
}

}  // namespace ptec::inline engine
