// The judge's work on one trial: each feed against the oracle, under audit, again and again, and on threads.
#include <algorithm>
#include <cmath>
#include <future>
#include <latch>
#include <ranges>

#include "cli/elements.hpp"
#include "cli/plugin_check/audit.hpp"
#include "cli/plugin_check/carried_calls.hpp"
#include "cli/plugin_check/float_state.hpp"
#include "cli/plugin_check/judge.hpp"
#include "cli/plugin_check/runs.hpp"
#include "cli/plugin_check/saved_case.hpp"
#include "cli/terminal.hpp"
#include "core/execute/handles.hpp"

namespace tenon::cli {
namespace {

constexpr std::size_t thread_count = 4;
/// Enough for a device to capture a plan and replay it.
constexpr int replayed_runs = 3;
/// Of each check, this many trials are also run again and again, and on several threads.
constexpr std::size_t most_repeated_trials = 4;
/// An operator that takes longer over a long axis is not linear in it, and a longer one would be taken for a hang.
constexpr double most_seconds_of_the_oracle = 0.008;
constexpr double most_seconds_with_no_oracle = 0.05;
/// Along a long axis a recurrence can diverge, and then rounding decides all.
constexpr double largest_stable_result = 1e8;

double thread_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

template <typename Predicate>
bool has_float(const std::vector<Value>& values, const Predicate& holds) {
  return std::ranges::any_of(values, [&](const Value& value) {
    if (!value.is_tensor() || !is_float(value.tensor().dtype())) {
      return false;
    }
    const Elements elements(value.tensor());
    return std::ranges::any_of(std::views::iota(std::int64_t{0}, value.tensor().count()),
                               [&](std::int64_t index) { return holds(elements.as_double(index)); });
  });
}

bool has_value(const std::vector<ValueInfo>& values, const std::string& name) {
  return std::ranges::count(values, name, &ValueInfo::name) > 0;
}

}  // namespace

/// One trial, with the Programs that it needs.
class Judge::Hearing {
 public:
  Hearing(Judge& judge, const Trial& trial, bool is_saved)
      : judge_(judge), tally_(judge.tally_), announce_(judge.announce_), trial_(trial), is_saved_(is_saved) {
    for (const Node& node : trial.graph.nodes) {
      if (const Definition* definition = judge.registry().find(node.domain, node.op, node.opset)) {
        is_private_ = is_private_ || definition->plugin == judge.subject_.name;
        is_random_ = is_random_ || definition->is_random || node.op == "Dropout";
        has_effects_ = has_effects_ || definition->has_effects();
      }
    }
  }

  /// Returns the feeds in which the plugin took part.
  std::vector<const Feed*> hold() {
    if (!load()) {
      return {};
    }
    for (const Feed& feed : trial_.feeds) {
      const double start = thread_seconds();
      const auto expected = oracle_ ? unless_refused(true, [&] { return run_case(*oracle_, feed); }) : std::nullopt;
      const double oracle_seconds = thread_seconds() - start;
      if (!oracle_ || expected) {
        hear(feed, expected);
      }
      const bool is_slow = oracle_ ? oracle_seconds > most_seconds_of_the_oracle
                                   : thread_seconds() - start > most_seconds_with_no_oracle;
      if (is_sweep() && is_slow && is_long(feed)) {
        break;
      }
    }
    if (!cases_.empty() && tally_.repeated_trials < (is_brief() ? 1 : most_repeated_trials)) {
      ++tally_.repeated_trials;
      repeat_first_case();
      run_on_threads();
    }
    std::vector<const Feed*> feeds;
    std::ranges::transform(cases_, std::back_inserter(feeds), &Case::feed);
    return feeds;
  }

  /// The name of the last of the plugin's kernels that ran.
  std::string_view kernel() const { return kernel_; }

 private:
  struct Case {
    const Feed* feed;
    std::vector<Value> outputs;
  };

  /// What a watched run has shown.
  struct Sighting {
    /// As the run left them.
    Feed inputs;
    std::vector<Value> outputs;
    bool is_planned = false;
    bool took_part = false;
    bool has_unaudited_step = false;
    bool may_change_inputs = false;
    /// The model's outputs that the plugin's kernels append to its inputs.
    Carry appended;
  };

  bool is_sweep() const { return trial_.kind == Trial::Kind::sweep; }
  bool is_brief() const { return is_sweep() || trial_.kind == Trial::Kind::variation; }
  bool is_subjects(const Kernel* kernel) const { return kernel != nullptr && kernel->plugin == judge_.subject_.name; }
  bool is_subjects(const Step& step) const { return step.kernel && is_subjects(&step.kernel->created().kernel()); }

  static bool is_long(const Feed& feed) {
    return std::ranges::any_of(feed, [](const Value& value) {
      return std::ranges::any_of(value.tensor().shape(), [](std::int64_t size) { return size > long_sizes.front(); });
    });
  }

  /// Returns whether the plugin is to take part.
  bool load() {
    const auto load_oracle = [&] {
      oracle_ = unless_refused(true, [&] { return RuntimeAccess::load(judge_.oracle_, trial_.graph); });
    };
    try {
      program_ = unless_refused(false, [&] { return RuntimeAccess::load(judge_.runtime_, trial_.graph); });
    } catch (const Error& fault) {
      // A model that the oracle finds invalid is so for everyone. With no oracle, the plugin's word has to do.
      load_oracle();
      if (oracle_ || fault.status() != Status::invalid) {
        throw;
      }
    }
    float_state_.require_unchanged();
    if (!program_ || !is_placed()) {
      return false;
    }
    load_oracle();
    return true;
  }

  bool is_placed() const {
    const std::shared_ptr<const Compiled> compiled = RuntimeAccess::model(*program_)->compiled({});
    for (std::size_t position = 0; position < compiled->main->operation_count(); ++position) {
      const Operation& operation = compiled->main->operation(position);
      const Node& node = operation.node();
      const bool is_from_pass = node.fused || node.definition->plugin == judge_.subject_.name;
      if (is_subjects(operation.choice().kernel) && (is_from_pass || !trial_.needs_pass)) {
        return true;
      }
    }
    // A decomposition has no edges of its own to sweep for.
    return is_private_ && !is_sweep();
  }

  void announce_case(const Feed& feed, std::span<const Value> expected) const {
    announce_(title_of(trial_.title, feed));
    if (is_saved_) {
      announce_.values(value_files_of(trial_.graph, feed, is_random_ ? expected.first(0) : expected));
    }
  }

  void hear(const Feed& feed, const std::optional<std::vector<Value>>& expected) {
    const auto overflows = [](double result) { return !std::isfinite(result); };
    if (trial_.kind == Trial::Kind::extreme && (!expected || has_float(*expected, overflows))) {
      return;
    }
    announce_case(feed, expected.value_or(std::vector<Value>()));
    Sighting seen;
    if (!audit_case(feed, seen) || !(seen.took_part || is_private_)) {
      return;
    }
    // Watching waits after each step, which could hide a race.
    std::vector<Value> outputs = is_brief() ? std::move(seen.outputs) : run_case(*program_, feed);
    if (expected && !is_random_) {
      compare(outputs, *expected);
    }
    if (!seen.appended.empty() && !is_sweep() && !is_random_ && !has_effects_) {
      check_carried_calls(*program_, seen.appended, feed);
    }
    ++tally_.cases;
    cases_.push_back({&feed, std::move(outputs)});
  }

  void compare(const std::vector<Value>& outputs, const std::vector<Value>& expected) {
    const auto diverges = [](double result) {
      return std::isfinite(result) && std::abs(result) > largest_stable_result;
    };
    try {
      require_same(outputs, expected, is_private_ ? "differs from the decomposition's" : "differs from reference's");
      ++tally_.compared_cases;
    } catch (const Error&) {
      if (!is_sweep() || !has_float(expected, diverges)) {
        throw;
      }
    }
  }

  /// Returns false if the feed is rightly refused.
  bool audit_case(const Feed& feed, Sighting& seen) {
    try {
      watch(*program_, feed, seen);
    } catch (const Error& fault) {
      const bool gives_up = fault.status() == Status::unsupported && seen.is_planned && !seen.took_part;
      if (gives_up && oracle_) {
        invalid("its run step says \"unsupported\", {}: {}", advice_on_giving_up, fault.what());
      }
      if (gives_up && !tally_.refusal) {
        tally_.refusal = {fault.what(), {trial_.title, trial_.graph, {feed}}};
      }
      const bool is_refusal = fault.status() == Status::unsupported || (!oracle_ && fault.status() == Status::invalid);
      if (!is_refusal || is_auditing_ || (oracle_ && seen.is_planned)) {
        throw;
      }
      return false;
    }
    // The audit comes after a kernel's first run, so it cannot see a change that a second run would only repeat.
    for (std::size_t input = 0; input < feed.size() && !seen.may_change_inputs; ++input) {
      if (const std::optional<std::string> how = mismatch(seen.inputs[input], feed[input], 0)) {
        invalid("it changes input {} of the model: {}", input, *how);
      }
    }
    if (seen.has_unaudited_step) {
      if (!unshared_) {
        unshared_ = RuntimeAccess::load(judge_.unshared_runtime(), trial_.graph);
      }
      Sighting again;
      watch(*unshared_, feed, again);
    }
    return true;
  }

  void watch(const Program& program, const Feed& feed, Sighting& seen) {
    const auto note_plan = [&](const Schedule& /*schedule*/, std::size_t /*segment*/, const Plan& plan) {
      seen.is_planned =
          seen.is_planned || std::ranges::any_of(plan.steps, [&](const Step& step) { return is_subjects(step); });
      return true;
    };
    const auto observer = observe({.on_step = [&](const StepEvent& event) { watch_step(event, seen); },
                                   .values = ObservedValues::outputs,
                                   .sees_subgraphs = false,
                                   .on_plan = note_plan});
    seen.inputs = fresh_copy(feed);
    seen.outputs.resize(program.outputs().size());
    program.make_context().run(seen.inputs, seen.outputs);
  }

  void watch_step(const StepEvent& event, Sighting& seen) {
    // What is thrown from here is a finding, and never the plugin's refusal.
    is_auditing_ = true;
    // The runtime puts some of the mode back as a call ends, but the steps until then would compute with it.
    float_state_.require_unchanged();
    if (const Step* step = event.step) {
      seen.may_change_inputs = seen.may_change_inputs || (step->node != nullptr && has_effects(*step->node));
      if (is_subjects(*step)) {
        seen.took_part = true;
        kernel_ = *tally_.exercised.insert(step->node->op).first;
        note_appends(event, seen.appended);
        if (has_overwritten_input(event)) {
          seen.has_unaudited_step = true;
        } else {
          audit(event, is_brief());
        }
      }
    }
    is_auditing_ = false;
  }

  void note_appends(const StepEvent& event, Carry& appended) const {
    const Step& step = *event.step;
    const auto name_at = [&](std::size_t tensor) {
      const ValueId value = event.plan->tensors[tensor].value;
      return value != no_value ? event.schedule->graph().values[value].name : std::string();
    };
    for (std::size_t output = 0; output < step.output_count; ++output) {
      if (const std::optional<std::size_t> past = step.kernel->outputs()[output].past) {
        const std::string present = name_at(event.plan->outputs(step)[output]);
        const std::string input = name_at(event.plan->inputs(step)[*past]);
        if (has_value(program_->outputs(), present) && has_value(program_->inputs(), input)) {
          appended[present] = input;
        }
      }
    }
  }

  void repeat_first_case() const {
    const Feed& feed = *cases_.front().feed;
    announce_case(feed, cases_.front().outputs);
    Context context = program_->make_context();
    const auto run_once = [&] { run_case(context, *program_, feed); };
    for (int repeat = 0; repeat < replayed_runs; ++repeat) {
      run_once();
    }
    require_no_host_leak({title_of(trial_.title, feed), "it runs", run_once, runs_between_leak_checks}, announce_);

    // A kernel that ends by setting the default mode shows only under another.
    const FloatModeScope flushing(true);
    const FloatState flushing_state;
    const auto observer = observe({.on_step = [&](const StepEvent& /*event*/) { flushing_state.require_unchanged(); }});
    run_once();
  }

  void run_on_threads() const {
    if (cases_.size() < 2 || is_sweep()) {
      return;
    }
    announce_(fmt::format("{} on {} threads", trial_.title, thread_count));
    std::latch start(thread_count);
    std::vector<std::future<void>> threads;
    threads.reserve(thread_count);
    for (std::size_t thread = 0; thread < thread_count; ++thread) {
      threads.push_back(std::async(std::launch::async, [&, thread] {
        start.arrive_and_wait();
        Context context = program_->make_context();
        for (std::size_t turn = 0; turn < cases_.size(); ++turn) {
          const Case& current = cases_[(thread + turn) % cases_.size()];
          for (int repeat = 0; repeat < replayed_runs; ++repeat) {
            require_same(run_case(context, *program_, *current.feed), current.outputs,
                         "differs when calls repeat and overlap");
          }
        }
      }));
    }
    for (std::future<void>& thread : threads) {
      thread.get();
    }
  }

  Judge& judge_;
  Tally& tally_;
  const Announce& announce_;
  const Trial& trial_;
  bool is_saved_;
  bool is_private_ = false;
  bool is_random_ = false;
  bool has_effects_ = false;
  bool is_auditing_ = false;
  FloatState float_state_;
  std::optional<Program> program_;
  std::optional<Program> unshared_;
  std::optional<Program> oracle_;
  std::vector<Case> cases_;
  std::string_view kernel_;
};

std::string_view Judge::hear(const Trial& trial, bool is_saved, std::vector<const Feed*>& taken) {
  Hearing hearing(*this, trial, is_saved);
  std::ranges::copy(hearing.hold(), std::back_inserter(taken));
  return hearing.kernel();
}

}  // namespace tenon::cli
