// The payload of an XnnpackBackend delegate as plain structs.
#pragma once

#include <array>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/dtype.h"
#include "base/numeric.h"

namespace ptec::xnn {

enum class Datatype : uint8_t {
  f32,
  f16,
  qint8,
  quint8,
  qint32,
  qcint8,
  qcint32,
  qcint4,
  qdint8,
  qbint4,
  i32 = 11,
  bf16 = 13
};

struct Data {
  std::string key;  // Of named data. With none, the data is in the payload itself.
  uint64_t size = 0;
  Bytes bytes;          // What read() finds there.
  uint64_t offset = 0;  // Where write() leaves room for it, from data_start().
};

struct Value {
  Datatype datatype = Datatype::f32;
  Ints dims;
  std::optional<Data> constant;
  float scale = 1;  // qint8, quint8 and qint32.
  int zero_point = 0;
  std::optional<Data> scales;  // The qc types, as f32, and qbint4, as bf16.
  int channel_dim = 0;         // The qc types and qbint4.
  int group_size = 0;          // qbint4.
  int nonbatch_dims = 0;       // qdint8.
};

// clang-format off
enum class Kind : uint8_t {
  add, subtract, multiply, divide, minimum, maximum, prelu,
  abs, negate, square, square_root, reciprocal_square_root, exp, log, sin, cos, tanh, sigmoid, floor, ceiling,
  hardswish, gelu, approx_gelu, clamp, copy, convert, elu, leaky_relu, softmax,
  fully_connected, batch_matmul, conv, depthwise_conv, conv_transpose,
  max_pool, avg_pool, global_avg_pool, resize_bilinear,
  reshape, slice, transpose, pad, concatenate,
};
// clang-format on

constexpr uint32_t transpose_b = 1, align_corners = 8, keep_dims = 0x40;

// Pairs are height, then width.
struct Window {
  std::array<int, 2> size{1, 1}, stride{1, 1}, dilation{1, 1}, before{}, after{}, adjustment{};
  int groups = 1, group_inputs = 0, group_outputs = 0;

  // Whether a convolution with it is a linear layer on each pixel.
  bool is_pointwise() const {
    constexpr std::array ones{1, 1}, zeros{0, 0};
    return groups == 1 && size == ones && stride == ones && before == zeros && after == zeros;
  }
};

struct Node {
  Kind kind;
  std::vector<int> inputs;  // Indices of values. A missing bias is left out. Concatenate takes 2 to 5.
  int output = 0;
  uint32_t flags = 0;
  float min = -std::numeric_limits<float>::infinity(), max = std::numeric_limits<float>::infinity();
  Window window;
  // reshape: the new shape. slice: offsets. transpose: the order. pad: before. concatenate: the axis.
  // resize_bilinear: the new height and width.
  Ints first;
  Ints second;          // slice: sizes. pad: after.
  float parameter = 0;  // elu: alpha. leaky_relu: the slope. pad: the value.
  uint32_t debug_handle = 0;
};

struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;           // In execution order.
  std::vector<int> inputs, outputs;  // Indices of values, in the order of the call's arguments. Unused ones may be -1.
};

// The room for data is left untouched, so it takes no memory.
Bytes write(const Graph& graph);
uint64_t data_start(const Bytes& payload);
// Reads a payload, whoever wrote it. Refuses a damaged payload.
Graph read(const Bytes& payload);

}  // namespace ptec::xnn
