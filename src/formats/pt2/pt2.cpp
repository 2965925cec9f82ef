// Finds the graph, weights and example inputs in each of the layouts that a .pt2 has had.
#include "formats/pt2/pt2.h"

#include <algorithm>

#include "formats/pt2/examples.h"
#include "formats/pt2/json.h"
#include "formats/sniff.h"

namespace ptec::pt2 {
namespace {

constexpr std::string_view save_again = "save it again with torch.export.save";

// Where one group of weights is: in a single pickle up to torch 2.8, and later in entries that a config lists.
struct WeightPaths {
  std::string pickle, folder, config;
};
struct Paths {
  std::string graph, examples;
  WeightPaths state_dict, constants;
};

std::string program_name(const zip::Archive& archive, const std::string& root) {
  const std::string folder = root + "models/";
  if (archive.find(folder + "model.json")) return "model";
  std::vector<std::string> names;
  for (const zip::Entry& entry : archive.entries())
    if (entry.name.starts_with(folder) && entry.name.ends_with(".json") && !entry.name.starts_with(folder + "._"))
      names.push_back(entry.name.substr(folder.size(), entry.name.size() - folder.size() - 5));
  if (names.size() == 1) return names[0];
  if (names.size() > 1)
    throw Error("the archive holds {} programs: {}", names.size(), join(names))
        .help("save the one to compile in a file of its own, with torch.export.save");
  if (sniff(archive) == FileKind::aot_inductor) throw not_an_export(FileKind::aot_inductor);
  throw Error("the archive holds no exported program");
}

Paths find_paths(const zip::Archive& archive) {
  if (const std::optional<std::string> root = archive.folder_of("archive_format")) {
    check_byte_order(archive, *root);
    const std::string name = program_name(archive, *root);
    const auto weights = [&](std::string_view group) {
      const std::string folder = fmt::format("{}data/{}/", *root, group);
      return WeightPaths{folder + name + ".pt", folder, fmt::format("{}{}_{}_config.json", folder, name, group)};
    };
    return {*root + "models/" + name + ".json", *root + "data/sample_inputs/" + name + ".pt", weights("weights"),
            weights("constants")};
  }
  if (const std::optional<std::string> root = archive.folder_of("serialized_exported_program.json"))
    return {*root + "serialized_exported_program.json",
            *root + "serialized_example_inputs.pt",
            {*root + "serialized_state_dict.pt"},
            {*root + "serialized_constants.pt"}};
  throw not_an_export(sniff(archive));
}

int64_t fixed_number(const Expr& expr) {
  require(expr.kind == Expr::Kind::integer, "its shape is symbolic");
  return expr.integer;
}

StoredTensor raw_tensor(const TensorMeta& meta, std::shared_ptr<const Storage> storage) {
  require(meta.dtype.has_value(), "its dtype, {}, is not supported", meta.foreign_dtype);
  require(meta.strided, "it is sparse");
  StoredTensor tensor{.dtype = *meta.dtype, .offset = fixed_number(meta.offset), .storage = std::move(storage)};
  for (const Expr& size : meta.sizes) tensor.sizes.push_back(fixed_number(size));
  for (const Expr& stride : meta.strides) tensor.strides.push_back(fixed_number(stride));
  require(tensor.storage->size() > 0 || product(tensor.sizes) == 0, "{}", saved_without_data);
  validate(tensor);
  return tensor;
}

Weight pickled_weight(TorchSave& saved, const pickle::Value& value) {
  if (std::optional<StoredTensor> tensor = saved.tensor(value)) return {.tensor = std::move(tensor)};
  return {.parts = saved.parts(value)};
}

// A weight that cannot be read only matters if the graph uses it.
template <class Read>
Weight weight_or_problem(Read read) {
  try {
    return read();
  } catch (const Error& error) {
    return {.problem = error.message};
  }
}

using Weights = std::unordered_map<std::string, Weight>;

Weights read_listed_weights(zip::Archive& archive, const std::string& folder, Json config) {
  Weights weights;
  std::unordered_map<const zip::Entry*, Weight> pickles;  // So that tied weights share their storage.
  for (const auto field : JsonObject(config["config"])) {
    const Json payload = field.value;
    const zip::Entry& entry = archive.at(folder + std::string(text_of(payload["path_name"])));
    const std::optional<Json> meta = optional_field(payload, "tensor_meta");
    weights[std::string(field.key)] = weight_or_problem([&]() -> Weight {
      require(meta.has_value(), "it is not a tensor");
      if (!bool(payload["use_pickle"])) return {.tensor = raw_tensor(read_tensor_meta(*meta), archive.storage(entry))};
      if (pickles.contains(&entry)) return pickles[&entry];
      TorchSave saved(archive.nested(entry));
      return pickles[&entry] = pickled_weight(saved, saved.root());
    });
  }
  return weights;
}

Weights read_pickled_weights(const zip::Archive& archive, const zip::Entry& entry) {
  Weights weights;
  if (entry.size == 0) return weights;
  TorchSave saved(archive.nested(entry));
  for (const auto& pair : saved.root().pairs)
    weights[std::string(pair.first->text)] = weight_or_problem([&] { return pickled_weight(saved, *pair.second); });
  return weights;
}

// Calls `use` on an entry's JSON, whose memory is freed afterwards.
template <class Use>
auto with_json(const Bytes& file, const zip::Archive& archive, const zip::Entry& entry, Use use) {
  try {
    simdjson::dom::parser parser;
    const Json root = parse_json(parser, archive.read(entry).text(), file.text());
    return use(root);
  } catch (const simdjson::simdjson_error& error) {
    throw Error("{} in the archive is not what torch.export writes", entry.name).note("{}", error.what());
  }
}

Weights read_weights(const Bytes& file, zip::Archive& archive, const WeightPaths& paths) {
  if (const zip::Entry* config = archive.find(paths.config))
    return with_json(file, archive, *config,
                     [&](Json json) { return read_listed_weights(archive, paths.folder, json); });
  const zip::Entry* pickle = archive.find(paths.pickle);
  return pickle ? read_pickled_weights(archive, *pickle) : Weights();
}

std::vector<StoredTensor> read_examples(const zip::Archive& archive, const std::string& path, const Program& program) {
  const auto expected = std::ranges::count(program.inputs, InputSpec::Kind::user, &InputSpec::kind);
  const zip::Entry* entry = archive.find(path);
  if (!entry || entry->size == 0) return {};
  try {
    TorchSave saved(archive.nested(*entry));
    std::vector<StoredTensor> tensors = flatten_examples(saved, program);
    if (std::ssize(tensors) == expected) return tensors;
  } catch (const Error&) {
    // They can hold any Python object, and compiling does not need them.
  }
  return {};
}

Program read_archive(const Bytes& file) {
  zip::Archive archive(file);
  const Paths paths = find_paths(archive);
  auto [program, in_state_dict] = with_json(file, archive, archive.at(paths.graph), read_description);
  const Weights state_dict = read_weights(file, archive, paths.state_dict);
  const Weights constants = read_weights(file, archive, paths.constants);
  for (size_t index = 0; index < program.inputs.size(); ++index) {
    const InputSpec& input = program.inputs[index];
    if (input.kind != InputSpec::Kind::weight) continue;
    const bool from_state_dict =
        state_dict.contains(input.name) && (in_state_dict[index] || !constants.contains(input.name));
    const Weights& group = from_state_dict ? state_dict : constants;
    const auto found = group.find(input.name);
    program.weights[input.name] =
        found != group.end() ? found->second : Weight{.problem = "it is missing from the file"};
  }
  program.example_inputs = read_examples(archive, paths.examples, program);
  return std::move(program);
}

}  // namespace

Program read(const Bytes& file) {
  if (!zip::starts_like_zip(file)) throw not_an_export(file);
  try {
    Program program = read_archive(file);
    file.release();  // The JSON's pages, and those of weights that the system mapped along with a header.
    return program;
  } catch (Error& error) {
    if (error.remedy.empty()) error.remedy = save_again;
    throw;
  }
}

}  // namespace ptec::pt2
