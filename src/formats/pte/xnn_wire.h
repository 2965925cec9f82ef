// What the writer and the reader of an XNNPACK payload share.
#pragma once

#include <schemas/xnn_graph_generated.h>

#include "formats/pte/xnn.h"

namespace ptec::xnn {

namespace fx = fb::xnn;
using Tag = fx::XNodeUnion;

constexpr uint32_t no_id = 0xffffffff, input_flag = 1, output_flag = 2;
constexpr std::string_view header_magic = "XH00";

// The schema numbers datatypes in our order, from 1.
constexpr fx::XNNDatatype to_wire(Datatype type) { return static_cast<fx::XNNDatatype>(static_cast<int>(type) + 1); }
static_assert(to_wire(Datatype::qbint4) == fx::XNNDatatype::qbint4);

// The table that holds a node's fields.
// clang-format off
enum class Form : uint8_t {
  unary, binary, elu, leaky_relu, fully_connected, conv, pool, resize, reshape, slice, transpose, pad, concatenate,
};
// clang-format on

struct NodeType {
  Kind kind;
  Tag tag;
  Form form = Form::unary;
  size_t least_inputs = 1, most_inputs = least_inputs;
};

inline constexpr NodeType node_types[] = {
    {Kind::add, Tag::Add, Form::binary, 2},
    {Kind::subtract, Tag::Subtract, Form::binary, 2},
    {Kind::multiply, Tag::Multiply, Form::binary, 2},
    {Kind::divide, Tag::Div, Form::binary, 2},
    {Kind::minimum, Tag::Minimum, Form::binary, 2},
    {Kind::maximum, Tag::Maximum, Form::binary, 2},
    {Kind::prelu, Tag::PReLU, Form::binary, 2},
    {Kind::abs, Tag::Abs},
    {Kind::negate, Tag::Negate},
    {Kind::square, Tag::Square},
    {Kind::square_root, Tag::SquareRoot},
    {Kind::reciprocal_square_root, Tag::ReciprocalSquareRoot},
    {Kind::exp, Tag::Exp},
    {Kind::log, Tag::Log},
    {Kind::sin, Tag::Sin},
    {Kind::cos, Tag::Cos},
    {Kind::tanh, Tag::Tanh},
    {Kind::sigmoid, Tag::Sigmoid},
    {Kind::floor, Tag::Floor},
    {Kind::ceiling, Tag::Ceiling},
    {Kind::hardswish, Tag::Hardswish},
    {Kind::gelu, Tag::Gelu},
    {Kind::approx_gelu, Tag::ApproxGelu},
    {Kind::clamp, Tag::Clamp},
    {Kind::copy, Tag::Copy},
    {Kind::convert, Tag::Convert},
    {Kind::elu, Tag::ELU, Form::elu},
    {Kind::leaky_relu, Tag::LeakyReLU, Form::leaky_relu},
    {Kind::softmax, Tag::Softmax},
    {Kind::fully_connected, Tag::FullyConnected, Form::fully_connected, 2, 3},
    {Kind::batch_matmul, Tag::BatchMatrixMultiply, Form::binary, 2},
    {Kind::conv, Tag::Conv2d, Form::conv, 2, 3},
    {Kind::depthwise_conv, Tag::DepthwiseConv2d, Form::conv, 2, 3},
    {Kind::conv_transpose, Tag::ConvTranspose2d, Form::conv, 2, 3},
    {Kind::max_pool, Tag::MaxPooling2d, Form::pool},
    {Kind::avg_pool, Tag::AvgPooling2d, Form::pool},
    {Kind::global_avg_pool, Tag::GlobalAvgPooling2d},
    {Kind::resize_bilinear, Tag::StaticResizeBilinear2D, Form::resize},
    {Kind::reshape, Tag::StaticReshape, Form::reshape},
    {Kind::slice, Tag::StaticSlice, Form::slice},
    {Kind::transpose, Tag::StaticTranspose, Form::transpose},
    {Kind::pad, Tag::StaticConstantPad, Form::pad},
    {Kind::concatenate, Tag::Concatenate2, Form::concatenate, 2},
    {Kind::concatenate, Tag::Concatenate3, Form::concatenate, 3},
    {Kind::concatenate, Tag::Concatenate4, Form::concatenate, 4},
    {Kind::concatenate, Tag::Concatenate5, Form::concatenate, 5},
};

// The kind of quantization parameters that goes with a datatype.
constexpr fx::XNNQuantParams quantization_of(Datatype type) {
  using enum Datatype;
  if (type == f32 || type == f16 || type == bf16 || type == i32) return fx::XNNQuantParams::NONE;
  if (type == qint8 || type == quint8 || type == qint32) return fx::XNNQuantParams::PerTensorQuant;
  if (type == qdint8) return fx::XNNQuantParams::PerTokenDynamicQuant;
  return type == qbint4 ? fx::XNNQuantParams::PerChannelGroupQuant : fx::XNNQuantParams::PerChannelQuant;
}

}  // namespace ptec::xnn
