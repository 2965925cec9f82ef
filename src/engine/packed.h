// A layer's weights, laid out for the kernels. They are worked out once, a few rows at a time, and never change.
#pragma once

#include "engine/step.h"

namespace ptec {

struct Packed {
  enum Form : uint8_t {
    floats,    // For gemm(). They stay f16, bf16, i8 or i4 if they were, and are expanded a panel at a time.
    pairs,     // For integer_gemm().
    fours,     // For byte_gemm().
    winograd,  // 36 matrices of f32.
  };
  // `weight` has a row for each output. The outputs fall into `groups` matrices.
  static std::shared_ptr<const Packed> of(Value weight, Form form, int64_t groups, Planner& planner);

  const std::byte* panel(int64_t matrix, int64_t column) const {
    return memory.get() + (matrix * panels + column / width) * panel_bytes;
  }
  // Winograd's matrices are interleaved, a band of columns at a time, so that they are read in order.
  static constexpr int64_t band = 64;
  const std::byte* winograd_panel(int64_t matrix, int64_t column) const {
    const int64_t first = column / band * band / width, count = std::min(band / width, panels - first);
    return memory.get() + (36 * first + matrix * count + column / width - first) * panel_bytes;
  }
  // c = a by the columns from `column` on of one matrix. `a` has elements of operand_bytes().
  void multiply(const kernels::Set& set, kernels::Gemm product, int64_t matrix, int64_t column, Scratch& scratch) const;
  int64_t operand_bytes() const { return form == pairs ? 2 : form == fours ? 1 : 4; }

  Form form;
  kernels::Format format = kernels::Format::f32;
  int64_t k, width, panels, panel_bytes;  // Of a matrix. A row of k operands is made whole words of four bytes.
  int64_t run = 0;                        // How many rows of a panel share their scales.
  std::vector<float> scales;              // For i8 and i4: [panel, k / run, width].
  std::shared_ptr<std::byte> memory;
  size_t bytes = 0;
};

// The integers behind a weight, if they are i8 with no zero points, and have scales for whole rows or runs of them.
const Constant* symmetric_source(const Constant& weight);
// The scale of each row, if the weight is symmetric i8 with nothing finer than that.
std::optional<std::vector<float>> row_scales(const Constant& weight);

}  // namespace ptec
