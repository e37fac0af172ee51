#include "core/isolation/region.hpp"

#include <algorithm>

#include "core/execute/model.hpp"
#include "core/os/float_mode.hpp"
#include "core/plan/planner.hpp"

namespace tenon {

void for_each_symbol(const Graph& graph, const std::function<void(const Symbol&)>& visit) {
  const auto visit_sizes = [&](std::span<const Dim> sizes) {
    for (const Dim& size : sizes) {
      size.for_each_symbol(visit);
    }
  };
  for (const GraphValue& value : graph.values) {
    visit_sizes(value.type.shape.value_or(Shape()));
    visit_sizes(value.type.contents.value_or(Shape()));
  }
  for (const Node& node : graph.nodes) {
    for (const Fact& fact : node.facts) {
      visit_sizes(fact.values);
    }
  }
}

SymbolTable symbols_around(const Graph& graph) {
  SymbolTable symbols;
  for_each_symbol(graph, [&](const Symbol& symbol) { symbols.count = std::max(symbols.count, symbol.id + 1); });
  return symbols;
}

struct Region::Runner {
  explicit Runner(const Region& region)
      : workspace(region.platform_),
        executor(region.compiled_, workspace),
        stays_on_device(region.graph().outputs.size()) {}

  Workspace workspace;
  Executor executor;
  std::vector<bool> stays_on_device;
};

Region::Region(const Platform& platform, const PlacementPolicy& policy, Graph graph)
    : platform_(std::shared_ptr<const void>(), &platform) {
  TypedGraph typed{.symbols = symbols_around(graph)};
  typed.graph = std::move(graph);
  compiled_ = compile_typed(platform_, policy, std::move(typed), {.makes_assumptions = false});
}

Region::~Region() = default;

void Region::prepare(Bindings bindings, std::span<const Integers> shapes) const {
  const Segment& segment = compiled_->main->segments().front();
  if (!segment.read_by_rules.empty()) {
    return;
  }
  PlanRequest request{.to_host = std::vector<bool>(segment.outgoing.size(), true)};
  for (const ValueId value : segment.incoming) {
    request.arrivals.push_back({shapes[std::ranges::find(graph().inputs, value) - graph().inputs.begin()]});
  }
  Integers numbers(bindings.begin(), bindings.end());
  numbers.resize(compiled_->symbols.count, -1);
  plan_segment(*compiled_->main, segment, request, numbers);
}

void Region::run(Bindings bindings, std::span<const Value> inputs, std::span<Value> outputs, const Watch* watch,
                 std::uint64_t epoch) const {
  std::list<Runner> taken;
  if (const BriefLock lock(this); !idle_.empty()) {
    taken.splice(taken.begin(), idle_, idle_.begin());
  }
  // One whose run throws is dropped, with the memory that it holds on a device.
  Runner& runner = taken.empty() ? taken.emplace_back(*this) : taken.front();
  const std::span<std::int64_t> numbers = runner.executor.bindings();
  std::ranges::copy(bindings.first(std::min(bindings.size(), numbers.size())), numbers.begin());
  runner.workspace.reset(epoch);
  runner.workspace.set_watch(watch);
  const FloatModeScope float_mode_scope(platform_->config.flush_denormals);
  runner.executor.run(inputs, outputs, runner.stays_on_device);
  const BriefLock lock(this);
  idle_.splice(idle_.begin(), taken);
}

}  // namespace tenon
