// What products of two activations and attention have in common.
#pragma once

#include <algorithm>

#include "engine/view.h"

namespace ptec {

constexpr int64_t block_rows = 48;

// A stack of matrices.
struct Stack {
  // A matrix is read along its rows, or along its columns too if `any_way`.
  static Stack of(Value x, bool any_way, Planner& planner) {
    View view = View::behind(x);
    if (view.strides.back() != 1 && !(any_way && view.strides.end()[-2] == 1)) view = View::of(x);
    return {planner.read(view.base), view.shared(planner)};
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
  std::pair<int64_t, int64_t> find(const Call& call, const Stack& whole, int64_t index) const {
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
  T* matrix(const Call& call, const Stack& whole, int64_t index) const {
    return call.at<T>(slot) + find(call, whole, index).first;
  }

  int slot;
  View view;
};

// The right side of a product, in panels.
struct Panels {
  Panels(const Call& call, const Stack& b, bool transposed) : Panels(call, b, transposed, 0, b.rows(call)) {}
  // Of `rows` rows of each matrix, from `skipped` on.
  Panels(const Call& call, const Stack& b, bool transposed, int64_t skipped, int64_t rows)
      : call(call),
        b(b),
        transposed(transposed),
        start(skipped * b.stride(call)),
        k(transposed ? b.columns(call) : rows),
        n(transposed ? rows : b.columns(call)),
        width(call.kernels.panel_width),
        each(blocks_of(n, width) * width * k),
        all(each * b.count(call)) {}
  void pack(float* memory) {
    first = memory;
    const bool by_rows = b.view.strides.back() == 1, turned = transposed == by_rows;
    const int64_t stride = call(b.view.strides.end()[by_rows ? -2 : -1]), panels = blocks_of(n, width);
    call.machine.runs(b.count(call) * panels, k * width, [&](int64_t panel, int64_t end, Bench&) {
      for (; panel < end; ++panel) {
        const int64_t column = panel % panels * width;
        call.kernels.pack(b.matrix(call, b, panel / panels) + start + column * (turned ? stride : 1), stride, turned, k,
                          std::min(width, n - column), first + panel * k * width);
      }
    });
  }
  // With `depth` rows and `columns` columns, after `skipped` of the stack's rows: whole panels, if it is transposed.
  void multiply(const float* a, int64_t a_stride, int64_t rows, const Stack& whole, int64_t index, int64_t depth,
                int64_t columns, float* c, int64_t c_stride, int64_t skipped = 0) const {
    call.kernels.gemm({rows, columns, depth, a, a_stride,
                       first + b.find(call, whole, index).second * each + skipped * (transposed ? k : width),
                       k * width * 4, c, c_stride});
  }

  const Call& call;
  const Stack& b;
  bool transposed;
  int64_t start, k, n, width, each, all;
  float* first = nullptr;
};

// Calls task(matrix, first row, rows, bench) for blocks of the result's rows, each of which costs `depth` for an
// element.
template <class Task>
void each_block(const Call& call, const Stack& out, int64_t depth, const Task& task) {
  const int64_t m = out.rows(call), height = blocks_of(blocks_of(m, blocks_of(m, block_rows + 12)), 6) * 6,
                down = blocks_of(m, height), count = out.count(call);
  call.machine.each(count * down, static_cast<double>(count * m * out.columns(call)) * static_cast<double>(depth),
                    [&](int64_t k, Bench& bench) {
                      task(k / down, k % down * height, std::min(height, m - k % down * height), bench);
                    });
}

// The step of an Attention node, which writes to `out`.
FastStep attend(const Node& node, const Stack& out, Planner& planner);

}  // namespace ptec
