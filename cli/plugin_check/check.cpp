// `tenon plugin check`: the conformance kit.
#include <algorithm>
#include <set>

#include "cli/plugin_check/contract.hpp"
#include "cli/plugin_check/gradient_check.hpp"
#include "cli/plugin_check/judge.hpp"
#include "cli/plugin_check/report.hpp"
#include "cli/plugin_check/runs.hpp"
#include "cli/random_feed.hpp"
#include "cli/settings.hpp"
#include "cli/terminal.hpp"
#include "core/execute/handles.hpp"
#include "core/graph/suggestion.hpp"
#include "core/onnx/import.hpp"
#include "tenon/abi/regions.h"

namespace tenon::cli {
namespace {

using Verdict = Finding::Verdict;

constexpr const char* loading_check = "loading";
constexpr const char* runtimes_check = "two runtimes at once, then a third";
constexpr const char* model_check = "the given model";

/// Notes the plugin's "name" and "file", a backend's kind of "device", and the "operators" that it has a hand in.
Finding introduce(const std::string& name_or_file, Config config) {
  const Host host(1, config.log_level);
  config.plugins.push_back(name_or_file);
  Plugins plugins(host, config);
  plugins.load_configured();
  const PluginInfo& info = plugins.load(name_or_file);
  std::set<std::string> operators;
  for (const Kernel& kernel : info.kernels) {
    operators.insert(kernel.op);
  }
  for (const Definition* definition : info.definitions) {
    operators.insert(definition->name);
  }
  return {.notes = {{"name", {info.name}},
                    {"file", {info.file.string()}},
                    {"device", {info.is_backend ? info.device_kind : ""}},
                    {"operators", {operators.begin(), operators.end()}}}};
}

Subject subject_of(const Finding& introduction, Config config) {
  const auto note = [&](const char* topic) { return introduction.notes.at(topic).front(); };
  Subject subject{note("name"), note("file"), !note("device").empty(), std::move(config)};
  // The checks look inside the process that runs the kernels, and set its floating-point mode themselves.
  subject.config.isolate.clear();
  subject.config.flush_denormals = false;
  subject.config.backend_settings[subject.name].erase("optional");
  if (subject.is_backend) {
    subject.config.backends = {subject.file, "reference"};
    subject.config.backends.resize(subject.name == "reference" ? 1 : 2);
  } else {
    subject.config.backend_settings.erase(subject.name);
    subject.config.plugins.push_back(subject.file);
  }
  return subject;
}

const Backend& first_backend(const Runtime& runtime) {
  return RuntimeAccess::platform(runtime).plugins.backends().front();
}

/// Notes the standard operators as "claimable" if the backend has passes, which may take any of them, and the
/// plugin's own that have "gradients".
Finding start_and_stop(const Subject& subject, const Announce& announce) {
  Finding finding;
  {
    const Runtime first(subject.config);
    const Runtime second(subject.config);
    const Backend& backend = first_backend(first);
    const bool has_passes =
        !backend.passes.empty() || backend.extension(TENON_REGIONS_EXTENSION, TENON_REGIONS_VERSION) != nullptr;
    for (const Definition& definition : RuntimeAccess::platform(first).plugins.operators().definitions()) {
      if (subject.is_backend && has_passes && definition.domain.empty() && definition.execution == Execution::kernel) {
        finding.notes["claimable"].push_back(definition.name);
      }
      if (definition.plugin == subject.name && definition.gradient) {
        finding.notes["gradients"].push_back(definition.name);
      }
    }
  }
  require_no_host_leak({"", "a runtime starts and stops", [&] { const Runtime third(subject.config); }}, announce);
  return finding;
}

class Checker {
 public:
  explicit Checker(const Arguments& arguments)
      : arguments_(arguments),
        patience_(static_cast<std::int64_t>(1000 * arguments.number("--timeout", 0.01, 1e6).value_or(60))),
        report_(arguments, subject_) {}

  void run() {
    const Config config = config_from(arguments_);
    Finding introduction =
        isolated([&](const Announce&) { return introduce(arguments_.text("FILE"), config); }, patience_);
    if (introduction.verdict != Verdict::passed) {
      report_.add(loading_check, introduction);
      return report_.finish();
    }
    subject_ = subject_of(introduction, config);
    Finding start = isolated([&](const Announce& announce) { return start_and_stop(subject_, announce); }, patience_);
    list_library_checks();
    if (start.verdict == Verdict::passed) {
      const bool has_device = subject_.is_backend && introduction.notes["device"].front() != "cpu";
      list_device_checks(has_device);
      list_operator_checks(introduction.notes["operators"], start.notes["claimable"]);
      list_gradient_checks(start.notes["gradients"]);
      require_a_match();
      list_last_checks(has_device);
    }
    report_.add(loading_check, introduction);
    report_.add(runtimes_check, start);
    run_listed();
    report_.finish();
  }

 private:
  /// What to report if the plugin takes no part in a check.
  enum class IfUnclaimed : std::uint8_t { nothing, explain_operator, explain_if_alone };

  struct Listed {
    std::string name;
    IfUnclaimed if_unclaimed;
  };

  bool is_selected(const std::string& name) const { return name.find(arguments_.text("--only")) != std::string::npos; }

  void list_always(const std::string& name, Work work, IfUnclaimed if_unclaimed = IfUnclaimed::nothing) {
    listed_.push_back({name, if_unclaimed});
    works_.push_back(std::move(work));
  }

  void list(const std::string& name, Work work, IfUnclaimed if_unclaimed = IfUnclaimed::explain_if_alone) {
    names_.push_back(name);
    if (is_selected(name)) {
      list_always(name, std::move(work), if_unclaimed);
    }
  }

  void require_a_match() const {
    if (std::ranges::none_of(names_, [&](const std::string& name) { return is_selected(name); })) {
      const std::string filter = arguments_.text("--only");
      const std::string hint = is_selected(model_check) ? "; give one with --model" : suggestion(filter, names_);
      throw UsageError(
          printable(fmt::format("--only: no check of {} has \"{}\" in its name{}", subject_.name, filter, hint)));
    }
  }

  void run_listed() {
    std::optional<ProgressBar> bar;
    if (arguments_.has("--json")) {
      bar.emplace("Checking");
    }
    bool has_result = is_selected(loading_check) || is_selected(runtimes_check);
    run_isolated(works_, patience_, [&](std::size_t index, Finding finding) {
      const auto& [name, if_unclaimed] = listed_[index];
      if (finding.verdict == Verdict::unclaimed && if_unclaimed == IfUnclaimed::explain_operator) {
        finding = seen_elsewhere(name);
      }
      for (const std::string& op : finding.notes[exercised_topic]) {
        first_exercised_in_.emplace(op, name);
      }
      has_result = has_result || (finding.verdict != Verdict::unclaimed && if_unclaimed != IfUnclaimed::nothing);
      report_.add(name, finding);
      if (bar) {
        bar->update(static_cast<double>(index + 1) / static_cast<double>(works_.size()));
      }
    });
    if (!has_result && !arguments_.text("--only").empty()) {
      report_.add(arguments_.text("--only"), {Verdict::failed, "the plugin takes no part in any check of this name"});
    }
  }

  Finding seen_elsewhere(const std::string& op) const {
    if (const auto check = first_exercised_in_.find(op); check != first_exercised_in_.end()) {
      return {Verdict::passed, "as part of " + check->second};
    }
    return {Verdict::skipped, "no node was found that it takes; check its revision, or give one with --model"};
  }

  /// Only children call this, so each has one of its own.
  Judge& judge(const Announce& announce) { return judge_ ? *judge_ : judge_.emplace(subject_, announce); }

  void list_library_checks() {
    list("exported symbols", [this](const Announce&) {
      check_symbols(subject_.file);
      return Finding();
    });
    list("handshake", [this](const Announce&) {
      check_handshake(subject_.file);
      return Finding();
    });
  }

  void list_device_checks(bool has_device) {
    if (!has_device) {
      return;
    }
    list("device memory", [this](const Announce& announce) {
      check_memory(first_backend(judge(announce).runtime()), announce);
      return Finding();
    });
    list("streams and events", [this](const Announce& announce) {
      const Backend& backend = first_backend(judge(announce).runtime());
      if (backend.streams.create_stream == nullptr) {
        return Finding{Verdict::unclaimed};
      }
      check_streams(backend, announce);
      return Finding();
    });
  }

  void list_operator_checks(const std::vector<std::string>& operators, const std::vector<std::string>& claimable) {
    if (arguments_.has("--model")) {
      list(model_check, [this](const Announce& announce) { return judge_model(judge(announce)); });
    }
    const auto list_group = [this](const std::string& group, Effort effort, IfUnclaimed if_unclaimed) {
      if (std::ranges::count(names_, group) == 0) {
        list(group, [=, this](const Announce& announce) { return judge_group(group, effort, announce); }, if_unclaimed);
      }
    };
    for (const Formula& formula : formula_table()) {
      if (subject_.is_backend && !is_operator(formula.group) && (!is_fusion(formula.group) || !claimable.empty())) {
        list_group(formula.group, Effort::full, IfUnclaimed::explain_if_alone);
      }
    }
    std::set<std::string> all(operators.begin(), operators.end());
    all.insert(claimable.begin(), claimable.end());
    for (const std::string& op : all) {
      const bool is_own = std::ranges::count(operators, op) > 0;
      list_group(op, is_own ? Effort::full : Effort::light,
                 is_own ? IfUnclaimed::explain_operator : IfUnclaimed::explain_if_alone);
    }
  }

  void list_gradient_checks(const std::vector<std::string>& operators) {
    for (const std::string& op : std::set(operators.begin(), operators.end())) {
      list(gradient_check_prefix + op, [this, op](const Announce& announce) {
        Finding finding{Verdict::unclaimed};
        for (const Definition& definition : judge(announce).registry().definitions()) {
          if (definition.plugin == subject_.name && definition.name == op && definition.gradient) {
            finding = check_gradient(judge(announce).runtime(), definition, announce);
          }
        }
        return finding;
      });
    }
  }

  /// These look back on whatever was selected.
  void list_last_checks(bool has_device) {
    if (has_device) {
      list_always("device memory leaks", [this](const Announce& announce) {
        if (!judge_) {
          return Finding{Verdict::unclaimed};
        }
        const Backend& backend = first_backend(judge_->runtime());
        std::vector<Cycle> cycles{device_cycle(backend)};
        std::ranges::copy(judge_->samples(), std::back_inserter(cycles));
        return check_device_leaks(backend, cycles, announce);
      });
    }
    list_always("stopping after use", [this](const Announce&) {
      judge_.reset();
      return Finding{Verdict::unclaimed};
    });
  }

  /// The plain formulas of a group, whatever a search finds for the operators of that name, and then the formulas that
  /// make many trials. Those are not offered to a pass that has shown no interest.
  Finding judge_group(const std::string& group, Effort effort, const Announce& announce) {
    Judge& judge = this->judge(announce);
    bool is_wanted = effort == Effort::full;
    const Examine examine = [&](const Trial& trial) {
      const bool is_taken = judge.judge(trial);
      is_wanted = is_wanted || is_taken;
      return is_taken;
    };
    const auto try_formulas = [&](bool are_many) {
      for (const Formula& formula : formula_table()) {
        if (formula.group == group && makes_many_trials(formula) == are_many) {
          try_formula(formula, effort, examine);
        }
      }
    };
    try_formulas(false);
    std::vector<std::string> names;
    for (const Definition& definition : judge.registry().definitions()) {
      names.push_back(definition.name);
      if (definition.name != group) {
        continue;
      }
      if (definition.plugin.empty() ? &definition == judge.registry().find(definition.domain, group)
                                    : effort == Effort::full) {
        announce("the search for nodes that the rule accepts");
        announce.model({});
        search_trials(definition, judge.registry(), effort, examine);
      }
    }
    if (is_wanted) {
      try_formulas(true);
    }
    if (is_operator(group) && std::ranges::count(names, group) == 0) {
      return {Verdict::skipped, "no operator of this name is defined" + suggestion(group, names)};
    }
    return judge.take_finding();
  }

  Finding judge_model(Judge& judge) const {
    const std::string file = arguments_.text("--model");
    const Program program = judge.runtime().load(file);
    const Feeds given(arguments_, program);
    ModelFiles files;
    Trial trial{file, import_onnx(file, judge.registry(), {}, files)};
    for (std::size_t index = 0; index < given.size(); ++index) {
      trial.feeds.push_back(arguments_.has("--inputs") ? given.read(index)
                                                       : random_feed(file, subject_.config, program));
      run_case(program, trial.feeds.back());  // The user's own inputs must not be refused.
    }
    judge.judge(trial, false);
    const Finding finding = judge.take_finding();
    return finding.verdict == Verdict::unclaimed ? Finding{Verdict::skipped, "the plugin takes no part in it"}
                                                 : finding;
  }

  const Arguments& arguments_;
  std::chrono::milliseconds patience_;
  Subject subject_;
  CheckReport report_;
  /// Of every check that the plugin has, selected or not.
  std::vector<std::string> names_{loading_check, runtimes_check};
  /// The selected ones, in step.
  std::vector<Listed> listed_;
  std::vector<Work> works_;
  /// By operator, a check's name.
  std::map<std::string, std::string> first_exercised_in_;
  std::optional<Judge> judge_;
};

void run_plugin_check(const Arguments& arguments) { Checker(arguments).run(); }

}  // namespace

Command plugin_check_command() {
  return {.name = "plugin check",
          .summary = "Hold a backend or an operator plugin to the ABI and to reference",
          .details = R"(It checks the tables, the exported symbols, device memory and stream order, and
each operator or region that the plugin takes: results, pairs of attributes, edge
sizes, overflow, guard bytes, in-place use, threads, leaks and gradients. A crash
or a hang is a line in the report, and a failing case is saved with its inputs.

Examples:
  tenon plugin check build/libtenon_my-chip.so --config my-chip.toml
  tenon plugin check bcq --model model.onnx --only model)",
          .options = with_common_options({
              {.name = "FILE", .value = "FILE", .help = "The plugin's file, or its name", .is_required = true},
              {.name = "--model", .value = "FILE", .help = "Also check the plugin's part in this model"},
              inputs_option(true),
              {.name = "--only", .value = "TEXT", .help = "Only the checks whose name holds this text"},
              {.name = "--save", .value = "DIR", .help = "Where failing cases go (default: a new temporary folder)"},
              {.name = "--timeout", .value = "SECONDS", .help = "How long one case may take (default 60)"},
              json_option(),
          }),
          .run = run_plugin_check};
}

}  // namespace tenon::cli
