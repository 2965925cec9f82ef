#include "api/model.h"

#include "api/input_files.h"
#include "compiler/open.h"
#include "runtime/ports.h"
#include "runtime/runner.h"
#include "runtime/sample_calls.h"

namespace ptec::inline api {

struct Model::Instance {
  InputFiles files;  // First, so that they are seen before they are read.
  Runner runner;
  SampleOptions samples;
};

Model::Model(const std::string& path, const LoadOptions& options, int threads)
    : instance_(new Instance{model_files(path, options.weights), Runner(path, options, threads), options.samples}) {
  look_beside(instance_->samples, path);
}
Model::Model(Instance* instance) : instance_(instance) {}

Model Model::quantized(const std::string& path, const CompileOptions& given, int threads) {
  CompileOptions options = given;
  look_beside(options, path);
  return Model(new Instance{model_files(path), Runner(load_quantized(path, options), threads), options.load.samples});
}

Model Model::instance(int threads) const {
  return Model(new Instance{instance_->files, Runner(instance_->runner, threads), instance_->samples});
}

Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;
Model::~Model() = default;

Arrays Model::run(const Arrays& inputs) {
  instance_->files.require_unchanged();
  Runner& runner = instance_->runner;
  return output_arrays(runner.method(), runner.run(graph_inputs(runner.method(), inputs, instance_->samples.say)));
}

std::vector<SampleCall> Model::samples(const std::vector<std::string>& paths) const {
  SampleOptions options = instance_->samples;
  for (const std::string& path : paths) look_beside(options, path);
  return sample_calls(instance_->runner.method(), paths, options);
}

Arrays Model::ordered(const Arrays& inputs) const {
  Arrays arrays;
  for (const Tensor& x : graph_inputs(instance_->runner.method(), inputs, instance_->samples.say))
    arrays.push_back(array_of("", x));
  return arrays;
}

Arrays Model::example_inputs() const {
  instance_->files.require_unchanged();
  return example_arrays(instance_->runner.method());
}

Signature Model::signature() const {
  const Method& method = instance_->runner.method();
  const auto ports = [](const std::vector<Port>& list) {
    std::vector<Signature::Port> all;
    for (const Port& port : list)
      all.push_back({port.name, !port.literal, port.literal.value_or(Literal()), port.scalar, port.updates});
    return all;
  };
  return {ports(method.inputs), ports(method.outputs), method.in_spec, method.out_spec};
}

RanOn Model::ran_on() const { return instance_->runner.ran_on(); }

}  // namespace ptec::inline api
