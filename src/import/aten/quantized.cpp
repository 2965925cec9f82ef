// The quantize and dequantize ops of PyTorch's own flow and of torchao.
#include <algorithm>

#include "import/call.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/scaling.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

// The blocks that the op's name and arguments give. `integers` is the dtype of the quantized side.
Blocks blocks_of(Call& c, Value x, DType integers) {
  Blocks blocks{Ints(x.rank(), 0)};
  if (c.has("block_size")) {
    const Shape sizes = c.sizes("block_size");
    require(std::ssize(sizes) == x.rank(), "blocks of [{}] do not fit {}", join(sizes), x.type());
    for (int64_t axis = 0; axis < x.rank(); ++axis)
      blocks.size[axis] = sizes[axis] == x.size(axis) && sizes[axis] != 1 ? 0 : sizes[axis].value();
  } else if (c.has("axis")) {
    blocks.size[normalize_axis(c.integer("axis"), x.rank())] = 1;
  } else if (x.rank() > 0 && (c.name().ends_with("group") || c.name().find("per_token") != Call::Name::npos)) {
    std::ranges::fill(blocks.size, 1);
    const int64_t group = c.name().ends_with("group") ? c.integer("group_size", 128) : 0;
    blocks.size.back() = group < x.size(-1).lower() ? group : 0;
  }
  if (c.is_tensor("quant_min")) throw Error("its limits are tensors").help("pass quant_min and quant_max as numbers");
  require(is_integer(integers) && byte_size(integers) <= 4, "it quantizes to {}, which is not supported", integers);
  blocks.min = c.integer("quant_min", static_cast<int64_t>(lowest(integers)));
  blocks.max = c.integer("quant_max", static_cast<int64_t>(highest(integers)));
  require(blocks.min >= lowest(integers) && blocks.max <= highest(integers), "its limits {} and {} do not fit {}",
          blocks.min, blocks.max, integers);
  c.ignore({"input_dtype", "output_dtype", "out_dtype", "target_dtype", "scale_dtype", "zero_point_dtype", "keepdim"});
  return blocks;
}

Values with_scales(Call& c, Value x, const Blocks& blocks) {
  const Shape counts = blocks.counts(x.type());
  const auto parameter = [&](const char* one, const char* many, const char* what) {
    const char* name = c.has(one) ? one : many;
    if (!c.has(name)) return full(c.graph(), {DType::f32, counts}, 0);
    const Value given = c.tensor(name, DType::f32);
    if (!may_equal(given.type().count(), product(counts)))
      throw Error("it has {} {}, where {} needs {}", given.type().count(), what, x.type(), product(counts))
          .help("quantize the model again");
    return reshape(given, counts);
  };
  return {x, parameter("scale", "scales", "scales"), parameter("zero_point", "zero_points", "zero points")};
}

Value quantize(Call& c) {
  const Value x = c.self();
  const Blocks blocks = blocks_of(c, x, c.dtype());
  return add_op(QuantizeBy{blocks, c.dtype()}, with_scales(c, x, blocks));
}

Value dequantize(Call& c) {
  const Value x = c.self();
  const Blocks blocks = blocks_of(c, x, x.dtype());
  return add_op(DequantizeBy{blocks, c.dtype()}, with_scales(c, x, blocks));
}

// A quantize and its dequantize, as quantization-aware training leaves them. Only training reads the mask that may
// follow.
Value fake_quantize(Call& c) {
  const Value x = c.self();
  if (is_float(c.tensor("zero_point").dtype()))
    throw Error("its zero points are floats").help("round them, and pass them as int32");
  const int64_t min = c.integer("quant_min"), max = c.integer("quant_max");
  const DType integers = min >= INT8_MIN && max <= INT8_MAX ? DType::i8
                         : min >= 0 && max <= UINT8_MAX     ? DType::u8
                                                            : DType::i32;
  const Blocks blocks = blocks_of(c, x, integers);
  Values in = with_scales(c, x, blocks);
  in[0] = add_op(QuantizeBy{blocks, integers}, in);
  const Value fake_quantized = add_op(DequantizeBy{blocks, x.dtype()}, in);
  if (!c.has("fake_quant_enabled")) return fake_quantized;
  return where(reshape(c.tensor("fake_quant_enabled", DType::boolean), {}), fake_quantized, x);
}

Values choose(Call& c) {
  const Value x = c.self();
  const pt2::Argument* named = c.has("target_dtype") ? c.raw("target_dtype") : c.raw("dtype");
  require(named && named->as<DType>(), "it quantizes to a dtype that is not supported");
  ChooseScale op{blocks_of(c, x, *named->as<DType>()), ChooseScale::asymmetric, c.real("eps", 0x1p-23)};
  const std::string mapping = c.text("mapping_type", c.name().ends_with("_symmetric") ? "SYMMETRIC" : "ASYMMETRIC");
  if (mapping != "ASYMMETRIC") op.mapping = mapping == "SYMMETRIC" ? ChooseScale::symmetric : ChooseScale::unclipped;
  if (c.name() == "choose_qparams_per_token") op = {{op.blocks.size, -127, 127}, ChooseScale::symmetric, 1e-5 / 127};
  const Values chosen = c.graph().add_node(op, {x}).outputs();
  return {reshape(chosen[0], c.result(0).shape), reshape(chosen[1], c.result(1).shape)};
}

// A part of a weight that is a tensor subclass.
Value inner_tensor(Call& c) {
  const pt2::Argument* whole = c.raw(c.first());
  require(whole && whole->as<pt2::Ref>(), "it is not given a tensor");
  const pt2::Weight* weight = c.scope[whole->as<pt2::Ref>()->name].weight;
  const std::string part = c.text("attr");
  if (!weight || !weight->parts.contains(part))
    throw Error("the part {} of its tensor subclass is not in the file", part)
        .help("save the export after run_decompositions({{}})");
  return stored_parts(c.graph(), weight->parts.at(part), c.scope.state.options.all_f32).real;
}

const Importers quantized_importers{
    {"quantized_decomposed.quantize_per_tensor quantized_decomposed.quantize_per_channel "
     "quantized_decomposed.quantize_per_channel_group quantized_decomposed.quantize_per_token torchao.quantize_affine",
     quantize},
    {"quantized_decomposed.dequantize_per_tensor quantized_decomposed.dequantize_per_channel "
     "quantized_decomposed.dequantize_per_channel_group quantized_decomposed.dequantize_per_token "
     "torchao.dequantize_affine",
     dequantize},
    {"quantized_decomposed.choose_qparams quantized_decomposed.choose_qparams_symmetric "
     "quantized_decomposed.choose_qparams_per_token quantized_decomposed.choose_qparams_per_token_asymmetric "
     "torchao.choose_qparams_affine",
     choose},
    {"fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine_cachemask "
     "fake_quantize_per_channel_affine fake_quantize_per_channel_affine_cachemask "
     "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams",
     fake_quantize},
    {"export.access_subclass_inner_tensor", inner_tensor},
};

}  // namespace
}  // namespace ptec::inline importing
