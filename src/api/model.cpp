#include "api/model.h"

#include "api/arrays.h"
#include "api/load.h"
#include "api/lower.h"
#include "api/quantize.h"
#include "engine/engine.h"

namespace ptec {

struct Model::Instance {
  Engine engine;
};

Model::Model(const std::string& path, const LoadOptions& options, int threads)
    : instance_(new Instance{Engine(load_method(path, options), threads)}) {}
Model::Model(Instance* instance) : instance_(instance) {}

Model Model::quantized(const std::string& path, const CompileOptions& options, int threads) {
  Method method = load_method(path, options.load);
  std::vector<std::string> samples;
  for (const Source& source : options.quantize.samples) samples.push_back(source.path);
  const Targets targets(options);
  within(path, [&] {
    prepare(method, options, targets);
    if (quantizes(options.quantize)) quantize_method(method, samples, options, targets, nullptr);
  });
  return Model(new Instance{Engine(method, threads)});
}

Model Model::instance(int threads) const { return Model(new Instance{Engine(instance_->engine, threads)}); }

Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;
Model::~Model() = default;

Arrays Model::run(const Arrays& inputs) {
  Engine& engine = instance_->engine;
  return output_arrays(engine.method(), engine.run(graph_inputs(engine.method(), inputs)));
}

Arrays Model::example_inputs() const { return example_arrays(instance_->engine.method()); }

}  // namespace ptec
