#include "core/plan/placement_review.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "core/graph/suggestion.hpp"
#include "core/passes/dataflow.hpp"

namespace tenon {
namespace {

/// A device that leaves a step or two to the host is usual, and usually still gains.
constexpr std::size_t fewest_warned_detours = 4;
constexpr std::size_t most_named_operators = 5;

void require_named_fusions(const Schedule& main) {
  const std::vector<std::string> wanted = main.graph_context().policy.fusion_names();
  if (wanted.empty()) {
    return;
  }
  std::set<std::string_view> obeyed;
  std::vector<std::string> made;
  for_each_schedule(main, [&](const Schedule& schedule, bool /*is_repeated*/) {
    for (std::size_t position = 0; position < schedule.operation_count(); ++position) {
      obeyed.insert(schedule.operation(position).pin().fusion);
      made.push_back(schedule.operation(position).node().op);
    }
  });
  for (const std::string& name : wanted) {
    if (!obeyed.contains(name)) {
      invalid("placement names \"{}\", which is neither an operator nor a fusion in this model{}", name,
              suggestion(name, made));
    }
  }
}

/// A detour is a stretch on the host whose input comes from a device, and whose result goes back to one.
struct Detours {
  /// How many follow one another in a call, where the config did not ask for them.
  std::size_t in_a_row = 0;
  bool is_in_loop = false;
  const Backend* device = nullptr;
  /// The operators that run in them, and how many nodes each has there.
  std::map<std::string, std::size_t> operators;
};

/// What lies on the way to a value.
struct Route {
  std::size_t detours = 0;
  /// The last device, and whether the way has left it since.
  const Backend* device = nullptr;
  bool has_left = false;
};

/// An isolated one is on the host to the planner, and its worker crosses all the same.
bool is_device(const Backend* backend) { return backend != nullptr && backend->device_kind != "cpu"; }

/// The inputs whose elements come from other steps. Sizes are known with no copy.
std::vector<ValueId> computed_inputs(const Graph& graph, const Node& node) {
  std::vector<ValueId> inputs = present(node.inputs);
  std::erase_if(inputs, [&](ValueId input) { return graph.type(input).contents.has_value(); });
  return inputs;
}

void add_detours(const Schedule& schedule, bool is_repeated, Detours& found) {
  const Graph& graph = schedule.graph();
  std::vector<Route> routes(graph.values.size());
  std::vector<bool> leaves_device(schedule.operation_count());
  std::size_t longest = 0;
  for (std::size_t position = 0; position < schedule.operation_count(); ++position) {
    const Operation& operation = schedule.operation(position);
    const Backend* backend = operation.choice().backend;
    Route route;
    for (const ValueId input : computed_inputs(graph, operation.node())) {
      const auto rank = [](const Route& way) { return std::tuple(way.detours, way.has_left, way.device != nullptr); };
      route = std::max(route, routes[input],
                       [&](const Route& left, const Route& right) { return rank(left) < rank(right); });
    }
    if (is_device(backend)) {
      route = {route.detours + (route.has_left ? 1 : 0), backend, false};
      found.device = route.detours > longest ? backend : found.device;
      longest = std::max(longest, route.detours);
    } else if (backend != nullptr && route.device != nullptr) {
      leaves_device[position] = !operation.pin().is_set();
      route.has_left = route.has_left || leaves_device[position];
    }
    for (const ValueId output : present(operation.node().outputs)) {
      routes[output] = route;
    }
  }
  found.in_a_row += longest;
  found.is_in_loop = found.is_in_loop || (is_repeated && longest > 0);

  std::vector<bool> reaches_device(graph.values.size());
  for (const std::size_t position :
       std::views::iota(std::size_t{0}, schedule.operation_count()) | std::views::reverse) {
    const Operation& operation = schedule.operation(position);
    const Backend* backend = operation.choice().backend;
    const bool returns =
        std::ranges::any_of(present(operation.node().outputs), [&](ValueId output) { return reaches_device[output]; });
    if (returns && leaves_device[position]) {
      ++found.operators[operation.node().op];
    }
    for (const ValueId input : computed_inputs(graph, operation.node())) {
      reaches_device[input] = reaches_device[input] || returns || is_device(backend);
    }
  }
}

std::string most_frequent(const std::map<std::string, std::size_t>& counts) {
  std::vector<std::pair<std::string, std::size_t>> ranked(counts.begin(), counts.end());
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<std::string, std::size_t>::second);
  std::vector<std::string> named;
  for (const auto& [op, count] : ranked | std::views::take(most_named_operators)) {
    named.push_back(fmt::format("{} ({} step{})", op, count, count > 1 ? "s" : ""));
  }
  return fmt::format("{}{}", fmt::join(named, ", "), named.size() < ranked.size() ? " and more" : "");
}

void warn_of_detours(const Schedule& main) {
  const PlacementPolicy& policy = main.graph_context().policy;
  if (std::ranges::none_of(policy.backends(), is_device)) {
    return;
  }
  Detours detours;
  for_each_schedule(main,
                    [&](const Schedule& schedule, bool is_repeated) { add_detours(schedule, is_repeated, detours); });
  if (detours.in_a_row >= fewest_warned_detours || detours.is_in_loop) {
    const std::string often =
        detours.is_in_loop ? "in each iteration of a loop" : fmt::format("{} times", detours.in_a_row);
    policy.host().write_log(
        LogLevel::warning,
        fmt::format("a call crosses from {} to the host and back {}, for {}. That may be slower than the host alone; "
                    "`tenon tune` measures it and writes a config",
                    detours.device->name, often, most_frequent(detours.operators)));
  }
}

}  // namespace

void review_placement(const Schedule& main) {
  require_named_fusions(main);
  warn_of_detours(main);
}

}  // namespace tenon
