#include "ir/define_op.h"

namespace ptec {
namespace {

struct Survey final : Fields {
  using Fields::operator();
  void operator()(const char*, Size& size) override { varies |= !size.is_static(); }
  void operator()(const char*, Shape& shape) override { varies |= !is_static(shape); }
  void operator()(const char*, Body& body) override { bodies.push_back(body); }
  std::vector<Body> bodies;
  bool varies = false;
};

Survey survey(const Op& op) {
  Survey found;
  op.fields(found);
  return found;
}

}  // namespace

std::map<std::string_view, const OpInfo*>& op_registry() {
  static std::map<std::string_view, const OpInfo*> registry;
  return registry;
}

Values Op::decompose(const Values& in) const {
  return info_->decompose ? info_->decompose(attributes_.get(), in) : Values{};
}

std::vector<Body> Op::bodies() const { return survey(*this).bodies; }
bool Op::is_static() const { return !survey(*this).varies; }

void expect_inputs(const Types& in, size_t least, size_t most, size_t alike) {
  require(in.size() >= least && in.size() <= most, "it cannot take {} inputs", in.size());
  for (size_t k = 1; k < std::min(alike, in.size()); ++k)
    require(in[k].dtype == in[0].dtype, "its inputs {} and {} differ in dtype", in[0], in[k]);
}

void expect_float(const Type& type) { require(is_float(type.dtype), "it needs floating point, not {}", type); }

void expect_axis(const Type& type, int64_t axis) {
  require(axis >= 0 && axis < type.rank(), "{} has no axis {}", type, axis);
}

}  // namespace ptec
