#include "backends/kernel.h"

#include <unordered_map>

namespace ptec::inline backends {
namespace {

struct Row {
  std::string_view signature, names;
};
// Every kernel that a program of ours may call. All are in ExecuTorch's portable library, or are its prim ops.
constexpr Row rows[] = {
    {"TOR",
     "abs.out neg.out sign.out floor.out ceil.out round.out trunc.out sqrt.out rsqrt.out exp.out expm1.out log.out "
     "log1p.out log2.out log10.out sin.out cos.out tan.out asin.out acos.out atan.out sinh.out cosh.out tanh.out "
     "asinh.out acosh.out atanh.out erf.out sigmoid.out bitwise_not.out logical_not.out nonzero.out"},
    {"TTOR",
     "mul.out div.out floor_divide.out fmod.Tensor_out pow.Tensor_Tensor_out minimum.out maximum.out atan2.out "
     "bitwise_and.Tensor_out bitwise_or.Tensor_out bitwise_xor.Tensor_out bitwise_left_shift.Tensor_out "
     "bitwise_right_shift.Tensor_out eq.Tensor_out ne.Tensor_out lt.Tensor_out le.Tensor_out mm.out bmm.out"},
    {"TTSOR", "add.out sub.out"},
    {"TTTOR", "where.self_out"},
    {"TZOR", "gelu.out"},
    {"TssOR", "clamp.out"},
    {"TSSSOR", "elu.out"},
    {"TSOR", "leaky_relu.out"},
    {"TiOR", "clone.out"},
    {"TBlOR", "dim_order_ops::_to_dim_order_copy.out"},
    {"TLOR", "permute_copy.out"},
    {"TLBOR", "expand_copy.out amax.out amin.out"},
    {"TIiiIOR", "slice_copy.Tensor_out"},
    {"AIOR", "cat.out"},
    {"TLSOR", "constant_pad_nd.out"},
    {"SOR", "arange.out scalar_tensor.out"},
    {"LOR", "rand.out randn.out"},
    {"TlBiOR", "sum.IntList_out mean.out"},
    {"TIBiOR", "prod.int_out"},
    {"TiBOR", "argmax.out argmin.out"},
    {"TIiOR", "cumsum.out"},
    {"TIIBBOOR", "topk.values"},
    {"TIBOR", "_softmax.out _log_softmax.out"},
    {"TITOR", "index_select.out"},
    {"TQOR", "index.Tensor_out"},
    {"TQTBOR", "index_put.out"},
    {"MQTBR", "index_put_"},
    {"TITBOR", "gather.out"},
    {"TITTOR", "scatter.src_out scatter_add.out"},
    {"TLttFOOOR", "native_layer_norm.out"},
    {"TTtLLLBLIOR", "convolution.out"},
    {"TLLLLBOOR", "max_pool2d_with_indices.out"},
    {"TLLLBBiOR", "avg_pool2d.out"},
    {"TlBdOR", "upsample_bilinear2d.vec_out"},
    {"TldOR", "upsample_nearest2d.vec_out"},
    {"TIN", "sym_size.int"},
    {"TN", "_local_scalar_dense"},
    {"TLV", "executorch_prim::et_view.default"},
    {"SSN",
     "executorch_prim::add.Scalar executorch_prim::mul.Scalar executorch_prim::sub.Scalar "
     "executorch_prim::floordiv.Scalar executorch_prim::sym_min.Scalar executorch_prim::sym_max.Scalar"},
};

}  // namespace

std::string_view kernel_signature(std::string_view name) {
  static const auto signatures = [] {
    std::unordered_map<std::string_view, std::string_view> all;
    for (const Row& row : rows)
      for (const std::string_view each : split(row.names, ' ')) all[each] = row.signature;
    return all;
  }();
  const auto found = signatures.find(name.starts_with("aten::") ? name.substr(6) : name);
  return found == signatures.end() ? std::string_view() : found->second;
}

Runtime oldest_runtime_with(std::string_view kernel) {
  return kernel.find("_shift.") == std::string_view::npos ? Runtime::v1_0 : Runtime::v1_1;
}

}  // namespace ptec::inline backends
