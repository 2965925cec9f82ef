#include "runtime/media_inputs.h"

namespace ptec::inline runtime {
namespace {

// By these names alone, as other masks are as often true for the padding.
bool is_padding_mask(const Port& port) {
  return port.name.ends_with("pixel_mask") ||
         (port.name.ends_with("attention_mask") && port.name.find("decoder") == std::string::npos);
}

}  // namespace

MediaInputs::MediaInputs(const Method& method, std::string_view what) : what_(what) {
  const std::vector<const Port*> ports = tensor_ports(method.inputs);
  const Values& inputs = method.graph->inputs();
  const bool has_mask = ports.size() == 2 && is_padding_mask(*ports[0]) != is_padding_mask(*ports[1]);
  if (ports.size() != 1 && !has_mask) {
    std::vector<std::string> names;
    for (const Port* port : ports) names.push_back(port->name);
    throw Error("it is {}, but the model takes {}", what, names.empty() ? "no arrays" : join(names))
        .note("such a file fills one input, and a pixel_mask or attention_mask beside it")
        .help("save each call's inputs together, with torch.save or numpy.savez");
  }
  mask_leads_ = has_mask && is_padding_mask(*ports[0]);
  const size_t data = mask_leads_ ? 1 : 0;
  port_ = *ports[data];
  type_ = inputs[data].type();
  if (has_mask) mask_ = inputs[1 - data].type();
  if (port_.quantized)
    throw Error("it is {}, but the program takes {} as quantized bytes", what, port_.name)
        .help("compile it without --io uint8, or for pictures, with --io rgb");
}

int64_t MediaInputs::fixed_size(int64_t axis) const {
  // A program does not say which of its axes vary. With a batch of one, it has to be the others.
  const bool varies = !type_.size(axis).is_static() || (port_.at_most && (type_.rank() == 1 || type_.size(0) == 1));
  return varies ? 0 : type_.size(axis).value();
}

Error MediaInputs::unsuitable(std::string_view forms) const {
  return Error("it is {}, but the model's input {} is {}", what_, port_.name, type_)
      .note("{} needs {}", what_, forms)
      .help("give files of the kind that the model is for, or save its inputs with torch.save or numpy.savez");
}

Tensors MediaInputs::with_mask(const Tensor& data, const Tensor& mask) const {
  if (!mask_) return {data};
  Ints sizes = mask.sizes();
  while (std::ssize(sizes) < mask_->rank()) sizes.insert(sizes.begin(), 1);
  const Tensor shaped = mask.reshaped(sizes).cast(mask_->dtype);
  return mask_leads_ ? Tensors{shaped, data} : Tensors{data, shaped};
}

}  // namespace ptec::inline runtime
