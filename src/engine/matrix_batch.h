// What products of two activations and attention have in common.
#pragma once

#include <algorithm>

#include "engine/view.h"
#include "ops/elementwise.h"

namespace ptec::inline engine {

// A batch of matrices, as a strided view.
struct MatrixBatch {
  // A matrix is read along its rows, or along its columns too if `allow_transposed`.
  static MatrixBatch of(Value x, bool allow_transposed, Planner& planner) {
    View view = View::behind(x);
    if (view.strides.back() != 1 && !(allow_transposed && view.strides.end()[-2] == 1)) view = View::of(x);
    return {planner.read(view.base), view.shared(planner)};
  }
  // The right side of a product. One that is widened from f16, as a KV cache may be, is read as it is stored.
  static MatrixBatch right_side(Value x, Planner& planner) {
    if (!x.from<Cast>() || x.producer().input().dtype() != DType::f16) return of(x, true, planner);
    MatrixBatch batch = of(x.producer().input(), false, planner);
    batch.halves = true;
    return batch;
  }
  int64_t rows(const Call& call) const { return call(view.sizes.end()[-2]); }
  int64_t columns(const Call& call) const { return call(view.sizes.back()); }
  int64_t stride(const Call& call) const { return rows(call) == 1 ? 0 : call(view.strides.end()[-2]); }
  int64_t count(const Call& call) const {
    int64_t total = 1;
    for (size_t axis = 0; axis + 2 < view.sizes.size(); ++axis) total *= call(view.sizes[axis]);
    return total;
  }
  // The place, and the number, of the matrix that goes with matrix `index` of `whole`. An axis that is shorter than
  // that one's repeats each entry, which covers both broadcasting and grouped heads.
  std::pair<int64_t, int64_t> find(const Call& call, const MatrixBatch& whole, int64_t index) const {
    int64_t offset = call(view.offset), number = 0, span = 1;
    for (size_t back = 3; back <= view.sizes.size(); ++back) {
      const int64_t full = call(whole.view.sizes.end()[-back]);
      if (full == 1) continue;
      const int64_t size = call(view.sizes.end()[-back]), at = index % full / (full / size);
      offset += at * call(view.strides.end()[-back]);
      number += at * span;
      span *= size;
      index /= full;
    }
    return {offset, number};
  }
  template <class T = float>
  T* matrix(const Call& call, const MatrixBatch& whole, int64_t index) const {
    return call.at<T>(slot) + find(call, whole, index).first;
  }

  int slot;
  View view;
  bool halves = false;
};

// The right side of a product, packed for the kernels.
struct PackedBatch {
  PackedBatch(const Call& call, const MatrixBatch& b, bool transposed)
      : PackedBatch(call, b, transposed, 0, b.rows(call)) {}
  // Of `rows` rows of each matrix, from `skipped` on.
  PackedBatch(const Call& call, const MatrixBatch& b, bool transposed, int64_t skipped, int64_t rows)
      : call(call),
        b(b),
        transposed(transposed),
        start(skipped * b.stride(call)),
        k(transposed ? b.columns(call) : rows),
        n(transposed ? rows : b.columns(call)),
        matrix_size(call.kernels.packed_size(k, n)),
        total_size(matrix_size * b.count(call)) {}
  void pack(float* memory) {
    first = memory;
    const bool by_rows = b.view.strides.back() == 1, by_columns = transposed == by_rows;
    const int64_t width = call.kernels.panel_width, panel_size = call.kernels.packed_size(k, width);
    const int64_t stride = call(b.view.strides.end()[by_rows ? -2 : -1]), panels = divide_round_up(n, width);
    call.workers.parallel_ranges(
        b.count(call) * panels, panel_size, [&](int64_t panel, int64_t end, Workspace& workspace) {
          for (; panel < end; ++panel) {
            const int64_t column = panel % panels * width, columns = std::min(width, n - column),
                          at = start + column * (by_columns ? stride : 1);
            float* packed = first + panel * panel_size;
            if (b.halves)
              pack_halves(b.matrix<uint16_t>(call, b, panel / panels) + at, stride, columns, packed, workspace);
            else
              call.kernels.pack(b.matrix(call, b, panel / panels) + at, stride, by_columns, k, columns, packed);
          }
        });
  }
  // One panel, from rows of f16.
  void pack_halves(const uint16_t* halves, int64_t stride, int64_t columns, float* panel, Workspace& workspace) const {
    const int64_t rows = transposed ? columns : k, length = transposed ? k : columns;
    float* widened = workspace.operand.take(rows * length);
    call.kernels.from_halves(halves, stride, rows, length, widened, length);
    call.kernels.pack(widened, length, transposed, k, columns, panel);
  }
  // With `depth` rows and `columns` columns, after `skipped` of the batch's rows: whole panels, if it is transposed.
  void multiply(const float* a, int64_t a_stride, int64_t rows, const MatrixBatch& whole, int64_t index, int64_t depth,
                int64_t columns, float* c, int64_t c_stride, int64_t skipped = 0) const {
    call.kernels.multiply_packed(
        {.m = rows, .n = columns, .k = depth, .a = a, .a_stride = a_stride, .c = c, .c_stride = c_stride},
        first + b.find(call, whole, index).second * matrix_size, k, transposed ? 0 : skipped, transposed ? skipped : 0);
  }

  const Call& call;
  const MatrixBatch& b;
  bool transposed;
  int64_t start, k, n;
  int64_t matrix_size, total_size;  // In floats, when packed.
  float* first = nullptr;
};

// Calls task(matrix, first row, rows, workspace) for blocks of the result's rows, each of which costs `depth` for an
// element.
template <class Task>
void each_block(const Call& call, const MatrixBatch& out, int64_t depth, const Task& task) {
  const int64_t m = out.rows(call), height = call.kernels.matmul_rows(m), row_blocks = divide_round_up(m, height),
                count = out.count(call);
  call.workers.parallel_for(
      count * row_blocks, static_cast<double>(count * m * out.columns(call)) * static_cast<double>(depth),
      [&](int64_t k, Workspace& workspace) {
        task(k / row_blocks, k % row_blocks * height, std::min(height, m - k % row_blocks * height), workspace);
      });
}

// The step of an Attention node, which writes to `out`.
FastStep attention_step(const Node& node, const MatrixBatch& out, Planner& planner);

}  // namespace ptec::inline engine
