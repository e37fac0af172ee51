#include "core/plan/schedule.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>

#include "core/passes/overlap.hpp"
#include "tenon/abi/async.h"

namespace tenon {
namespace {

/// A node can edit a sequence in place only if nothing reads the old one later. So SequenceLength and SequenceAt move
/// in front of the sequence's other consumers where their operands allow, and a Loop that appends stays linear.
void hoist_sequence_reads(Graph& graph) {
  const auto is_read = [](const Node& node) { return node.is("SequenceLength") || node.is("SequenceAt"); };
  if (std::ranges::none_of(graph.nodes, is_read)) {
    return;
  }
  const std::vector<bool> is_mutated = mutated_flags(graph);
  // Node i has rank 2i + 1, which leaves room in front of it.
  std::vector<std::size_t> made_at(graph.values.size());
  std::vector<std::size_t> consumed_at(graph.values.size(), no_index);
  std::multimap<std::size_t, Node> by_rank;
  for (Node& node : graph.nodes) {
    std::size_t rank = 2 * by_rank.size() + 1;
    if (!is_read(node)) {
      for (const ValueId input : present(node.inputs)) {
        consumed_at[input] = std::min(consumed_at[input], rank);
      }
    } else if (!is_mutated[node.inputs.front()] && !is_mutated[node.inputs.back()]) {
      rank = std::min(rank, consumed_at[node.input(0)] - 1);
      rank = std::max({rank, made_at[node.inputs.front()], made_at[node.inputs.back()]});
    }
    for (const ValueId output : present(node.outputs)) {
      made_at[output] = rank;
    }
    by_rank.emplace(rank, std::move(node));
  }
  std::ranges::move(by_rank | std::views::values, graph.nodes.begin());
}

/// Quantised and tied weights were kept for the backends. Those that none claimed would be converted on every call.
std::vector<PlacedNode> place_and_fold(Graph& graph, const CompileSettings& settings) {
  const Movable is_movable(graph);
  std::vector<PlacedNode> placed = place(graph, settings.inference, settings.policy, settings.switches);
  if (settings.evaluate && settings.switches.is_on(pass_names::fold_constants)) {
    std::erase_if(placed, [&](const PlacedNode& left) {
      const bool is_on_host = left.choice.backend == nullptr || left.choice.backend->is_on_host();
      return (is_on_host || left.node.is("Transpose")) && is_movable(left.node) &&
             fold_node(graph, left.node, settings.config.limits.folded_bytes, settings.evaluate);
    });
  }
  return placed;
}

bool is_run_by_core(const Graph& graph, const Node& node) {
  const Execution execution = node.fused ? Execution::kernel : node.definition->execution;
  return execution == Execution::core || (execution == Execution::view && !graph.type(node.input(0)).is_tensor());
}

bool sizes_its_outputs(const Node& node) { return !node.fused && node.definition->is_data_dependent; }

bool is_asynchronous(const Operation& operation) {
  const Kernel* kernel = operation.choice().kernel;
  return kernel != nullptr && (kernel->table.flags & TENON_KERNEL_ASYNC) != 0;
}

/// The inputs whose elements have to exist before the node's rule can run.
std::vector<ValueId> read_by_rule(const Graph& graph, const Node& node) {
  std::vector<ValueId> values;
  for (std::size_t position = 0; node.is_open && position < node.inputs.size(); ++position) {
    const ValueId input = node.inputs[position];
    if (input != no_value && node.definition->signature.input(position)->is_read_by_rule &&
        !graph.type(input).constant && !graph.type(input).contents) {
      values.push_back(input);
    }
  }
  return values;
}

template <typename T>
void sort_unique(std::vector<T>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace

void simplify(Graph& graph, const CompileSettings& settings) {
  const PassSwitches& switches = settings.switches;
  const auto apply = [&](std::string_view name, const auto& pass) {
    if (switches.is_on(name)) {
      pass(graph);
    }
  };
  apply(pass_names::fold_sizes, [](Graph& folded) { fold_sizes(folded); });
  apply(pass_names::drop_copies, drop_copies);
  apply(pass_names::remove_dead, remove_dead);
  apply(pass_names::merge_repeats, merge_repeats);
  if (settings.evaluate) {
    apply(pass_names::fold_constants,
          [&](Graph& folded) { fold_constants(folded, settings.config.limits.folded_bytes, settings.evaluate); });
  }
}

Schedule::Schedule(Graph graph, const CompileSettings& settings, std::size_t& count)
    : graph_(std::move(graph)),
      index_(count++),
      graph_context_{graph_, is_result_, settings.policy},
      reuses_in_place_(settings.switches.is_on(pass_names::reuse_in_place)),
      captures_(settings.switches.is_on(pass_names::capture)) {
  simplify(graph_, settings);
  hoist_sequence_reads(graph_);
  is_mutated_ = mutated_flags(graph_);
  has_mutation_ = std::ranges::count(is_mutated_, true) > 0;
  std::vector<PlacedNode> placed = place_and_fold(graph_, settings);
  if (settings.switches.is_on(pass_names::overlap)) {
    is_sent_ahead_ = order_for_overlap(graph_, placed);
  }
  is_result_ = result_flags(graph_);
  for (PlacedNode& node : placed) {
    operations_.push_back(&own_operations_.emplace_back(std::move(node), graph_context_));
    operations_.back()->create();
    if (settings.progress && is_main()) {
      settings.progress(static_cast<double>(operations_.size()) / static_cast<double>(placed.size()));
    }
  }
  cut_into_segments(settings.config.plan_cache_size);
  trace_values();
  trace_symbols(settings.inference.symbols);
  compile_subgraphs(settings, count);
}

Schedule::Schedule(const Schedule& whole, Pruning pruning, const SymbolTable& symbols, std::size_t plan_cache_size)
    : graph_(whole.graph_),
      index_(whole.index_),
      is_result_(graph_.values.size()),
      is_mutated_(whole.is_mutated_),
      has_mutation_(whole.has_mutation_),
      is_sent_ahead_(whole.is_sent_ahead_),
      // The kernels are shared, so they must go on seeing the results of the whole.
      graph_context_{graph_, whole.is_result_, whole.graph_context_.policy},
      reuses_in_place_(whole.reuses_in_place_),
      captures_(whole.captures_),
      operations_(std::move(pruning.operations)) {
  graph_.checks = std::move(pruning.checks);
  for (const ValueId output : pruning.outputs) {
    is_result_[output] = true;
  }
  cut_into_segments(plan_cache_size);
  trace_values();
  trace_symbols(symbols);
  auto original = whole.segments_.begin();
  for (Segment& segment : segments_) {
    if (segment.is_core && !operation(segment.begin).node().subgraphs.empty()) {
      original = std::find_if(original, whole.segments_.end(), [&](const Segment& other) {
        return other.is_core && &whole.operation(other.begin) == &operation(segment.begin);
      });
      segment.subgraphs = original->subgraphs;
    }
  }
}

Schedule::~Schedule() = default;

void for_each_schedule(const Schedule& schedule, const std::function<void(const Schedule&, bool is_repeated)>& visit,
                       bool is_repeated) {
  visit(schedule, is_repeated);
  for (const Segment& segment : schedule.segments()) {
    for (const std::shared_ptr<const Schedule>& subgraph : segment.subgraphs) {
      if (subgraph) {
        for_each_schedule(*subgraph, visit, is_repeated || !schedule.operation(segment.begin).node().is("If"));
      }
    }
  }
}

void Schedule::forget_plans() const {
  for_each_schedule(*this, [](const Schedule& schedule, bool /*is_repeated*/) {
    for (const Segment& segment : schedule.segments_) {
      segment.plans.clear();
    }
  });
}

void Schedule::cut_into_segments(std::size_t cache_size) {
  std::vector<std::size_t> made_at(graph_.values.size(), no_index);
  bool is_closed = true;
  for (std::size_t position = 0; position < operations_.size(); ++position) {
    const Node& node = operation(position).node();
    const bool is_core = is_run_by_core(graph_, node);
    const std::vector<ValueId> read = is_core ? std::vector<ValueId>() : read_by_rule(graph_, node);
    const auto is_being_made = [&](ValueId value) {
      return made_at[value] != no_index && made_at[value] >= segments_.back().begin;
    };
    if (is_closed || is_core || std::ranges::any_of(read, is_being_made)) {
      segments_.emplace_back(position, cache_size).is_core = is_core;
    }
    Segment& segment = segments_.back();
    segment.end = position + 1;
    segment.read_by_rules.insert(segment.read_by_rules.end(), read.begin(), read.end());
    is_closed = is_core || sizes_its_outputs(node) || is_asynchronous(operation(position));
    for (std::size_t operand = 0; operand < node.inputs.size(); ++operand) {
      if (is_mutated(node.inputs[operand]) && has_effects(node)) {
        made_at[node.inputs[operand]] = position;
      }
    }
    for (const ValueId output : present(node.outputs)) {
      made_at[output] = position;
    }
  }
  // The last segment is a planned one, even if it is empty, so that it can hold the last checks.
  if (is_closed) {
    segments_.emplace_back(operations_.size(), cache_size);
  }
}

void Schedule::trace_values() {
  std::vector<Segment*> maker(graph_.values.size());
  std::vector<Segment*> last_user(graph_.values.size());
  const auto send_out = [&](ValueId value) {
    if (maker[value] != nullptr) {
      maker[value]->outgoing.push_back(value);
    }
  };
  for (Segment& segment : segments_) {
    for (std::size_t position = segment.begin; position < segment.end; ++position) {
      const Node& node = operation(position).node();
      for (const ValueId input : present(node.inputs)) {
        if (maker[input] != &segment && !graph_.type(input).constant) {
          segment.incoming.push_back(input);
          last_user[input] = &segment;
          send_out(input);
        }
      }
      for (const ValueId output : present(node.outputs)) {
        maker[output] = graph_.type(output).constant ? nullptr : &segment;
        if (maker[output] != nullptr && (is_result_[output] || segment.is_core || sizes_its_outputs(node))) {
          last_user[output] = &segment;
          send_out(output);
        }
      }
    }
  }
  for (ValueId value = 0; value < last_user.size(); ++value) {
    if (last_user[value] != nullptr && !is_result_[value]) {
      last_user[value]->released.push_back(value);
    }
  }
  for (Segment& segment : segments_) {
    sort_unique(segment.incoming);
    sort_unique(segment.read_by_rules);
    sort_unique(segment.outgoing);
  }
}

void Schedule::trace_symbols(const SymbolTable& symbols) {
  // By symbol: the position from which it is bound. One that is absent is bound outside this graph.
  std::unordered_map<std::uint32_t, std::size_t> bound_from;
  const auto bind = [&](ValueId value, std::size_t position) {
    for (const std::size_t axis : graph_.values[value].defining_axes) {
      const std::optional<Shape>& shape = graph_.type(value).shape;
      if (const Symbol* symbol = shape ? (*shape)[axis].symbol() : nullptr) {
        std::size_t& known = bound_from.try_emplace(symbol->id, position).first->second;
        known = std::min(known, position);
      }
    }
  };
  for (ValueId value = 0; value < graph_.values.size(); ++value) {
    bind(value, no_index);  // Its node may be gone, and then it is never bound.
  }
  for (const ValueId input : graph_.inputs) {
    bind(input, 0);
  }
  for (std::size_t position = 0; position < operations_.size(); ++position) {
    for (const ValueId output : present(operation(position).node().outputs)) {
      bind(output, position + 1);
    }
  }
  const auto position_of = [&](std::uint32_t symbol) {
    const auto known = bound_from.find(symbol);
    return symbol < symbols.inputs.size() || known == bound_from.end() ? 0 : known->second;
  };

  checks_before_.resize(operations_.size() + 1);
  for (const Check& check : graph_.checks) {
    std::size_t position = 0;
    check.requirement.condition.for_each_symbol(
        [&](const Symbol& symbol) { position = std::max(position, position_of(symbol.id)); });
    if (position != no_index) {
      checks_before_[position].push_back(&check);
    }
  }
  for (Segment& segment : segments_) {
    const std::size_t end = segment.end + (&segment == &segments_.back() ? 1 : 0);
    for (std::size_t position = segment.begin; position < end; ++position) {
      for (const Check* check : checks_before_[position]) {
        check->requirement.condition.for_each_symbol(
            [&](const Symbol& symbol) { segment.symbols.push_back(symbol.id); });
      }
      if (position < segment.end) {
        std::ranges::copy(operation(position).symbols(), std::back_inserter(segment.symbols));
      }
    }
    sort_unique(segment.symbols);
    std::erase_if(segment.symbols, [&](std::uint32_t symbol) { return position_of(symbol) > segment.begin; });
  }
}

void Schedule::compile_subgraphs(const CompileSettings& settings, std::size_t& count) {
  for (Segment& segment : segments_) {
    if (!segment.is_core) {
      continue;
    }
    const Node& node = operation(segment.begin).node();
    for (const Subgraph& subgraph : node.subgraphs) {
      if (subgraph.fault) {
        segment.subgraphs.emplace_back();
        continue;
      }
      // What was folded out here is a constant in there, and so is never passed in.
      Graph inner = *subgraph.graph;
      for (std::size_t captured = 1; captured <= node.captured_count; ++captured) {
        const ValueType& outer = graph_.type(node.inputs[node.inputs.size() - captured]);
        if (outer.constant) {
          GraphValue& input = inner.values[inner.inputs[inner.inputs.size() - captured]];
          input.type = outer;
          input.defining_axes.clear();
        }
      }
      try {
        segment.subgraphs.push_back(std::make_shared<Schedule>(std::move(inner), settings, count));
      } catch (const Error& fault) {
        throw located(fmt::format("in the {} of {}", subgraph.name, heading(graph_, node)), fault);
      }
    }
  }
}

}  // namespace tenon
