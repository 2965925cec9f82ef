// The graph and its signature, from JSON.
#include <algorithm>
#include <cmath>

#include "formats/pt2/json.h"
#include "formats/pt2/origin.h"
#include "formats/pt2/sympy.h"
#include "formats/pt2/tree.h"

namespace ptec::pt2 {
namespace {

constexpr int64_t strided_layout = 7;

struct ScalarType {
  int64_t code;
  std::optional<DType> dtype;
  std::string_view foreign_name;
};
constexpr ScalarType scalar_types[] = {
    {1, DType::u8},
    {2, DType::i8},
    {3, DType::i16},
    {4, DType::i32},
    {5, DType::i64},
    {6, DType::f16},
    {7, DType::f32},
    {8, DType::f64},
    {9, {}, "complex32"},
    {10, DType::c64},
    {11, DType::c128},
    {12, DType::boolean},
    {13, DType::bf16},
    {28, {}, "uint16"},
    {29, {}, "float8_e4m3fn"},
    {30, {}, "float8_e5m2"},
    {31, {}, "float8_e4m3fnuz"},
    {32, {}, "float8_e5m2fnuz"},
    {33, {}, "float8_e8m0fnu"},
    {34, {}, "uint32"},
    {35, {}, "uint64"},
};

// A dtype, or else its name.
std::pair<std::optional<DType>, std::string> read_dtype(Json code) {
  const ScalarType* found = std::ranges::find(scalar_types, int64_t(code), &ScalarType::code);
  if (found == std::end(scalar_types)) return {std::nullopt, fmt::format("number {}", int64_t(code))};
  return {found->dtype, std::string(found->foreign_name)};
}

// A union is an object with one key.
simdjson::dom::key_value_pair read_union(Json json) {
  const JsonObject object(json);
  if (object.size() != 1) throw simdjson::simdjson_error(simdjson::INCORRECT_TYPE);
  return *object.begin();
}

std::string string_at(Json object, std::string_view key) { return std::string(text_of(object[key])); }

template <class Read>
auto read_each(Json json, Read read) {
  const JsonArray array(json);
  std::vector<decltype(read(json))> items;
  items.reserve(array.size());
  for (const Json item : array) items.push_back(read(item));
  return items;
}

double read_real(Json number) {
  if (!number.is_string()) return double(number);
  const std::string_view text = text_of(number);
  if (text == "NaN") return NAN;
  if (text == "Infinity") return INFINITY;
  if (text == "-Infinity") return -INFINITY;
  throw simdjson::simdjson_error(simdjson::NUMBER_ERROR);
}

Expr read_expr(std::string_view text) {
  std::optional<Expr> expr = parse_sympy(text);
  return expr ? std::move(*expr) : Expr{.kind = Expr::Kind::call, .name = std::string(text)};
}

// A SymInt, SymFloat or SymBool.
Expr read_scalar(Json json) {
  const auto [tag, value] = read_union(json);
  if (tag == "as_int") return {.integer = int64_t(value)};
  if (tag == "as_expr") return read_expr(text_of(value["expr_str"]));
  if (tag == "as_bool") return {.integer = bool(value)};
  if (tag == "as_float") return {.kind = Expr::Kind::real, .real = read_real(value)};
  return {.kind = Expr::Kind::call, .name = std::string(tag)};
}

Graph read_graph(Json json);
Argument read_argument(Json json);

Argument read_tensor(Json json) { return Ref{Ref::Kind::tensor, string_at(json, "name")}; }
Argument read_float(Json json) { return read_real(json); }
Argument read_string(Json json) { return std::string(text_of(json)); }

Argument read_int(Json json) {
  if (json.is_int64()) return int64_t(json);
  if (json.is_bool()) return bool(json);  // To Python a bool is an int, so it may turn up in a list of them.
  return Unknown{"an integer that does not fit 64 bits"};
}

Argument read_bool(Json json) { return bool(json); }

template <Ref::Kind kind>
Argument read_symbolic(Json json) {
  const auto [tag, value] = read_union(json);
  return tag == "as_name" ? Ref{kind, std::string(text_of(value))} : read_argument(json);
}

template <Argument (*read)(Json)>
Argument read_list(Json json) {
  return read_each(json, read);
}

Argument read_scalar_type(Json json) {
  const auto [dtype, name] = read_dtype(json);
  return dtype ? Argument(*dtype) : Unknown{"the dtype " + name};
}

Argument read_memory_format(Json json) {
  const int64_t code(json);
  if (code < 1 || code > 4) return Unknown{fmt::format("memory format number {}", code)};
  return static_cast<MemoryFormat>(code - 1);
}

struct ArgumentTag {
  std::string_view tag;
  Argument (*read)(Json);
};
// The commonest come first.
constexpr ArgumentTag argument_tags[] = {
    {"as_tensor", read_tensor},
    {"as_int", read_int},
    {"as_ints", read_list<read_int>},
    {"as_float", read_float},
    {"as_bool", read_bool},
    {"as_none", [](Json) -> Argument { return None{}; }},
    {"as_scalar_type", read_scalar_type},
    {"as_device", [](Json) -> Argument { return Placement{}; }},
    {"as_layout",
     [](Json json) { return int64_t(json) == strided_layout ? Argument(Placement{}) : Unknown{"a sparse layout"}; }},
    {"as_tensors", read_list<read_tensor>},
    {"as_sym_int", read_symbolic<Ref::Kind::sym_int>},
    {"as_sym_ints", read_list<read_symbolic<Ref::Kind::sym_int>>},
    {"as_sym_float", read_symbolic<Ref::Kind::sym_float>},
    {"as_sym_floats", read_list<read_symbolic<Ref::Kind::sym_float>>},
    {"as_sym_bool", read_symbolic<Ref::Kind::sym_bool>},
    {"as_sym_bools", read_list<read_symbolic<Ref::Kind::sym_bool>>},
    {"as_floats", read_list<read_float>},
    {"as_bools", read_list<read_bool>},
    {"as_string", read_string},
    {"as_strings", read_list<read_string>},
    {"as_memory_format", read_memory_format},
    {"as_optional_tensor", read_argument},
    {"as_optional_tensors", read_list<read_argument>},
    {"as_nested_tensors", read_list<read_list<read_tensor>>},
    {"as_int_lists", read_list<read_list<read_int>>},
    {"as_float_lists", read_list<read_list<read_float>>},
    {"as_complex", [](Json json) -> Argument { return Complex{read_real(json["real"]), read_real(json["imag"])}; }},
    {"as_graph", [](Json json) -> Argument { return std::make_shared<const Graph>(read_graph(json["graph"])); }},
    {"as_operator", [](Json json) -> Argument { return Unknown{fmt::format("the operator {}", text_of(json))}; }},
    {"as_custom_obj", [](Json json) -> Argument { return Unknown{"an object of " + string_at(json, "class_fqn")}; }},
    {"as_string_to_argument", [](Json) -> Argument { return Unknown{"a dict"}; }},
};

Argument read_argument(Json json) {
  const auto [tag, value] = read_union(json);
  for (const ArgumentTag& known : argument_tags)
    if (known.tag == tag) return known.read(value);
  return Unknown{fmt::format("a value tagged {}", tag)};
}

Node read_node(Json json) {
  std::string_view target = text_of(json["target"]);
  if (constexpr std::string_view prefix = "torch.ops."; target.starts_with(prefix)) target.remove_prefix(prefix.size());
  const auto read_input = [](Json input) { return std::pair(string_at(input, "name"), read_argument(input["arg"])); };
  Node node{.target = std::string(target),
            .inputs = read_each(json["inputs"], read_input),
            .outputs = read_each(json["outputs"], read_argument)};
  if (const auto metadata = optional_field(json, "metadata")) {
    if (const auto stack = optional_field(*metadata, "nn_module_stack"))
      node.module = innermost_module(text_of(*stack));
    if (const auto trace = optional_field(*metadata, "stack_trace")) node.source = innermost_source(text_of(*trace));
  }
  return node;
}

// Of branches and loops, counting this graph.
uint64_t depth_of(const Graph& graph) {
  uint64_t below = 0;
  for (const Node& node : graph.nodes)
    for (const auto& [name, input] : node.inputs)
      if (const auto* body = input.as<std::shared_ptr<const Graph>>()) below = std::max(below, depth_of(**body));
  return below + 1;
}

// The JSON parser has bounded the recursion.
Graph read_graph(Json json) {
  Graph graph{.inputs = read_each(json["inputs"], read_argument),
              .outputs = read_each(json["outputs"], read_argument),
              .nodes = read_each(json["nodes"], read_node)};
  const JsonObject tensors = json["tensor_values"];
  graph.tensors.reserve(tensors.size());
  for (const auto [name, meta] : tensors) graph.tensors.emplace(name, read_tensor_meta(meta));
  for (const std::string_view table : {"sym_int_values", "sym_float_values", "sym_bool_values"})
    if (const auto scalars = optional_field(json, table))
      for (const auto [name, scalar] : JsonObject(*scalars)) graph.scalars.emplace(name, read_scalar(scalar));
  return graph;
}

Error unknown_spec(std::string_view side, std::string_view tag) {
  return Error("the program has an unknown kind of {}, {}", side, tag).help("export it with torch 2.5 to 2.16");
}

InputSpec read_input_spec(Json json) {
  using enum InputSpec::Kind;
  const auto [tag, spec] = read_union(json);
  if (tag == "parameter") return {weight, string_at(spec, "parameter_name")};
  if (tag == "buffer") return {weight, string_at(spec, "buffer_name")};
  if (tag == "tensor_constant") return {weight, string_at(spec, "tensor_constant_name")};
  if (tag == "constant_input") return {constant, string_at(spec, "name")};
  if (tag == "custom_obj") return {object, string_at(spec["arg"], "name")};
  if (tag == "token") return {token, string_at(spec["arg"], "name")};
  if (tag != "user_input") throw unknown_spec("input", tag);
  const Argument argument = read_argument(spec["arg"]);
  if (const Ref* ref = argument.as<Ref>()) return {user, ref->name};
  return {argument.as<Unknown>() ? object : constant, ""};
}

bool is_in_state_dict(Json json) {
  const auto [tag, spec] = read_union(json);
  return tag == "parameter" || (tag == "buffer" && bool(spec["persistent"]));
}

OutputSpec read_output_spec(Json json) {
  using enum OutputSpec::Kind;
  const auto [tag, spec] = read_union(json);
  if (tag == "user_output") return {user};
  if (tag == "buffer_mutation") return {weight_mutation, string_at(spec, "buffer_name")};
  if (tag == "parameter_mutation") return {weight_mutation, string_at(spec, "parameter_name")};
  if (tag == "user_input_mutation") return {input_mutation, string_at(spec, "user_input_name")};
  if (tag == "token") return {token};
  if (tag == "loss_output" || tag.starts_with("gradient_to_")) return {training};
  throw unknown_spec("output", tag);
}

// Older releases write an infinity as a number next to the largest there is. That of a float symbol is not kept.
std::optional<int64_t> read_bound(Json range, std::string_view key) {
  const std::optional<Json> field = optional_field(range, key);
  if (!field || !field->is_int64()) return std::nullopt;
  const int64_t bound(*field);
  return bound >= INT64_MAX - 1 || bound <= INT64_MIN + 2 ? std::nullopt : std::optional(bound);
}

void check_schema(Json root, const std::string& torch_version) {
  const Json version = root["schema_version"];
  const int64_t major = version.is_object() ? int64_t(version["major"]) : int64_t(version);
  if (major == 7 || major == 8) return;
  Error error("the program is in version {} of torch.export's format, and ptec reads 7 and 8", major);
  if (!torch_version.empty()) error.notes.push_back("it was saved by torch " + torch_version);
  throw std::move(error).help("export it with torch 2.5 to 2.16");
}

// Nothing if the spec is missing or cannot be read, which does not keep a model from running.
std::vector<std::string> own_output_names(const Program& program, Json graph_module) {
  try {
    size_t leaves = 0;
    return leaf_names(read_tree(program.out_spec, graph_module, leaves));
  } catch (const simdjson::simdjson_error&) {
    return {};
  }
}

void name_outputs(Program& program, Json graph_module) {
  const std::vector<std::string> names = own_output_names(program, graph_module);
  const bool fit = std::ranges::count(program.outputs, OutputSpec::Kind::user, &OutputSpec::kind) == std::ssize(names);
  auto next = names.begin();
  for (size_t k = 0; k < program.outputs.size(); ++k) {
    OutputSpec& output = program.outputs[k];
    if (output.kind != OutputSpec::Kind::user) continue;
    if (fit) output.name = *next++;
    if (const Ref* ref = program.graph.outputs[k].as<Ref>(); ref && output.name.empty()) output.name = ref->name;
  }
}

}  // namespace

TensorMeta read_tensor_meta(Json meta) {
  auto [dtype, foreign_dtype] = read_dtype(meta["dtype"]);
  limits::rank.check(JsonArray(meta["sizes"]).size());
  return {.dtype = dtype,
          .foreign_dtype = std::move(foreign_dtype),
          .sizes = read_each(meta["sizes"], read_scalar),
          .strides = read_each(meta["strides"], read_scalar),
          .offset = read_scalar(meta["storage_offset"]),
          .strided = int64_t(meta["layout"]) == strided_layout};
}

Description read_description(Json root) {
  Program program;
  if (const auto version = optional_field(root, "torch_version")) program.torch_version = text_of(*version);
  check_schema(root, program.torch_version);
  const Json module = root["graph_module"], signature = module["signature"];
  program.graph = read_graph(module["graph"]);
  limits::nesting.check(depth_of(program.graph) - 1);
  program.inputs = read_each(signature["input_specs"], read_input_spec);
  program.outputs = read_each(signature["output_specs"], read_output_spec);
  require(
      program.inputs.size() == program.graph.inputs.size() && program.outputs.size() == program.graph.outputs.size(),
      "the program's signature does not match its graph");
  for (const auto [of, range] : JsonObject(root["range_constraints"]))
    program.ranges.push_back({read_expr(of), read_bound(range, "min_val"), read_bound(range, "max_val")});
  std::optional<Json> root_call;
  for (const Json entry : JsonArray(module["module_call_graph"])) {
    const std::optional<Json> call = optional_field(entry, "signature");
    if (!call || !text_of(entry["fqn"]).empty()) continue;
    program.in_spec = text_of((*call)["in_spec"]);
    program.out_spec = text_of((*call)["out_spec"]);
    root_call = call;
    break;
  }
  name_outputs(program, module);
  program.guards = read_guards(root, root_call, program);
  return {std::move(program), read_each(signature["input_specs"], is_in_state_dict)};
}

}  // namespace ptec::pt2
