#include "cli/plugin_check/judge.hpp"

#include <algorithm>

#include "cli/plugin_check/runs.hpp"
#include "cli/plugin_check/saved_case.hpp"
#include "cli/terminal.hpp"
#include "core/execute/handles.hpp"

namespace tenon::cli {
namespace {

constexpr const char* oracle_name = "reference";
/// A library with caches grows on every new model, and each false alarm may cost it compilations.
constexpr double most_seconds_on_false_alarms = 0.02;

Config without(Config config, std::string_view pass) {
  config.disabled_passes.emplace_back(pass);
  return config;
}

/// A private operator's decomposition is then the oracle for its kernel.
Runtime oracle_for(const Subject& subject) {
  Config config = without(subject.config, "all");
  config.backends = {oracle_name};
  config.op_placement.clear();
  config.node_placement.clear();
  config.plugins.push_back(subject.file);
  Runtime oracle(config);
  auto& kernels = const_cast<Backend&>(RuntimeAccess::platform(oracle).plugins.backends().front()).kernels;
  std::erase_if(kernels,
                [&](const auto& entry) { return entry.second.plugin == subject.name && subject.name != oracle_name; });
  return oracle;
}

}  // namespace

Judge::Judge(const Subject& subject, const Announce& announce)
    : subject_(subject), announce_(announce), runtime_(subject.config), oracle_(oracle_for(subject)) {}

const OpRegistry& Judge::registry() const { return RuntimeAccess::platform(runtime_).plugins.operators(); }

const Runtime& Judge::unshared_runtime() {
  return unshared_ ? *unshared_ : unshared_.emplace(without(subject_.config, pass_names::reuse_in_place));
}

void Judge::announce_trial(const Trial& trial, bool is_saved) const {
  announce_(trial.title);
  announce_.model(is_saved ? model_file_of(trial.graph, registry()) : "");
  if (is_saved) {
    announce_.values(value_files_of(trial.graph, trial.feeds.front(), {}));
  }
}

bool Judge::judge(const Trial& trial, bool is_saved) {
  announce_trial(trial, is_saved);
  const bool is_first = tally_.cases == 0;
  // Room is made now, so that what the hearing leaves on the heap is the plugin's.
  std::vector<const Feed*> feeds;
  feeds.reserve(trial.feeds.size());
  const std::int64_t heap_before = heap_in_use();
  const std::string_view kernel = hear(trial, is_saved, feeds);
  if (feeds.empty()) {
    return false;
  }
  if (is_first || heap_in_use() > heap_before) {
    announce_.values(is_saved ? value_files_of(trial.graph, *feeds.front(), {}) : CaseFiles());
    look_for_leaks(trial, feeds, std::string(kernel));
  }
  if (is_first) {
    keep_sample(trial, *feeds.front());
  }
  return true;
}

void Judge::look_for_leaks(const Trial& trial, const std::vector<const Feed*>& feeds, const std::string& kernel) {
  double& seconds = seconds_on_false_alarms_[kernel];
  if (seconds > most_seconds_on_false_alarms) {
    return;
  }
  const double start = processor_seconds();
  // One feed is quick enough to repeat until a small leak shows. The others may take paths of their own.
  for (const std::span<const Feed* const> some : {std::span(feeds).first(1), std::span(feeds).subspan(1)}) {
    const auto load_and_run = [&] {
      const Program program = RuntimeAccess::load(runtime_, trial.graph);
      std::ranges::for_each(some, [&](const Feed* feed) { run_case(program, *feed); });
    };
    if (!some.empty()) {
      require_no_host_leak({trial.title, "the model is loaded, run and dropped", load_and_run}, announce_);
    }
  }
  seconds += processor_seconds() - start;
}

void Judge::keep_sample(const Trial& trial, const Feed& feed) {
  const auto load_and_run = [this, graph = trial.graph, feed] {
    const Program program = RuntimeAccess::load(runtime_, graph);
    Context context = program.make_context();
    for (std::size_t repeat = 0; repeat < runs_between_leak_checks; ++repeat) {
      run_case(context, program, feed);
    }
  };
  samples_.push_back({title_of(trial.title, feed), "the model is loaded, run 16 times and dropped", load_and_run});
}

Finding Judge::take_finding() {
  const Tally tally = std::exchange(tally_, {});
  if (tally.exercised.empty() && tally.refusal) {
    announce_trial(tally.refusal->trial, true);
    invalid("every run says \"unsupported\", {}: {}", advice_on_giving_up, tally.refusal->reason);
  }
  const std::string unchecked = tally.compared_cases == 0 ? "; no oracle knows its values" : "";
  return {tally.cases > 0 ? Finding::Verdict::passed : Finding::Verdict::unclaimed,
          counted(tally.cases, "case") + unchecked,
          {{exercised_topic, {tally.exercised.begin(), tally.exercised.end()}}}};
}

}  // namespace tenon::cli
