#include "core/passes/placement_policy.hpp"

#include <algorithm>
#include <cctype>

#include "core/files/config_text.hpp"
#include "core/graph/suggestion.hpp"
#include "core/loader/supervisor.hpp"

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

/// Nothing for a name that may be a fusion's, which only a model can show.
std::optional<std::string> operator_named(const Plugins& plugins, const std::string& name) {
  std::vector<std::string> known;
  for (const Definition& definition : plugins.operators().definitions()) {
    if (same_but_for_case(definition.name, name)) {
      return definition.name;
    }
    known.push_back(definition.name);
  }
  const std::string nearest = name.find('+') == std::string::npos ? suggestion(name, known) : "";
  const auto has_passes = [](const Backend& backend) { return !backend.passes.empty(); };
  if (!nearest.empty() || std::ranges::none_of(plugins.backends(), has_passes)) {
    invalid("placement names the operator \"{}\", which is not defined{}", name, nearest);
  }
  return std::nullopt;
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

/// From "NAME", or from "!NAME, !OTHER" for any backend but those.
Pin parse_pin(const Config& config, const std::deque<Backend>& started, const std::string& text) {
  const std::vector<std::string> names = parse_names(text);
  Pin pin;
  for (const std::string& name : names) {
    if (name.starts_with('!')) {
      if (const Backend* backend = backend_named(config, started, name.substr(1))) {
        pin.excluded.push_back(backend);
      }
    } else if (names.size() == 1) {
      pin.only = backend_named(config, started, name);
    } else {
      invalid(R"(placement names "{}"; name one backend, or those to avoid, as in "!first, !second")", text);
    }
  }
  return pin;
}

}  // namespace

bool Pin::allows(const Backend& backend) const {
  return (only == nullptr || only == &backend) && std::ranges::count(excluded, &backend) == 0;
}

void Pin::narrow(const Pin& weaker) {
  fusion = fusion.empty() ? weaker.fusion : fusion;
  if (only != nullptr) {
    return;
  }
  only = weaker.only != nullptr && allows(*weaker.only) ? weaker.only : nullptr;
  for (const Backend* backend : weaker.excluded) {
    if (allows(*backend)) {
      excluded.push_back(backend);
    }
  }
}

PlacementPolicy::PlacementPolicy(const Config& config, const Plugins& plugins, const Host& host) : host_(&host) {
  for (const Backend& backend : plugins.backends()) {
    backends_.push_back(&backend);
  }
  for (const auto& [name, backends] : config.op_placement) {
    const std::optional<std::string> op = operator_named(plugins, name);
    (op ? by_op_ : by_fusion_).emplace_back(op.value_or(name), parse_pin(config, plugins.backends(), backends));
  }
  for (const auto& [pattern, backends] : config.node_placement) {
    by_node_.emplace_back(pattern, parse_pin(config, plugins.backends(), backends));
  }
  std::ranges::stable_sort(by_node_, std::greater(), [](const auto& rule) { return rule.first.size(); });
}

PlacementPolicy PlacementPolicy::on_host() const {
  PlacementPolicy policy = *this;
  policy.by_op_.clear();
  policy.by_fusion_.clear();
  policy.by_node_.clear();
  std::erase_if(policy.backends_, [](const Backend* backend) { return backend->device_kind != "cpu"; });
  return policy;
}

PlacementPolicy PlacementPolicy::on_device(const Backend* device) const {
  PlacementPolicy policy = on_host();
  if (device != nullptr) {
    policy.backends_.insert(policy.backends_.begin(), device);
  }
  std::ranges::copy_if(by_op_, std::back_inserter(policy.by_op_), [&](const auto& rule) {
    return rule.second.only == nullptr || std::ranges::count(policy.backends_, rule.second.only) > 0;
  });
  return policy;
}

PlacementPolicy PlacementPolicy::replacing(const Backend& listed, const Backend& replacement) const {
  PlacementPolicy policy = *this;
  std::ranges::replace(policy.backends_, &listed, &replacement);
  for (Rules* rules : {&policy.by_op_, &policy.by_fusion_, &policy.by_node_}) {
    for (auto& [name, pin] : *rules) {
      pin.only = pin.only == &listed ? &replacement : pin.only;
      std::ranges::replace(pin.excluded, &listed, &replacement);
    }
  }
  return policy;
}

PlacementPolicy PlacementPolicy::without(const Backend& backend) const {
  PlacementPolicy policy = *this;
  std::erase(policy.backends_, &backend);
  for (Rules* rules : {&policy.by_op_, &policy.by_fusion_, &policy.by_node_}) {
    for (auto& [name, pin] : *rules) {
      pin.only = pin.only == &backend ? nullptr : pin.only;
    }
  }
  return policy;
}

Pin PlacementPolicy::pin_of(const Node& node) const {
  for (const auto& [name, pin] : node.fused ? std::span(by_fusion_) : std::span<const Rules::value_type>()) {
    if (same_but_for_case(name, node.op)) {
      return {pin.only, pin.excluded, name};
    }
  }
  for (const auto& [pattern, pin] : node.fused ? std::span<const Rules::value_type>() : std::span(by_node_)) {
    if (std::ranges::any_of(node.origins, [&](const std::string& name) { return matches(pattern, name); })) {
      return pin;
    }
  }
  const auto rule = std::ranges::find(by_op_, node.op, &Rules::value_type::first);
  return rule != by_op_.end() ? rule->second : Pin();
}

std::vector<std::string> PlacementPolicy::fusion_names() const {
  std::vector<std::string> names;
  std::ranges::transform(by_fusion_, std::back_inserter(names), &Rules::value_type::first);
  return names;
}

std::vector<std::string> PlacementPolicy::unmatched_patterns(const Graph& graph) const {
  std::vector<std::string> patterns;
  for (const auto& [pattern, pin] : by_node_) {
    if (!matches_any(pattern, graph)) {
      patterns.push_back(pattern);
    }
  }
  return patterns;
}

std::vector<Candidate> PlacementPolicy::candidates(const Node& node, const Pin& pin) const {
  std::vector<Candidate> found;
  for (const Backend* backend : backends_) {
    if (node.definition != nullptr && pin.allows(*backend)) {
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
  const KernelScope scope(node);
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
