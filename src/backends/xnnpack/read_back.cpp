// An XNNPACK payload as ops. A quantized node is its float op between a dequantize and a quantize.
#include "backends/xnnpack/read_back.h"

#include <algorithm>

#include "formats/pte/xnn.h"
#include "ops/conv.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/shape.h"

namespace ptec::xnnpack {
namespace {

Constant blob_constant(const pte::Blob& blob, const Type& type) {
  return Constant::stored(type, blob.hash, blob.load());
}

using xnn::Datatype, xnn::Kind;

DType stored_dtype(Datatype type) {
  using enum Datatype;
  if (type == f16 || type == bf16) return type == f16 ? DType::f16 : DType::bf16;
  if (type == qint32 || type == qcint32 || type == i32) return DType::i32;
  if (type == f32 || type == qdint8) return DType::f32;
  return type == quint8 ? DType::u8 : DType::i8;
}

// A rank-0 type, with an encoding if it has one scale.
Type element_type(const xnn::Value& value) {
  const DType dtype = stored_dtype(value.datatype);
  if (value.datatype != Datatype::qint8 && value.datatype != Datatype::quint8) return {dtype};
  require(std::isnormal(value.scale) && value.scale > 0 && value.zero_point >= lowest(dtype) &&
              value.zero_point <= highest(dtype),
          "a value has the scale {} and the zero point {}", value.scale, value.zero_point);
  return encoded(dtype, {static_cast<int64_t>(lowest(dtype)),
                         static_cast<int64_t>(highest(dtype)),
                         {},
                         {value.scale},
                         {value.zero_point}});
}

// Each is its value plus 8, and an even column is in the low half of its byte.
Constant unpacked_nibbles(const pte::Blob& blob, const Ints& sizes) {
  require(sizes.size() == 2, "a 4-bit weight is not a matrix");
  const int64_t columns = sizes[1], row_bytes = ceil_div(columns, 2);
  const Bytes packed = blob.load().slice(0, checked_mul(sizes[0], row_bytes));
  return {{DType::i8, shape_of(sizes)}, blob.hash, [=] {
            const Tensor levels(DType::i8, sizes);
            for (int64_t row = 0; row < sizes[0]; ++row) {
              const auto* from = reinterpret_cast<const uint8_t*>(packed.data()) + row * row_bytes;
              int8_t* to = levels.data<int8_t>() + row * columns;
              for (int64_t k = 0; k < columns; ++k) to[k] = static_cast<int8_t>((from[k / 2] >> k % 2 * 4 & 15) - 8);
            }
            packed.release();
            return levels;
          }};
}

Window window_of(const xnn::Window& w) {
  const auto list = [](const std::array<int, 2>& pair) { return Ints{pair[0], pair[1]}; };
  // Writers leave the dilation of an average pool at 0.
  return {
      list(w.stride), {std::max(w.dilation[0], 1), std::max(w.dilation[1], 1)}, list(w.before), list(w.after), true};
}

class PayloadImporter {
 public:
  PayloadImporter(const pte::Program& program, const Bytes& payload, Graph& graph)
      : program_(program), source_(xnn::read(payload)), graph_(graph), values_(source_.values.size()) {}

  Values run(const DelegateArguments& arguments, const std::function<Origin(uint32_t)>& layer) {
    require(source_.inputs.size() + source_.outputs.size() == arguments.count,
            "its payload has other arguments than its call");
    for (size_t k = 0; k < source_.inputs.size(); ++k)
      if (const int id = source_.inputs[k]; id >= 0) values_[id] = input(source_.values[id], arguments.read(k));
    for (const xnn::Node& node : source_.nodes) {
      graph_.set_origin(layer(node.debug_handle));
      values_[node.output] = finished(node, compute(node));
    }
    Values outputs;
    for (const int id : source_.outputs) {
      Value y = value(id);
      if (y.type().encoding) y = add_op(Encode{{y.dtype()}}, {y});
      const bool widens =
          y.dtype() == DType::i32 && arguments.declared(source_.inputs.size() + outputs.size()).dtype == DType::i64;
      outputs.push_back(widens ? cast(y, DType::i64) : y);
    }
    return outputs;
  }

 private:
  static Value input(const xnn::Value& declared, Value x) {
    const Type type = element_type(declared);
    if (x.dtype() == DType::boolean && type.dtype == DType::u8) x = cast(x, DType::u8);
    require(x.dtype() == type.dtype, "its payload takes {}, and is given {}", type.dtype, x.type());
    if (declared.datatype == Datatype::qdint8) return add_op(RoundDynamic{declared.nonbatch_dims}, {x});
    return type.encoding ? add_op(Encode{type}, {x}) : x;
  }

  pte::Blob blob(const xnn::Data& data) const {
    if (data.key.empty()) return {data.size, [bytes = data.bytes] { return bytes; }, hash_bytes(data.bytes.span())};
    const auto found = program_.named.find(data.key);
    if (found == program_.named.end()) throw pte::missing_key(data.key);
    return program_.blobs[found->second];
  }

  Constant stored(const xnn::Value& value) const {
    if (value.datatype == Datatype::qcint4 || value.datatype == Datatype::qbint4)
      return unpacked_nibbles(blob(*value.constant), value.dims);
    return blob_constant(blob(*value.constant), {stored_dtype(value.datatype), shape_of(value.dims)});
  }

  Constant weight(const xnn::Value& value) const {
    const Constant data = stored(value);
    if (const Type type = element_type(value); type.encoding) return dequantized(data, *type.encoding);
    if (!value.scales)
      return value.datatype == Datatype::qint32 ? dequantized(data, {INT32_MIN, INT32_MAX, {}, {value.scale}, {0}})
                                                : data;
    const bool grouped = value.datatype == Datatype::qbint4, nibbles = grouped || value.datatype == Datatype::qcint4;
    Encoding e{nibbles ? -8 : -128, nibbles ? 7 : 127, value.dims};
    require(product(value.dims) > 0 &&
                (!grouped || (value.channel_dim == 0 && value.group_size > 0 && value.dims[1] % value.group_size == 0)),
            "a weight's scales do not fit its sizes");
    e.block[normalize_axis(value.channel_dim, std::ssize(value.dims))] = 1;
    if (grouped) e.block[1] = value.group_size;
    const int64_t count = product(value.dims) / product(e.block);
    const bool narrow = grouped && value.scales->size < 4 * count;
    e.scales = blob_constant(blob(*value.scales), {narrow ? DType::bf16 : DType::f32, {count}}).load().values<float>();
    e.zero_points.resize(count);
    return dequantized(data, e);
  }

  Value value(int id) {
    if (!values_[id] && source_.values[id].constant) values_[id] = graph_.add(weight(source_.values[id]));
    require(static_cast<bool>(values_[id]), "its value {} is read before it is written", id);
    return values_[id];
  }
  Value real(int id) { return value(id).type().encoding ? add_op(Dequantize{}, {value(id)}) : value(id); }

  // XNNPACK ignores the scales that an integer bias declares. With float inputs and integer weights, it scales a float
  // one too.
  Value bias(const xnn::Node& node) {
    const xnn::Value &x = source_.values[node.inputs[0]], &declared = source_.values[node.inputs[2]];
    const Constant* filter = quantized_source(value(node.inputs[1]));
    if (!filter || x.datatype == Datatype::qdint8 || !declared.constant) return value(node.inputs[2]);
    const std::vector<float>& scales = filter->type().encoding->scales;
    const Tensor given = stored(declared).load();
    std::vector<double> levels = given.values<double>();
    require(scales.size() == 1 || scales.size() == levels.size(), "its bias does not fit its weights");
    for (size_t k = 0; k < levels.size(); ++k)
      levels[k] *= (is_float(given.dtype()) ? 1.0 : x.scale) * scales[k % scales.size()];
    return constant(graph_, Tensor::of(DType::f32, given.sizes(), levels));
  }

  Value layer(const xnn::Node& node, Value x) {
    Value filter = real(node.inputs[1]);
    const auto reorder = [&](const Ints& order) {
      filter =
          filter.constant() ? graph_.add(derive_weight(Permute{order}, *filter.constant())) : permute(filter, order);
    };
    const bool depthwise = node.kind == Kind::depthwise_conv, transposed = node.kind == Kind::conv_transpose;
    require(filter.rank() == (node.kind == Kind::fully_connected ? 2 : 4), "its weights are {}", filter.type());
    if (depthwise) reorder({3, 1, 2, 0});
    if (node.kind == Kind::fully_connected && node.flags & xnn::transpose_b) reorder({1, 0});
    const DType dtype = filter.dtype() == x.dtype() ? x.dtype() : DType::f32;
    Values in{cast(x, dtype), cast(filter, dtype)};
    if (node.inputs.size() > 2) in.push_back(cast(flatten(bias(node)), dtype));
    if (node.kind == Kind::fully_connected) return add_op(Linear{}, in);
    const xnn::Window& w = node.window;
    return add_op(
        Conv{window_of(w), w.groups, transposed, transposed ? Ints{w.adjustment[0], w.adjustment[1]} : Ints{}}, in);
  }

  static Value moved(const xnn::Node& node, Value x) {
    Shape first = shape_of(node.first);
    if (node.kind == Kind::transpose) return permute(x, node.first);
    if (node.kind == Kind::reshape) {
      std::ranges::replace(first, Size(0), Size(-1));
      return reshape(x, resolve_shape(first, x));
    }
    require(std::ssize(node.first) == x.rank() && std::ssize(node.second) == x.rank(), "it does not fit {}", x.type());
    if (node.kind == Kind::pad) return pad(x, first, shape_of(node.second), node.parameter);
    for (int64_t axis = 0; axis < x.rank(); ++axis)
      if (node.first[axis] != 0 || node.second[axis] != 0) x = slice(x, axis, node.first[axis], node.second[axis]);
    return x;
  }

  Value compute(const xnn::Node& node) {
    static const std::map<Kind, Binary::Fn> binaries{{Kind::add, Binary::add},        {Kind::subtract, Binary::sub},
                                                     {Kind::multiply, Binary::mul},   {Kind::prelu, Binary::prelu},
                                                     {Kind::divide, Binary::div},     {Kind::minimum, Binary::minimum},
                                                     {Kind::maximum, Binary::maximum}};
    static const std::map<Kind, Unary::Fn> unaries{
        {Kind::abs, Unary::abs},   {Kind::negate, Unary::neg},   {Kind::square_root, Unary::sqrt},
        {Kind::exp, Unary::exp},   {Kind::log, Unary::log},      {Kind::reciprocal_square_root, Unary::rsqrt},
        {Kind::sin, Unary::sin},   {Kind::cos, Unary::cos},      {Kind::sigmoid, Unary::sigmoid},
        {Kind::tanh, Unary::tanh}, {Kind::floor, Unary::floor},  {Kind::hardswish, Unary::hardswish},
        {Kind::gelu, Unary::gelu}, {Kind::ceiling, Unary::ceil}, {Kind::approx_gelu, Unary::gelu_tanh}};
    const Value x = real(node.inputs[0]);
    if (binaries.contains(node.kind)) return binary(binaries.at(node.kind), x, real(node.inputs[1]));
    if (unaries.contains(node.kind)) return unary(unaries.at(node.kind), x);
    switch (node.kind) {
      case Kind::square: return x * x;
      case Kind::elu: return add_op(Elu{node.parameter}, {x});
      case Kind::leaky_relu: return binary(Binary::prelu, x, node.parameter);
      case Kind::softmax: return softmax(x, -1);
      case Kind::batch_matmul: return add_op(MatMul{(node.flags & xnn::transpose_b) != 0}, {x, real(node.inputs[1])});
      case Kind::fully_connected:
      case Kind::conv:
      case Kind::depthwise_conv:
      case Kind::conv_transpose: return layer(node, x);
      case Kind::max_pool:
      case Kind::avg_pool:
        return add_op(
            Pool{node.kind == Kind::avg_pool, {node.window.size[0], node.window.size[1]}, window_of(node.window)}, {x});
      case Kind::global_avg_pool: return mean(x, {-3, -2}, node.flags & xnn::keep_dims);
      case Kind::resize_bilinear:
        return add_op(Resize{Resize::linear, shape_of(node.first), (node.flags & xnn::align_corners) != 0, true}, {x});
      case Kind::reshape:
      case Kind::slice:
      case Kind::transpose:
      case Kind::pad: return moved(node, x);
      case Kind::concatenate: {
        Values parts;
        for (const int id : node.inputs) parts.push_back(real(id));
        return concat(parts, static_cast<int32_t>(node.first[0]));
      }
      default: return x;  // A clamp, copy or conversion is all in what follows.
    }
  }

  Value finished(const xnn::Node& node, Value y) const {
    require(node.min <= node.max, "it clamps from {} to {}", node.min, node.max);
    const xnn::Value& declared = source_.values[node.output];
    const Type type = element_type(declared);
    y = clamp(y, node.min, node.max);
    if (type.encoding) return add_op(Quantize{type}, {cast(y, DType::f32)});
    y = cast(type.dtype == DType::i32 && is_float(y.dtype()) ? unary(Unary::round, y) : y, type.dtype);
    return declared.datatype == Datatype::qdint8 ? add_op(RoundDynamic{declared.nonbatch_dims}, {y}) : y;
  }

  const pte::Program& program_;
  const xnn::Graph source_;
  Graph& graph_;
  Values values_;
};

}  // namespace

Values read_back(const pte::Program& program, const pte::Delegate& delegate, const DelegateArguments& arguments) {
  return PayloadImporter(program, delegate.payload, arguments.graph).run(arguments, arguments.layer);
}

}  // namespace ptec::xnnpack
