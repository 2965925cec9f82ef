// Turns a kernel call, whose arguments go by position, into the ATen call that an export would have had.
#include <algorithm>

#include "import/pte/calls.h"
#include "ops/create.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

struct Row {
  std::string_view arguments;  // Those before the outputs. Those called _ cannot change the result.
  std::string_view kernels;    // A name alone stands for every overload. After = comes the op, if it is another.
};
// clang-format off
constexpr Row rows[] = {
    {"self", "abs acos acosh alias_copy any.all_out asin asinh atan atanh bitwise_not ceil cos cosh detach_copy erf exp "
             "expm1 floor isinf isnan lift_fresh_copy log log10 log1p log2 logical_not max.unary_out=max.default "
             "min.unary_out=min.default neg nonzero reciprocal relu round rsqrt sigmoid sign sin sinh sqrt t_copy tan "
             "tanh trunc view_as_real_copy _conj_physical et_copy::_d2h_copy=clone.default et_copy::_h2d_copy=clone.default"},
    {"self other", "atan2 bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift div eq ne ge gt le lt "
                   "floor_divide fmod logical_and logical_or logical_xor maximum minimum mul remainder"},
    {"self other alpha", "add sub rsub"},
    {"self other rounding_mode", "div.out_mode div.Scalar_mode_out"},
    {"self exponent", "pow"},
    {"condition self other", "where=where.self"},
    {"self min max", "clamp"},
    {"self min_val max_val", "hardtanh"},
    {"self alpha scale input_scale", "elu"},
    {"self approximate", "gelu"},
    {"self negative_slope", "leaky_relu"},
    {"self eps", "logit"},
    {"self dim half_to_float", "_log_softmax _softmax"},

    {"self dim keepdim", "amax amin any argmax argmin max=max.dim min=min.dim"},
    {"self dim keepdim dtype", "mean prod.int_out sum"},
    {"self dtype", "mean.dtype_out prod"},
    {"self dim dtype", "cumsum"},
    {"self dim correction keepdim", "var.correction_out var_mean"},
    {"self dim unbiased keepdim", "var"},
    {"self k dim largest sorted", "topk"},
    {"self boundaries out_int32 right", "bucketize"},
    {"x1 x2 p compute_mode", "_cdist_forward"},
    {"self p", "_pdist_forward"},

    {"self mat2", "bmm mm"},
    {"self mat1 mat2 beta alpha", "addmm"},
    {"input weight bias", "linear"},
    {"input weight bias stride padding dilation transposed output_padding groups", "convolution"},
    {"self kernel_size stride padding ceil_mode count_include_pad divisor_override", "avg_pool2d"},
    {"self kernel_size stride padding dilation ceil_mode", "max_pool2d_with_indices"},
    {"self output_size", "_adaptive_avg_pool2d"},
    {"input output_size align_corners scale_factors", "upsample_bilinear2d"},
    {"input output_size scale_factors", "upsample_nearest2d"},
    {"self output_size align_corners scales_h scales_w", "_upsample_bicubic2d_aa _upsample_bilinear2d_aa"},
    {"input grid interpolation_mode padding_mode align_corners", "grid_sampler_2d"},
    {"input weight bias training momentum eps", "_native_batch_norm_legit.no_stats_out"},
    {"input weight bias running_mean running_var training momentum eps", "_native_batch_norm_legit"},
    {"input weight bias running_mean running_var momentum eps", "_native_batch_norm_legit_no_training"},
    {"input weight bias N C HxW group eps", "native_group_norm"},
    {"input normalized_shape weight bias eps", "native_layer_norm"},
    {"input p train", "native_dropout"},
    {"self dim normalization last_dim_size", "_fft_c2r"},
    {"self dim normalization onesided", "_fft_r2c"},

    {"self _", "clone"},
    {"self _ _", "_to_copy dim_order_ops::_clone_dim_order=clone.default dim_order_ops::_to_dim_order_copy=_to_copy.default"},
    {"self src _", "copy copy_=copy.default"},
    {"self size", "view_copy"},
    {"self size implicit", "expand_copy"},
    {"self size stride storage_offset", "as_strided_copy"},
    {"self dim", "glu squeeze_copy unsqueeze_copy cummin unbind_copy"},
    {"self dims", "flip permute_copy"},
    {"self dim0 dim1", "transpose_copy"},
    {"tensors dim", "cat stack"},
    {"self split_size dim", "split_copy"},
    {"self split_sizes dim", "split_with_sizes_copy"},
    {"self dim start end step", "slice_copy"},
    {"self dim start length", "narrow_copy=narrow_copy.default"},
    {"self offset dim1 dim2", "diagonal_copy"},
    {"self dimension size step", "unfold_copy"},
    {"self pad value", "constant_pad_nd"},
    {"self padding", "reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d"},
    {"self repeats", "repeat"},
    {"repeats output_size", "repeat_interleave"},
    {"self shifts dims", "roll"},
    {"self diagonal", "tril"},
    {"self upscale_factor", "pixel_shuffle"},
    {"self downscale_factor", "pixel_unshuffle"},

    {"weight indices padding_idx scale_grad_by_freq sparse", "embedding"},
    {"self indices", "index=index.Tensor"},
    {"self indices values accumulate", "index_put index_put_=index_put.default"},
    {"self dim index", "index_select select_copy"},
    {"self dim index sparse_grad", "gather"},
    {"self dim index src", "scatter=scatter.src scatter_add"},
    {"self dim index value", "scatter.value_out=scatter.value"},
    {"self src dim index", "select_scatter"},
    {"self src dim start end step", "slice_scatter"},
    {"self mask", "masked_select"},
    {"self mask value", "masked_fill"},
    {"self mask source", "masked_scatter"},

    {"end", "arange"},
    {"start end step", "arange.start_out"},
    {"s", "scalar_tensor"},
    {"size", "ones zeros rand randn"},
    {"size _", "empty dim_order_ops::_empty_dim_order=empty.default"},
    {"size fill_value", "full"},
    {"self fill_value _", "full_like"},
    {"self value", "fill"},

    {"input scale zero_point quant_min quant_max dtype", "quantized_decomposed::quantize_per_tensor"},
    {"input scale zero_point quant_min quant_max dtype out_dtype", "quantized_decomposed::dequantize_per_tensor"},
    {"input scales zero_points axis quant_min quant_max dtype", "quantized_decomposed::quantize_per_channel"},
    {"input scales zero_points axis quant_min quant_max dtype out_dtype", "quantized_decomposed::dequantize_per_channel"},
    {"input scales zero_points quant_min quant_max dtype", "quantized_decomposed::quantize_per_token"},
    {"input scales zero_points quant_min quant_max dtype output_dtype", "quantized_decomposed::dequantize_per_token"},
    {"input quant_min quant_max eps dtype", "quantized_decomposed::choose_qparams"},
    {"input dtype", "quantized_decomposed::choose_qparams_per_token_asymmetric"},
    {"weight weight_scales weight_zero_points _ _ indices",
     "quantized_decomposed::embedding_2bit quantized_decomposed::embedding_4bit quantized_decomposed::embedding_byte"},
    {"weight weight_scales weight_zero_points _ _ indices _",
     "quantized_decomposed::embedding_2bit.dtype_out quantized_decomposed::embedding_4bit.dtype_out "
     "quantized_decomposed::embedding_byte.dtype_out"},
};
// clang-format on

struct Signature {
  std::vector<std::string_view> arguments;
  std::string target;
};

const Signature& signature_of(const pte::KernelCall& call) {
  static const auto signatures = [] {
    std::map<std::string, Signature> all;
    for (const Row& row : rows)
      for (const std::string_view entry : split(row.kernels, ' ')) {
        const std::vector<std::string_view> sides = split(entry, '=');
        std::string key(sides[0]),
            target = sides.size() > 1 ? std::string(sides[1]) : key.substr(0, key.find('.')) + ".out";
        const size_t space = target.find("::");
        all[key.find("::") == std::string::npos ? "aten::" + key : key] = {
            split(row.arguments, ' '), space == std::string::npos ? "aten." + target : target.replace(space, 2, ".")};
      }
    return all;
  }();
  for (const std::string& key : {call.name + '.' + call.overload, call.name})
    if (const auto found = signatures.find(key); found != signatures.end()) return found->second;
  throw Error("ptec has no such kernel").help("run the program on an ExecuTorch runtime that has it");
}

class KernelImporter {
 public:
  KernelImporter(Memory& memory, ImportState& state) : memory_(memory), scope_(state, source_, memory.graph()) {}

  void run(const pte::KernelCall& call) {
    const Signature& signature = signature_of(call);
    const size_t inputs = signature.arguments.size();
    require(call.args.size() > inputs, "it has too few arguments");
    pt2::Node& node = source_.nodes.emplace_back(pt2::Node{signature.target});
    for (size_t k = 0; k < inputs; ++k)
      if (const std::string_view name = signature.arguments[k]; name != "_")
        node.inputs.emplace_back(name, name.ends_with("dtype") ? dtype(call.args[k]) : argument(call.args[k]));
    // The last slot is the return value, and all that an op in place has.
    std::vector<int> results(call.args.begin() + inputs, call.args.end() - (call.args.size() > inputs + 1));
    if (const auto* list = std::get_if<pte::TensorList>(&memory_.declared(results[0]))) results = list->items;
    declare_results(node, results);
    scope_.import_node(node);
    for (size_t k = 0; k < results.size(); ++k) {
      const auto [real, imaginary] = scope_[node.outputs[k].as<pt2::Ref>()->name].parts;
      const Value y = imaginary ? stack({real, imaginary}, -1) : real;
      if (y) require_known_sizes(y);
      memory_.write(results[k], y);
    }
  }

 private:
  Symbols& symbols() const { return scope_.state.symbols; }
  std::string fresh_name() const { return std::to_string(source_.tensors.size() + source_.scalars.size()); }

  pt2::Ref declare(DType dtype, const Shape& shape, const Ints& order) {
    const std::string name = fresh_name();
    pt2::TensorMeta& meta = source_.tensors[name] = {dtype};
    const Shape laid = picked(shape, order);
    for (const Size& size : shape) meta.sizes.push_back(symbols().name(size));
    for (const int64_t place : inverse(order)) meta.strides.push_back(symbols().name(product(laid, place + 1)));
    return {pt2::Ref::Kind::tensor, name};
  }

  pt2::Argument number(const Number& number) {
    const Size* size = std::get_if<Size>(&number);
    if (size && size->is_static()) return size->value();
    const Value x = size ? Value() : std::get<Value>(number);
    const bool flag = x && x.dtype() == DType::boolean;
    if (x && x.constant()) {
      const double known = x.constant()->load().values<double>()[0];
      return flag ? pt2::Argument(known != 0) : pt2::Argument(known);
    }
    const std::string name = fresh_name();
    source_.scalars[name] = size ? symbols().name(*size) : symbols().name(x);
    return pt2::Ref{size ? pt2::Ref::Kind::sym_int : flag ? pt2::Ref::Kind::sym_bool : pt2::Ref::Kind::sym_float, name};
  }

  pt2::Argument tensor(int index) {
    if (index < 0 || std::holds_alternative<pte::Null>(memory_.declared(index))) return pt2::None{};
    const Value x = memory_.tensor(index);
    const pte::Tensor& declared = memory_.declared_tensor(index);
    const Parts parts = is_complex(declared.dtype) ? Parts{select(x, -1, 0), select(x, -1, 1)} : Parts{x};
    require(parts.real.rank() == std::ssize(declared.sizes), "value {} has changed its rank", index);
    pt2::Ref ref = declare(declared.dtype, parts.real.shape(), declared.dim_order);
    scope_.bind(ref.name, parts);
    return ref;
  }

  pt2::Argument dtype(int index) {
    if (std::holds_alternative<pte::Null>(memory_.declared(index))) return pt2::None{};
    return pte::dtype_of(memory_.size(index).value());
  }

  pt2::Argument argument(int index) {
    const pte::Value& value = memory_.declared(index);
    pt2::List list;
    if (const auto* text = std::get_if<std::string>(&value)) return *text;
    if (memory_.is_tensor(index) || std::holds_alternative<pte::Null>(value)) return tensor(index);
    if (const auto* integers = std::get_if<pte::IntList>(&value))
      for (const int item : integers->items) list.push_back(number(memory_.number(item)));
    else if (const auto* reals = std::get_if<std::vector<double>>(&value))
      list.assign(reals->begin(), reals->end());
    else if (const auto* flags = std::get_if<std::vector<bool>>(&value))
      for (const bool flag : *flags) list.emplace_back(flag);
    else if (const auto* tensors = std::get_if<pte::TensorList>(&value))
      for (const int item : tensors->items) list.push_back(tensor(item));
    else if (const auto* optional = std::get_if<pte::OptionalTensorList>(&value))
      for (const int item : optional->items) list.push_back(tensor(item));
    else
      return number(memory_.number(index));
    return list;
  }

  // A size that varies and has no rule gets a symbol of its own, which most importers never look at.
  void declare_results(pt2::Node& node, const std::vector<int>& results) {
    std::vector<Shape> shapes;
    if (std::ranges::any_of(results, [&](int index) { return memory_.declared_tensor(index).dynamic; })) {
      Call call(scope_, node);
      shapes = result_shapes(split(node.target, '.')[1], call, results.size());
    }
    for (size_t k = 0; k < results.size(); ++k) {
      const pte::Tensor& declared = memory_.declared_tensor(results[k]);
      const bool ruled = declared.dynamic && k < shapes.size();
      require(!ruled || shapes[k].size() == declared.sizes.size(), "its result has another rank than the program says");
      const pt2::Ref ref = declare(declared.dtype, ruled ? shapes[k] : shape_of(declared.sizes), declared.dim_order);
      node.outputs.emplace_back(ref);
      for (pt2::Expr& size : source_.tensors[ref.name].sizes)
        if (declared.dynamic && !ruled) {
          size = symbols().fresh(product(declared.sizes));
          open_.push_back(size.name);
        }
    }
  }

  // An importer may define such a symbol from the data, but not just pass it on.
  void require_known_sizes(Value y) const {
    for (const Size& size : y.shape())
      for (const Atom* symbol : size.symbols())
        if (std::ranges::count(open_, symbol->text) && !symbols().is_defined(symbol->text))
          throw Error("ptec cannot tell the sizes of its result, which vary")
              .help("check the .pt2, or fix its sizes with --shape");
  }

  Memory& memory_;
  pt2::Graph source_;
  Scope scope_;
  std::vector<std::string> open_;
};

}  // namespace

void import_kernel(const pte::KernelCall& call, Memory& memory, ImportState& state) {
  KernelImporter(memory, state).run(call);
  state.aliases.clear();
}

}  // namespace ptec::inline importing
