#include "formats/pt2/tree.h"

#include <algorithm>

#include "base/parse.h"

namespace ptec::pt2 {
namespace {

// A key is repeated for every leaf under it, so without a limit a small file could ask for gigabytes.
constexpr size_t longest_leaf_name = 256;

// A container of the user's own may keep anything as its context, and then has no keys.
std::vector<std::string> keys_of(Json spec, Json graph_module) {
  try {
    Json context = spec["context"];
    if (text_of(spec["type"]) == "collections.namedtuple")
      return key_list(graph_module["treespec_namedtuple_fields"][text_of(context)]["field_names"]);
    simdjson::dom::parser parser;
    if (context.is_string()) context = parse_json(parser, text_of(context));
    if (context.is_object()) context = context["dict_context"];  // Of a defaultdict.
    if (!context.is_array()) return {};
    // A dataclass lists the fields that are set, and then those that are None.
    return key_list(context.at(0).is_array() ? Json(context.at(0)) : context);
  } catch (const simdjson::simdjson_error&) {
    return {};
  }
}

Tree read_subtree(Json spec, Json graph_module, size_t& leaves) {
  if (!optional_field(spec, "type")) return {.leaf = leaves++};
  Tree tree{.keys = keys_of(spec, graph_module)};
  for (const Json child : JsonArray(spec["children_spec"]))
    tree.children.push_back(read_subtree(child, graph_module, leaves));
  return tree;
}

struct LeafPath {
  std::string positions;  // Those ahead of the first key.
  std::string rest;
};

std::string dotted(const std::string& path, const std::string& step) {
  return (path.empty() ? step : path + '.' + step).substr(0, longest_leaf_name);
}

void add_leaf_paths(const Tree& tree, const LeafPath& path, std::vector<LeafPath>& paths) {
  if (tree.leaf) paths.push_back(path);
  const bool has_keys = tree.keys.size() == tree.children.size();
  for (size_t k = 0; k < tree.children.size(); ++k) {
    LeafPath longer = path;
    std::string& part = has_keys || !path.rest.empty() ? longer.rest : longer.positions;
    part = dotted(part, has_keys ? tree.keys[k] : std::to_string(k));
    add_leaf_paths(tree.children[k], longer, paths);
  }
}

}  // namespace

const Tree* Tree::child(const std::string& key) const {
  size_t position = std::ranges::find(keys, key) - keys.begin();
  if (position == keys.size() && !parse_number(key, position)) return nullptr;
  return position < children.size() ? &children[position] : nullptr;
}

Tree read_tree(std::string_view spec, Json graph_module, size_t& leaves) {
  simdjson::dom::parser parser;
  return read_subtree(parse_json(parser, spec).at(1), graph_module, leaves);
}

std::vector<std::string> key_list(Json list) {
  std::vector<std::string> keys;
  for (const Json key : JsonArray(list))
    keys.push_back(key.is_string() ? std::string(text_of(key)) : simdjson::minify(key));
  return keys;
}

std::vector<std::string> leaf_names(const Tree& tree) {
  std::vector<LeafPath> paths;
  add_leaf_paths(tree, {}, paths);
  std::map<std::string, int> counts;
  for (const LeafPath& path : paths) ++counts[path.rest];
  std::vector<std::string> names;
  for (const auto& [positions, rest] : paths)
    names.push_back(rest.empty() || counts[rest] == 1 ? rest : dotted(positions, rest));
  return names;
}

}  // namespace ptec::pt2
