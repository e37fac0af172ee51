// Records the steps of a few calls, and sums them up.
#include "core/report/timeline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>
#include <utility>

#include "core/execute/handles.hpp"
#include "core/report/table.hpp"

namespace tenon {
namespace {

/// Keeps the trace of a long loop small enough to open. The tables count every iteration.
constexpr std::size_t most_traced_iterations = 100;

}  // namespace

double percentile(std::vector<double> samples, double fraction) {
  std::ranges::sort(samples);
  const double position = fraction * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  const double above = samples[std::min(below + 1, samples.size() - 1)];
  return samples[below] + ((position - static_cast<double>(below)) * (above - samples[below]));
}

void clear_unless_reusable(std::vector<Value>& outputs, const Program& program) {
  const auto is_known = [](const SizeInfo& size) { return size.number || !size.expression.empty(); };
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const ValueInfo& info = program.outputs()[position];
    if (info.is_sequence || info.is_optional || !info.shape || !std::ranges::all_of(*info.shape, is_known)) {
      outputs[position] = {};
    }
  }
}

Timeline::Timeline(const Program& program, const std::vector<std::vector<Value>>& feeds, std::size_t calls) {
  for (const std::vector<Value>& feed : feeds) {
    record(program, feed, calls);
  }
  for (TimedStep& step : steps_) {
    step.milliseconds = percentile(step.times, 0.5) / static_cast<double>(feeds.size());
  }
}

void Timeline::record(const Program& program, std::span<const Value> feed, std::size_t calls) {
  ExecutionContext context(RuntimeAccess::model(program));
  std::vector<Value> outputs(program.outputs().size());
  context.run(feed, outputs);  // The first call on a context faults its memory in.

  // A loop whose sizes change has a new plan in each iteration, so a step is known by its place.
  std::map<std::tuple<const Schedule*, std::size_t, std::ptrdiff_t, std::string, std::string>, std::size_t> positions;
  std::size_t call = 0;
  const auto add_span = [&](const StepEvent& event) {
    const std::ptrdiff_t place = event.step != nullptr ? event.step - event.plan->steps.data() : 0;
    const auto [entry, is_new] =
        positions.try_emplace({event.schedule, event.segment, place, event.op, event.backend}, steps_.size());
    if (is_new) {
      steps_.push_back({describe_step(event), event.has_subgraphs()});
      steps_.back().times.resize(calls);
      steps_.back().runs.resize(calls);
    }
    TimedStep& step = steps_[entry->second];
    step.times[call] += step.has_subgraphs ? 0 : milliseconds(event.end - event.start);
    if (++step.runs[call] <= most_traced_iterations) {
      step.spans.push_back({event.start, event.end});
    }
  };
  const auto observer = observe({.on_step = add_span});
  for (; call < calls; ++call) {
    clear_unless_reusable(outputs, program);
    const Clock::time_point start = Clock::now();
    context.run(feed, outputs);
    calls_.push_back({start, Clock::now()});
  }
}

Json Timeline::trace() const {
  std::vector<Json> events;
  const auto add = [&](const Span& span, std::string_view name, std::string_view category, const Json& details) {
    events.push_back(Json::object({{"name", name},
                                   {"cat", category},
                                   {"ph", "X"},
                                   {"ts", 1e3 * milliseconds(span.start - calls_.front().start)},
                                   {"dur", 1e3 * milliseconds(span.end - span.start)},
                                   {"pid", 1},
                                   {"tid", 1},
                                   {"args", details}}));
  };
  for (const Span& call : calls_) {
    add(call, "call", "call", Json::object());
  }
  for (const TimedStep& step : steps_) {
    const Json details = Json::object({{"backend", step.report.backend},
                                       {"nodes", step.report.nodes},
                                       {"inputs", operand_types(step.report.inputs)},
                                       {"outputs", operand_types(step.report.outputs)}});
    for (const Span& span : step.spans) {
      add(span, step.report.op, step.has_subgraphs ? "control" : step.report.backend, details);
    }
  }
  return Json::object({{"displayTimeUnit", "ms"}, {"traceEvents", events}});
}

std::vector<Timeline::Total> Timeline::totals() const {
  std::map<std::pair<std::string, std::string>, Total> by_kind;
  for (const TimedStep& step : steps_) {
    const Total empty{step.report.op, step.report.backend};
    Total& total = by_kind.try_emplace({empty.op, empty.backend}, empty).first->second;
    ++total.steps;
    total.milliseconds += step.milliseconds;
  }
  std::vector<Total> totals;
  totals.reserve(by_kind.size());
  for (auto& [kind, total] : by_kind) {
    totals.push_back(std::move(total));
  }
  std::ranges::sort(totals, std::greater(), &Total::milliseconds);
  return totals;
}

Json Timeline::operators() const {
  std::vector<Json> rows;
  for (const Total& total : totals()) {
    rows.push_back(Json::object(
        {{"op", total.op}, {"backend", total.backend}, {"steps", total.steps}, {"ms", total.milliseconds}}));
  }
  return rows;
}

std::string Timeline::tables() const {
  constexpr std::size_t most_listed_steps = 15;
  double whole = 0;
  std::vector<const TimedStep*> slowest;
  for (const TimedStep& step : steps_) {
    whole += step.milliseconds;
    slowest.push_back(&step);
  }
  const auto time = [](double spent) { return fmt::format("{:.3f}", spent); };
  const auto share = [&](double spent) { return fmt::format("{:.1f}%", whole > 0 ? 100 * spent / whole : 0); };

  Table by_operator("llrrr");
  by_operator.add({"Operator", "Backend", "Steps", "ms", "Share"});
  for (const Total& total : totals()) {
    by_operator.add(
        {total.op, total.backend, std::to_string(total.steps), time(total.milliseconds), share(total.milliseconds)});
  }
  by_operator.add({"All", "", std::to_string(steps_.size()), time(whole), share(whole)});

  std::ranges::sort(slowest, std::greater(), &TimedStep::milliseconds);
  slowest.resize(std::min(slowest.size(), most_listed_steps));
  Table by_step("llrrll");
  by_step.add({"Slowest steps", "Backend", "ms", "Share", "Node", "Inputs"});
  for (const TimedStep* step : slowest) {
    const std::size_t runs = std::ranges::max(step->runs);
    by_step.add({runs > 1 ? fmt::format("{} x{}", step->report.op, runs) : step->report.op, step->report.backend,
                 time(step->milliseconds), share(step->milliseconds), step_label(step->report),
                 operand_types(step->report.inputs)});
  }
  return by_operator.to_string() + '\n' + by_step.to_string();
}

}  // namespace tenon
