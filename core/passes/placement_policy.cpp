#include "core/passes/placement_policy.hpp"

#include <algorithm>
#include <cctype>

#include "core/graph/suggestion.hpp"

namespace tenon {
namespace {

/// In the pattern, * stands for any text.
bool matches(std::string_view pattern, std::string_view name) {
  std::size_t in_pattern = 0;
  std::size_t in_name = 0;
  std::size_t star = std::string_view::npos;
  std::size_t resume = 0;
  while (in_name < name.size()) {
    if (in_pattern < pattern.size() && pattern[in_pattern] == '*') {
      star = in_pattern++;
      resume = in_name;
    } else if (in_pattern < pattern.size() && pattern[in_pattern] == name[in_name]) {
      ++in_pattern;
      ++in_name;
    } else if (star != std::string_view::npos) {
      in_pattern = star + 1;
      in_name = ++resume;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', in_pattern) == std::string_view::npos;
}

bool matches_any(std::string_view pattern, const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return std::ranges::any_of(node.origins, [&](const std::string& name) { return matches(pattern, name); }) ||
           std::ranges::any_of(node.subgraphs,
                               [&](const Subgraph& inner) { return matches_any(pattern, *inner.graph); });
  });
}

bool same_but_for_case(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, [](unsigned char first, unsigned char second) {
    return std::tolower(first) == std::tolower(second);
  });
}

std::string operator_named(const OpRegistry& registry, const std::string& name) {
  std::vector<std::string> known;
  for (const Definition& definition : registry.definitions()) {
    if (same_but_for_case(definition.name, name)) {
      return definition.name;
    }
    known.push_back(definition.name);
  }
  invalid("placement names the operator \"{}\", which is not defined{}", name, suggestion(name, known));
}

/// Null for a listed backend that is optional and did not start.
const Backend* backend_named(const Config& config, const std::deque<Backend>& started, const std::string& name) {
  const auto is_named = [&](const std::string& other) { return same_but_for_case(other, name); };
  if (const auto backend = std::ranges::find_if(started, is_named, &Backend::name); backend != started.end()) {
    return &*backend;
  }
  if (std::ranges::none_of(config.backends, is_named)) {
    invalid("placement names the backend \"{}\", which is not among the listed backends{}", name,
            suggestion(name, config.backends));
  }
  return nullptr;
}

}  // namespace

PlacementPolicy::PlacementPolicy(const Config& config, const Plugins& plugins, const Host& host) : host_(&host) {
  for (const Backend& backend : plugins.backends()) {
    backends_.push_back(&backend);
  }
  for (const auto& [op, backend] : config.op_placement) {
    by_op_.emplace_back(operator_named(plugins.operators(), op), backend_named(config, plugins.backends(), backend));
  }
  for (const auto& [pattern, backend] : config.node_placement) {
    by_node_.emplace_back(pattern, backend_named(config, plugins.backends(), backend));
  }
  std::ranges::stable_sort(by_node_, std::greater(), [](const auto& rule) { return rule.first.size(); });
}

PlacementPolicy PlacementPolicy::on_host() const {
  PlacementPolicy policy = *this;
  policy.by_op_.clear();
  policy.by_node_.clear();
  std::erase_if(policy.backends_, [](const Backend* backend) { return !backend->is_on_host(); });
  return policy;
}

PlacementPolicy PlacementPolicy::on_device(const Backend* device) const {
  PlacementPolicy policy = on_host();
  if (device != nullptr) {
    policy.backends_.insert(policy.backends_.begin(), device);
  }
  std::ranges::copy_if(by_op_, std::back_inserter(policy.by_op_), [&](const auto& rule) {
    return std::ranges::find(policy.backends_, rule.second) != policy.backends_.end();
  });
  return policy;
}

PlacementPolicy PlacementPolicy::replacing(const Backend& listed, const Backend& replacement) const {
  PlacementPolicy policy = *this;
  std::ranges::replace(policy.backends_, &listed, &replacement);
  for (Rules* rules : {&policy.by_op_, &policy.by_node_}) {
    for (auto& [name, backend] : *rules) {
      backend = backend == &listed ? &replacement : backend;
    }
  }
  return policy;
}

const Backend* PlacementPolicy::pinned(const Node& node) const {
  for (const auto& [pattern, backend] : by_node_) {
    if (std::ranges::any_of(node.origins, [&](const std::string& name) { return matches(pattern, name); })) {
      return backend;
    }
  }
  const auto rule = std::ranges::find(by_op_, node.op, &Rules::value_type::first);
  return rule != by_op_.end() ? rule->second : nullptr;
}

std::vector<std::string> PlacementPolicy::unmatched_patterns(const Graph& graph) const {
  std::vector<std::string> patterns;
  for (const auto& [pattern, backend] : by_node_) {
    if (!matches_any(pattern, graph)) {
      patterns.push_back(pattern);
    }
  }
  return patterns;
}

std::vector<Candidate> PlacementPolicy::candidates(const Node& node, const Backend* only) const {
  std::vector<Candidate> found;
  for (const Backend* backend : backends_) {
    if (node.definition != nullptr && (only == nullptr || only == backend)) {
      for (const Kernel* kernel : backend->kernels_for(*node.definition, node.revision)) {
        found.push_back({backend, kernel});
      }
    }
  }
  return found;
}

std::optional<std::string> PlacementPolicy::refusal(const Kernel& kernel, const Node& node,
                                                    const TypeSource& types) const {
  if (kernel.table.supports == nullptr) {
    return std::nullopt;
  }
  GraphViews views(host_);
  ErrorSink error;
  const tenon_status status =
      kernel.table.supports(kernel.table.user, kernel.instance, views.node(node, types), &error);
  if (status == TENON_UNSUPPORTED) {
    return error.text().empty() ? "no reason given" : error.text();
  }
  error.check(status);
  return std::nullopt;
}

bool needs_kernel(const Node& node) { return node.fused || node.definition->execution == Execution::kernel; }

}  // namespace tenon
