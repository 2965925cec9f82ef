// Products of two activations, and attention. They read their operands through permutes and slices, and write their
// result through the permute that follows.
#include <algorithm>
#include <bit>

#include "engine/view.h"
#include "ops/attention.h"
#include "ops/matmul.h"
#include "ops/shape.h"

namespace ptec {
namespace {

constexpr int64_t block_rows = 48;

// A stack of matrices.
struct Stack {
  // A matrix is read along its rows, or along its columns too if `any_way`.
  static Stack of(Value x, bool any_way, Planner& planner) {
    View view = View::behind(x);
    if (view.strides.back() != 1 && !(any_way && view.strides.end()[-2] == 1)) view = View::of(x);
    return {planner.read(view.base), view};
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
      const int64_t size = call(view.sizes.end()[-back]), full = call(whole.view.sizes.end()[-back]),
                    at = index % full / (full / size);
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
  Panels(const Call& call, const Stack& b, bool transposed)
      : call(call),
        b(b),
        transposed(transposed),
        k(transposed ? b.columns(call) : b.rows(call)),
        n(transposed ? b.rows(call) : b.columns(call)),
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
        call.kernels.pack(b.matrix(call, b, panel / panels) + column * (turned ? stride : 1), stride, turned, k,
                          std::min(width, n - column), first + panel * k * width);
      }
    });
  }
  // With the first `depth` rows and `columns` columns.
  void multiply(const float* a, int64_t a_stride, int64_t rows, const Stack& whole, int64_t index, int64_t depth,
                int64_t columns, float* c, int64_t c_stride) const {
    call.kernels.gemm({rows, columns, depth, a, a_stride, first + b.find(call, whole, index).second * each,
                       k * width * 4, c, c_stride});
  }

  const Call& call;
  const Stack& b;
  bool transposed;
  int64_t k, n, width, each, all;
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

void multiply(const Call& call, const Stack& a, const Stack& b, bool transposed, const Stack& out) {
  Panels right(call, b, transposed);
  right.pack(call.machine.shared.take(right.all));
  each_block(call, out, right.k, [&](int64_t index, int64_t first, int64_t rows, Bench&) {
    right.multiply(a.matrix(call, out, index) + first * a.stride(call), a.stride(call), rows, out, index, right.k,
                   right.n, out.matrix(call, out, index) + first * out.stride(call), out.stride(call));
  });
}

struct Attend {
  void add_mask(const Call& call, int64_t head, int64_t query, int64_t keys, float* scores) const {
    const int64_t start = query * mask->stride(call), step = mask->columns(call) == 1 ? 0 : 1;
    call.kernels.mul(scores, 1, &scale, 0, keys, scores);
    if (is_f32(mask->view.base))
      return call.kernels.add(scores, 1, mask->matrix(call, out, head) + start, step, keys, scores);
    const uint8_t* sees = mask->matrix<uint8_t>(call, out, head) + start;
    if (step == 0 && *sees == 0) std::fill_n(scores, keys, -INFINITY);
    for (int64_t key = 0; key < keys * step; ++key) scores[key] += std::bit_cast<float>(sees[key] ? 0 : 0xff800000U);
  }

  // The scores of a few queries at a time, so that the whole matrix is never written.
  void operator()(const Call& call) const {
    Panels k(call, keys, true), v(call, values, false);
    float* shared = call.machine.shared.take(k.all + v.all);
    k.pack(shared);
    v.pack(shared + k.all);
    each_block(call, out, 3 * k.n, [&](int64_t head, int64_t first, int64_t rows, Bench& bench) {
      const int64_t length = causal ? std::min(k.n, first + rows) : k.n, stride = length / 16 * 16 + 16;
      float *scores = bench.operand.take((block_rows + 18) * (k.n + 16)),
            *result = out.matrix(call, out, head) + first * out.stride(call);
      k.multiply(queries.matrix(call, out, head) + first * queries.stride(call), queries.stride(call), rows, out, head,
                 k.k, length, scores, stride);
      float shares[block_rows + 18];
      for (int64_t i = 0; i < rows; ++i) {
        float* row = scores + i * stride;
        const int64_t seen = causal ? std::min(length, first + i + 1) : length;
        if (mask) add_mask(call, head, first + i, seen, row);
        const float total = call.kernels.exponentials(row, seen, mask ? 1 : scale, row);
        std::fill(row + seen, row + length, 0.0F);
        shares[i] = total == 0 ? 0 : 1 / total;
      }
      v.multiply(scores, stride, rows, out, head, length, v.n, result, out.stride(call));
      for (int64_t i = 0; i < rows; ++i, result += out.stride(call))
        shares[i] == 0 ? static_cast<void>(std::fill_n(result, v.n, 0.0F))
                       : call.kernels.mul(result, 1, &shares[i], 0, v.n, result);
    });
  }

  Stack queries, keys, values, out;
  std::optional<Stack> mask;
  float scale;
  bool causal;
};

}  // namespace

FastStep fast_product(const Node& last, Planner& planner) {
  const auto* moved = last.as<Permute>();
  if (moved && (!has_one_use(last.input()) || moved->order.empty() || moved->order.back() != last.input().rank() - 1))
    return {};
  const Node& node = moved ? last.input().producer() : last;
  const auto* attention = node.as<Attention>();
  if (attention ? !(attention->scale > 0) || node.input(1).size(-2) != node.input(2).size(-2) : !node.as<MatMul>())
    return {};
  if (!is_f32(node.input())) return {};
  planner.main = &node;
  Stack out{last.output().id(), View::of(last.output())};
  if (moved) out.view.sizes = node.output().shape(), out.view.strides = picked(out.view.strides, inverse(moved->order));
  const Stack a = Stack::of(node.input(0), false, planner), b = Stack::of(node.input(1), true, planner);
  if (!attention)
    return
        [=, transposed = node.as<MatMul>()->transpose_b](const Call& call) { multiply(call, a, b, transposed, out); };
  return Attend{a,
                b,
                Stack::of(node.input(2), true, planner),
                out,
                node.inputs().size() == 4 ? std::optional(Stack::of(node.input(3), false, planner)) : std::nullopt,
                static_cast<float>(attention->scale),
                attention->causal};
}

}  // namespace ptec
