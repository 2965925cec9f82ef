#include "backends/qnn/marshal.h"

#include <bit>

namespace ptec::qnn {
namespace {

abi::Parameter::Scalar scalar_of(const Parameter& parameter) {
  const auto scalar = [](Datatype type, uint32_t bits) {
    return abi::Parameter::Scalar{static_cast<uint32_t>(type), bits};
  };
  if (const auto* flag = std::get_if<bool>(&parameter.value)) return scalar(Datatype::boolean, *flag);
  if (const auto* number = std::get_if<uint32_t>(&parameter.value)) return scalar(Datatype::u32, *number);
  if (const auto* number = std::get_if<int32_t>(&parameter.value)) return scalar(Datatype::i32, *number);
  return scalar(Datatype::f32, std::bit_cast<uint32_t>(std::get<float>(parameter.value)));
}

template <class T>
abi::List<T> list_of(const std::vector<T>& items) {
  return {static_cast<uint32_t>(items.size()), items.data()};
}

}  // namespace

AbiTensor::AbiTensor(Tensor tensor) : source(std::move(tensor)), sizes_(source.sizes.begin(), source.sizes.end()) {
  raw.name = source.name.c_str();
  raw.kind = source.kind;
  raw.type = static_cast<uint32_t>(source.type);
  raw.rank = sizes_.size();
  raw.sizes = sizes_.data();
  if (!source.quantization.scales.empty()) encode();
}

void AbiTensor::point_at(ByteSpan data) {
  raw.data = data.data();
  raw.data_size = data.size();
}

void AbiTensor::encode() {
  const Quantization& given = source.quantization;
  const uint32_t count = given.scales.size(), bits = given.bits;
  for (uint32_t i = 0; i < count; ++i) channels_.push_back({given.scales[i], given.offsets[i]});
  abi::Encoding& out = raw.encoding;
  out.defined = 1;
  if (!given.multipliers.empty()) {
    blocks_ = {.axis = given.axis,
               .channels = channels_.data(),
               .blocks_per_channel = static_cast<uint32_t>(given.multipliers.size() / count),
               .multiplier_bits = 4,
               .multipliers = given.multipliers.data()};
    out.form = abi::Encoding::blocks;
    out.as_blocks = &blocks_;
  } else if (given.axis >= 0 && bits) {
    out.form = abi::Encoding::narrow_per_axis;
    out.as_narrow_per_axis = {bits, given.axis, count, given.scales.data(), given.offsets.data()};
  } else if (given.axis >= 0) {
    out.form = abi::Encoding::per_axis;
    out.as_per_axis = {given.axis, count, channels_.data()};
  } else if (bits) {
    out.form = abi::Encoding::narrow;
    out.as_narrow = {bits, channels_[0]};
  } else {
    out.form = abi::Encoding::whole;
    out.as_whole = channels_[0];
  }
}

AbiNode::AbiNode(std::string name, Node node, const std::deque<AbiTensor>& tensors,
                 const std::function<void(abi::Tensor&)>& create)
    : name_(std::move(name)), node_(std::move(node)) {
  for (const int place : node_.inputs) inputs_.push_back(tensors.at(place).raw);
  for (const int place : node_.outputs) outputs_.push_back(tensors.at(place).raw);
  for (const Parameter& parameter : node_.parameters) {
    abi::Parameter& out = parameters_.emplace_back();
    out.name = parameter.name.c_str();
    const auto* list = std::get_if<Parameter::List>(&parameter.value);
    if (!list) {
      out.scalar = scalar_of(parameter);
      continue;
    }
    AbiTensor& tensor = lists_.emplace_back(Tensor{
        .name = name_ + "_" + parameter.name, .kind = Tensor::constant, .type = list->type, .sizes = list->sizes});
    tensor.point_at(std::as_bytes(std::span(values_.emplace_back(list->values.begin(), list->values.end()))));
    create(tensor.raw);
    out.is_tensor = 1;
    out.tensor = tensor.raw;
  }
  raw = {.name = name_.c_str(),
         .type = node_.type.c_str(),
         .parameters = list_of(parameters_),
         .inputs = list_of(inputs_),
         .outputs = list_of(outputs_)};
}

}  // namespace ptec::qnn
