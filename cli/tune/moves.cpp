#include "cli/tune/moves.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>

#include "core/execute/handles.hpp"
#include "core/files/config_text.hpp"

namespace tenon::cli {
namespace {

/// Each move costs a load and a timing.
constexpr std::size_t most_moves_of_a_kind = 6;

/// A fused step's time is split evenly among its nodes.
std::map<std::string, double> milliseconds_by_node(const Timeline& timeline) {
  std::map<std::string, double> times;
  for (const Timeline::TimedStep& step : timeline.steps()) {
    for (const std::string& node : step.report.nodes) {
      times[node] += step.milliseconds / static_cast<double>(step.report.nodes.size());
    }
  }
  return times;
}

/// What each node of the file is allowed, in all the steps that stand for it.
std::map<std::string, Pin> pins_by_node(const Program& program) {
  std::map<std::string, Pin> pins;
  for_each_schedule(*RuntimeAccess::model(program)->compiled({})->main,
                    [&](const Schedule& schedule, bool /*is_repeated*/) {
                      for (std::size_t position = 0; position < schedule.operation_count(); ++position) {
                        for (const std::string& node : schedule.operation(position).node().origins) {
                          pins[node].narrow(schedule.operation(position).pin());
                        }
                      }
                    });
  return pins;
}

}  // namespace

MoveFinder::MoveFinder(const std::string& backend, const Timeline& with_it, const Timeline& without_it) {
  std::map<std::string, double> elsewhere = milliseconds_by_node(without_it);
  // By value, for those that are on the backend.
  std::map<std::string, std::size_t> makers;
  for (const Timeline::TimedStep& step : with_it.steps()) {
    const StepReport& report = step.report;
    std::vector<std::size_t> producers;
    for (const StepReport::Operand& input : report.inputs) {
      if (const auto maker = makers.find(input.name); maker != makers.end()) {
        producers.push_back(maker->second);
      }
    }
    if (report.backend != backend && (report.backend != "core" || producers.empty())) {
      continue;
    }
    Share& share = shares_.emplace_back(Share{report, step.milliseconds, -step.milliseconds, std::move(producers)});
    for (const std::string& node : report.nodes) {
      share.gain += std::exchange(elsewhere[node], 0);
    }
    for (const std::size_t producer : report.nodes.empty() ? std::span<std::size_t>() : std::span(share.producers)) {
      ++shares_[producer].consumer_count;
    }
    // A copy or a conversion keeps its value's name, and its readers are those of the original.
    for (const StepReport::Operand& output : report.outputs) {
      makers.try_emplace(output.name, shares_.size() - 1);
    }
  }
}

std::vector<MoveFinder::Group> MoveFinder::grouped(const std::vector<std::size_t>& numbers) const {
  std::vector<Group> groups(shares_.size());
  for (std::size_t index = 0; index < shares_.size(); ++index) {
    const Share& share = shares_[index];
    Group& group = groups[numbers[index]];
    group.milliseconds += share.milliseconds;
    group.gain += share.gain;
    if (share.report.backend != "core") {
      std::ranges::copy(share.report.nodes, std::back_inserter(group.nodes));
    }
  }
  std::erase_if(groups, [](const Group& group) { return group.nodes.empty(); });
  return groups;
}

std::vector<Move> MoveFinder::dropping_islands() const {
  std::vector<std::size_t> leaders(shares_.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](std::size_t index) {
    while (leaders[index] != index) {
      index = leaders[index] = leaders[leaders[index]];
    }
    return index;
  };
  for (std::size_t index = 0; index < shares_.size(); ++index) {
    for (const std::size_t producer : shares_[index].producers) {
      leaders[leader_of(index)] = leader_of(producer);
    }
  }
  for (std::size_t index = 0; index < shares_.size(); ++index) {
    leaders[index] = leader_of(index);
  }
  std::vector<Group> islands = grouped(leaders);
  std::ranges::stable_sort(islands, std::greater(), &Group::gain);

  // A profile waits after each step and so overstates a device's costs. Other counts than its own are tried too.
  const auto gaining =
      static_cast<std::size_t>(std::ranges::count_if(islands, [](const Group& island) { return island.gain > 0; }));
  std::vector<Move> moves;
  for (const std::size_t kept : std::set{std::size_t{1}, gaining / 2, gaining, (gaining + islands.size()) / 2}) {
    if (kept > 0 && kept < islands.size()) {
      Move& move = moves.emplace_back(Move{fmt::format("only {} of its {} islands", kept, islands.size()), {}});
      for (const Group& island : islands | std::views::drop(kept)) {
        std::ranges::copy(island.nodes, std::back_inserter(move.nodes));
      }
    }
  }
  return moves;
}

std::vector<Move> MoveFinder::dropping_losses() const {
  std::map<std::string, double> gains;
  Move losing_steps{"only the steps on which it gains", {}};
  bool gains_anywhere = false;
  for (const Share& share : shares_) {
    if (share.report.nodes.empty() || share.report.backend == "core") {
      continue;
    }
    gains[share.report.op] += share.gain;
    gains_anywhere = gains_anywhere || share.gain > 0;
    if (share.gain < 0) {
      std::ranges::copy(share.report.nodes, std::back_inserter(losing_steps.nodes));
    }
  }
  std::vector<std::pair<std::string, double>> ranked(gains.begin(), gains.end());
  std::ranges::stable_sort(ranked, {}, &std::pair<std::string, double>::second);
  std::vector<Move> moves;
  for (const auto& [op, gain] : ranked | std::views::take(most_moves_of_a_kind)) {
    if (gain < 0 && ranked.size() > 1) {
      moves.push_back({"no " + op, {}, op});
    }
  }
  if (gains_anywhere && !losing_steps.nodes.empty()) {
    moves.push_back(std::move(losing_steps));
  }
  return moves;
}

std::vector<Move> MoveFinder::dropping_branches() const {
  std::vector<std::size_t> numbers(shares_.size());
  for (std::size_t index = 0; index < shares_.size(); ++index) {
    const std::vector<std::size_t>& producers = shares_[index].producers;
    const bool continues = producers.size() == 1 && shares_[producers.front()].consumer_count == 1;
    numbers[index] = continues ? numbers[producers.front()] : index;
  }
  std::vector<Group> branches = grouped(numbers);
  std::ranges::stable_sort(branches, std::greater(), &Group::milliseconds);
  std::vector<Move> moves;
  for (const Group& branch : branches | std::views::take(branches.size() > 1 ? most_moves_of_a_kind : 0)) {
    moves.push_back({fmt::format("not the branch from \"{}\"", printable(branch.nodes.front())), branch.nodes});
  }
  return moves;
}

Config with_move(Config config, const Program& program, const std::string& backend, const Move& move) {
  if (!move.op.empty()) {
    const auto is_for_op = [&](const auto& rule) { return lower_case(rule.first) == lower_case(move.op); };
    const auto rule = std::ranges::find_if(config.op_placement, is_for_op);
    if (rule == config.op_placement.end()) {
      config.op_placement[move.op] = "!" + backend;
    } else if (rule->second.find('!') != std::string::npos) {
      rule->second += ", !" + backend;
    }
  }
  std::map<std::string, Pin> pins = pins_by_node(program);
  for (const std::string& node : move.nodes) {
    const Pin& pin = pins[node];
    // A node's rule replaces any other, so it repeats what those exclude.
    std::set<std::string> excluded{"!" + backend};
    for (const Backend* other : pin.excluded) {
      excluded.insert("!" + other->name);
    }
    if (pin.only == nullptr) {
      config.node_placement[node] = fmt::to_string(fmt::join(excluded, ", "));
    }
  }
  return config;
}

}  // namespace tenon::cli
