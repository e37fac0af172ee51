// Records the steps of a few calls, and sums them up.
#include "core/report/timeline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>
#include <utility>

#include "core/execute/handles.hpp"
#include "core/report/device_clock.hpp"
#include "core/report/table.hpp"

namespace tenon {
namespace {

/// Keeps the trace of a long loop small enough to open. The tables count every iteration.
constexpr std::size_t most_traced_iterations = 100;

/// A loop whose sizes change has a new plan in each iteration, so a step is known by its place.
using StepKey = std::tuple<const Schedule*, std::size_t, std::ptrdiff_t, std::string, std::string>;

StepKey key_of(const StepEvent& event) {
  const std::ptrdiff_t place = event.step != nullptr ? event.step - event.plan->steps.data() : 0;
  return {event.schedule, event.segment, place, event.op, event.backend};
}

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

class Timeline::Recorder {
 public:
  Recorder(Timeline& timeline, const Program& program, std::span<const Value> feed, std::size_t calls)
      : timeline_(timeline),
        program_(program),
        feed_(feed),
        call_count_(calls),
        context_(RuntimeAccess::model(program)),
        outputs_(program.outputs().size()) {
    context_.run(feed_, outputs_);  // The first call on a context faults its memory in.
  }

  void time_steps(std::size_t feed_count) {
    struct Samples {
      std::size_t step;
      /// By call.
      std::vector<double> times;
      std::vector<std::size_t> runs;
    };
    std::map<StepKey, Samples> samples;
    const auto add_sample = [&](const StepEvent& event) {
      const auto [entry, is_new] = samples.try_emplace(key_of(event));
      if (is_new) {
        entry->second = {timeline_.steps_.size(), std::vector<double>(call_count_),
                         std::vector<std::size_t>(call_count_)};
        timeline_.steps_.push_back({describe_step(event)});
      }
      entry->second.times[call_] += event.has_subgraphs() ? 0 : milliseconds(event.end - event.start);
      ++entry->second.runs[call_];
    };
    run_calls({.on_step = add_sample});
    for (const auto& [key, sampled] : samples) {
      TimedStep& step = timeline_.steps_[sampled.step];
      step.milliseconds = percentile(sampled.times, 0.5) / static_cast<double>(feed_count);
      step.runs = std::ranges::max(sampled.runs);
    }
  }

  void trace_steps() {
    std::map<StepKey, TracedStep*> steps;
    std::map<std::pair<const TracedStep*, std::size_t>, std::size_t> runs;
    std::map<const Stream*, DeviceClock> clocks;
    const auto add_span = [&](const StepEvent& event) {
      TracedStep*& step = steps[key_of(event)];
      if (step == nullptr) {
        step = &timeline_.traced_.emplace_back(TracedStep{describe_step(event), event.has_subgraphs()});
      }
      if (++runs[{step, call_}] > most_traced_iterations) {
        return;
      }
      step->on_host.push_back({event.start, event.end});
      if (event.stream != nullptr && event.step->kind != Step::Kind::wait) {
        const auto add = [step](Clock::time_point start, Clock::time_point end) {
          step->on_device.push_back({start, end});
        };
        clocks[event.stream].mark(*event.stream, event.start, add);
      }
    };
    std::ranges::copy(run_calls({.on_step = add_span, .waits_for_devices = false}),
                      std::back_inserter(timeline_.calls_));
  }

 private:
  std::vector<Span> run_calls(Observer::Options options) {
    const auto observer = observe(std::move(options));
    std::vector<Span> spans;
    for (call_ = 0; call_ < call_count_; ++call_) {
      clear_unless_reusable(outputs_, program_);
      const Clock::time_point start = Clock::now();
      context_.run(feed_, outputs_);
      spans.push_back({start, Clock::now()});
    }
    return spans;
  }

  Timeline& timeline_;
  const Program& program_;
  std::span<const Value> feed_;
  std::size_t call_count_;
  std::size_t call_ = 0;
  ExecutionContext context_;
  std::vector<Value> outputs_;
};

Timeline::Timeline(const Program& program, const std::vector<std::vector<Value>>& feeds, std::size_t calls) {
  for (const std::vector<Value>& feed : feeds) {
    Recorder recorder(*this, program, feed, calls);
    recorder.time_steps(feeds.size());
    recorder.trace_steps();
  }
}

Json Timeline::trace() const {
  constexpr int host_track = 1;
  std::vector<Json> events;
  const auto add = [&](const Span& span, std::string_view name, std::string_view category, int track,
                       const Json& details) {
    events.push_back(Json::object({{"name", name},
                                   {"cat", category},
                                   {"ph", "X"},
                                   {"ts", 1e3 * milliseconds(span.start - calls_.front().start)},
                                   {"dur", 1e3 * milliseconds(span.end - span.start)},
                                   {"pid", 1},
                                   {"tid", track},
                                   {"args", details}}));
  };
  for (const Span& call : calls_) {
    add(call, "call", "call", host_track, Json::object());
  }
  std::map<std::string, int> tracks;
  for (const TracedStep& step : traced_) {
    const StepReport& report = step.report;
    const Json details = Json::object({{"backend", report.backend},
                                       {"nodes", report.nodes},
                                       {"inputs", operand_types(report.inputs)},
                                       {"outputs", operand_types(report.outputs)}});
    const std::string category = step.has_subgraphs ? "control" : step.on_device.empty() ? report.backend : "queue";
    for (const Span& span : step.on_host) {
      add(span, report.op, category, host_track, details);
    }
    for (const Span& span : step.on_device) {
      const int track =
          tracks.try_emplace(report.backend, host_track + 1 + static_cast<int>(tracks.size())).first->second;
      add(span, report.op, report.backend, track, details);
    }
  }
  if (!tracks.empty()) {
    tracks.emplace("host", host_track);
  }
  for (const auto& [name, track] : tracks) {
    events.push_back(Json::object({{"name", "thread_name"},
                                   {"cat", "track"},
                                   {"ph", "M"},
                                   {"pid", 1},
                                   {"tid", track},
                                   {"args", {{"name", name}}}}));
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
    const std::size_t runs = step->runs;
    by_step.add({runs > 1 ? fmt::format("{} x{}", step->report.op, runs) : step->report.op, backend_label(step->report),
                 time(step->milliseconds), share(step->milliseconds), step_label(step->report),
                 operand_types(step->report.inputs)});
  }
  return by_operator.to_string() + '\n' + by_step.to_string();
}

}  // namespace tenon
