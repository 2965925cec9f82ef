#include <algorithm>
#include <cmath>

#include "engine/fast_path.h"
#include "ops/attention.h"
#include "ops/matmul.h"

namespace ptec {
namespace {

// The matrix of `x`, whose last `inner` axes make up one, that goes with matrix `index` of `out`.
// An axis that is shorter than the result's repeats each entry, which covers both broadcasting and grouped heads.
template <class T = float>
const T* matrix_for(const Tensor& x, int64_t inner, const Tensor& out, int64_t index) {
  int64_t offset = 0, stride = product(std::span(x.sizes()).last(inner));
  for (int64_t back = 1; back <= x.rank() - inner; ++back) {
    const int64_t size = x.size(-inner - back), full = out.size(-2 - back);
    offset += index % full / (full / size) * stride;
    index /= full;
    stride *= size;
  }
  return x.data<T>() + offset;
}

Tensor multiply(const Machine& machine, const Frame& f) {
  Tensor result = f.allocate(), a = f.in[0], out = result;
  const Tensor& b = f.in[1];
  const int64_t k = a.size(-1), n = out.size(-1);
  // With one right-hand matrix, all the rows make one product.
  if (b.rank() == 3) {
    a = a.reshaped({a.count() / k, k});
    out = out.reshaped({out.count() / n, n});
  }
  const int64_t m = out.size(-2), down = blocks_of(m, block_rows), across = blocks_of(n, block_columns);
  const int64_t cost = std::min(m, block_rows) * std::min(n, block_columns) * k;
  machine.runs(out.count() / (m * n) * down * across, cost, [&](int64_t first, int64_t end) {
    for (int64_t task = first; task < end; ++task) {
      const int64_t index = task / (down * across), i = task % down * block_rows,
                    j = task / down % across * block_columns;
      machine.kernels.gemm({std::min(block_rows, m - i), std::min(block_columns, n - j), k,
                            matrix_for(a, 2, out, index) + i * k, k, matrix_for(b, 3, out, index) + j * k,
                            optional_input(f, 2, j), out.data<float>() + (index * m + i) * n + j, n});
    }
  });
  return result;
}

// Adds the mask's row for one query to its scores.
void add_mask(const Machine& machine, const Tensor& mask, const Tensor& out, int64_t head, int64_t query, int64_t keys,
              float* scores) {
  const int64_t start = mask.size(-2) == 1 ? 0 : query * mask.size(-1), step = mask.size(-1) == 1 ? 0 : 1;
  if (mask.dtype() == DType::f32) {
    machine.kernels.add(scores, 1, matrix_for(mask, 2, out, head) + start, step, keys, scores);
    return;
  }
  const uint8_t* sees = matrix_for<uint8_t>(mask, 2, out, head) + start;
  for (int64_t key = 0; key < keys; ++key) scores[key] += sees[key * step] ? 0 : -INFINITY;
}

Tensor attend(const Machine& machine, const Attention& op, const Frame& f) {
  Tensor out = f.allocate();
  const Tensor &queries = f.in[0], keys = machine.packed(f.in[1], true), values = machine.packed(f.in[2], false);
  const int64_t n = out.size(-2), width = out.size(-1), depth = queries.size(-1), length = f.in[1].size(-2);
  const int64_t tiles = blocks_of(n, block_rows), query_stride = queries.size(-2) == 1 ? 0 : depth;
  const auto scale = static_cast<float>(op.scale);
  machine.each(out.count() / (n * width) * tiles, [&](int64_t task) {
    const int64_t head = task / tiles, first = task % tiles * block_rows, rows = std::min(block_rows, n - first);
    const Tensor scores(DType::f32, {rows, length});
    machine.kernels.gemm({rows, length, depth, matrix_for(queries, 2, out, head) + first * query_stride, query_stride,
                          matrix_for(keys, 3, out, head), nullptr, scores.data<float>(), length});
    bool sees_any[block_rows];
    for (int64_t i = 0; i < rows; ++i) {
      float* row = scores.data<float>() + i * length;
      const int64_t seen = op.causal ? std::min(length, first + i + 1) : length;
      machine.kernels.mul(row, 1, &scale, 0, seen, row);
      if (f.in.size() == 4) add_mask(machine, f.in[3], out, head, first + i, seen, row);
      sees_any[i] = machine.kernels.softmax(row, seen, false, row);
      std::fill(row + seen, row + length, 0.0F);
    }
    float* results = out.data<float>() + (head * n + first) * width;
    machine.kernels.gemm(
        {rows, width, length, scores.data<float>(), length, matrix_for(values, 3, out, head), nullptr, results, width});
    for (int64_t i = 0; i < rows; ++i)
      if (!sees_any[i]) std::fill_n(results + i * width, width, 0.0F);
  });
  return out;
}

}  // namespace

FastPath fast_product(const Node& node, const Machine& machine) {
  if (const auto* op = node.as<Attention>()) {
    if (node.input(1).size(-2) != node.input(2).size(-2)) return {};
    return {[&machine, op](const Frame& f) { return attend(machine, *op, f); }};
  }
  if (!node.as<Linear>() && !node.as<MatMul>()) return {};
  const bool transposed = node.as<Linear>() || node.as<MatMul>()->transpose_b;
  return {[&machine](const Frame& f) { return multiply(machine, f); },
          [&machine, transposed](const Tensor& b) { return machine.packed(b, transposed); },
          transposed ? "rows" : "columns"};
}

}  // namespace ptec
