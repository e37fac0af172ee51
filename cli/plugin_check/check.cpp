// `tenon plugin check`: the conformance kit.
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "cli/plugin_check/contract.hpp"
#include "cli/plugin_check/judge.hpp"
#include "cli/random_feed.hpp"
#include "cli/settings.hpp"
#include "cli/terminal.hpp"
#include "core/execute/handles.hpp"
#include "core/graph/suggestion.hpp"
#include "core/onnx/import.hpp"
#include "core/report/json.hpp"

namespace tenon::cli {
namespace {

using Verdict = Finding::Verdict;
using Work = std::function<Finding(const Announce&)>;

/// Returns the plugin's name, its file, its kind of device or nothing, and then each operator that it has a hand in.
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
  Finding finding{.names = {info.name, info.file.string(), info.is_backend ? info.device_kind : ""}};
  finding.names.insert(finding.names.end(), operators.begin(), operators.end());
  return finding;
}

Subject subject_of(const Finding& introduction, Config config) {
  Subject subject{introduction.names[0], introduction.names[1], !introduction.names[2].empty(), std::move(config)};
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

class Checker {
 public:
  Checker(const Arguments& arguments, Config config)
      : arguments_(arguments),
        config_(std::move(config)),
        patience_(static_cast<std::int64_t>(1000 * arguments.number("--timeout", 0.01, 1e6).value_or(60))) {}

  void run() {
    const Finding introduction =
        isolated([&](const Announce&) { return introduce(arguments_.text("FILE"), config_); }, patience_);
    if (!record("loading", introduction)) {
      return;
    }
    subject_ = subject_of(introduction, config_);
    check("exported symbols", [&](const Announce&) {
      check_symbols(subject_.file);
      return Finding();
    });
    check("handshake", [&](const Announce&) {
      check_handshake(subject_.file);
      return Finding();
    });
    if (!record("two runtimes at once, then a third",
                isolated([&](const Announce&) { return start_and_stop(); }, patience_))) {
      return;
    }
    if (subject_.is_backend && introduction.names[2] != "cpu") {
      check_device();
    }
    check_operators({introduction.names.begin() + 3, introduction.names.end()});
  }

  const std::vector<std::pair<std::string, Finding>>& findings() const { return findings_; }

 private:
  Finding start_and_stop() const {
    {
      const Runtime first(subject_.config);
      const Runtime second(subject_.config);
    }
    const Runtime third(subject_.config);
    return {};
  }

  bool record(const std::string& name, const Finding& finding) {
    if (finding.verdict != Verdict::unclaimed) {
      findings_.emplace_back(name, finding);
    }
    return finding.verdict == Verdict::passed;
  }

  bool is_selected(const std::string& name) const { return name.find(arguments_.text("--only")) != std::string::npos; }

  void check(const std::string& name, const Work& work) {
    if (is_selected(name)) {
      record(name, isolated(work, patience_));
    }
  }

  void check_device() {
    check("device memory", [&](const Announce& announce) {
      const Runtime runtime(subject_.config);
      check_memory(RuntimeAccess::platform(runtime).plugins.backends().front(), announce);
      return Finding();
    });
    check("streams and events", [&](const Announce& announce) {
      const Runtime runtime(subject_.config);
      const Backend& backend = RuntimeAccess::platform(runtime).plugins.backends().front();
      if (backend.streams.create_stream == nullptr) {
        return Finding{Verdict::unclaimed};
      }
      check_streams(backend, announce);
      return Finding();
    });
  }

  /// The formulas of a group, then whatever a search finds for the operators of that name.
  Finding judge_group(const std::string& group, const Announce& announce) const {
    Judge judge(subject_, announce);
    const auto judge_all = [&](const std::vector<Trial>& trials) {
      std::ranges::for_each(trials, [&](const Trial& trial) { judge.judge(trial); });
    };
    for (const Formula& formula : formula_table()) {
      judge_all(formula.group == group ? trials_from(formula) : std::vector<Trial>());
    }
    std::vector<std::string> names;
    for (const Definition& definition : judge.registry().definitions()) {
      names.push_back(definition.name);
      const bool is_current =
          !definition.plugin.empty() || &definition == judge.registry().find(definition.domain, group);
      if (definition.name == group && is_current) {
        announce("the search for nodes that the rule accepts");
        judge_all(search_trials(definition, judge.registry()));
      }
    }
    if (!group.starts_with("region") && std::ranges::find(names, group) == names.end()) {
      return {Verdict::skipped, "no operator of this name is defined" + suggestion(group, names)};
    }
    return judge.finding();
  }

  Finding judge_model(const std::string& file, const Announce& announce) const {
    Judge judge(subject_, announce);
    const Program program = Runtime(subject_.config).load(file);
    const Feeds given(arguments_, program);
    ModelFiles files;
    Trial trial{file, import_onnx(file, judge.registry(), {}, files)};
    for (std::size_t index = 0; index < given.size(); ++index) {
      trial.feeds.push_back(arguments_.has("--inputs") ? given.read(index)
                                                       : random_feed(file, subject_.config, program));
      std::vector<Value> outputs(program.outputs().size());
      program.make_context().run(trial.feeds.back(), outputs);  // The user's own inputs must not be refused.
    }
    judge.judge(trial);
    const Finding finding = judge.finding();
    return finding.verdict == Verdict::unclaimed ? Finding{Verdict::skipped, "the plugin takes no part in it"}
                                                 : finding;
  }

  void check_operators(const std::vector<std::string>& operators) {
    if (arguments_.has("--model")) {
      check("the given model",
            [&](const Announce& announce) { return judge_model(arguments_.text("--model"), announce); });
    }
    std::vector<std::string> groups;
    for (const Formula& formula : formula_table()) {
      if (subject_.is_backend && formula.group.starts_with("region") &&
          (groups.empty() || groups.back() != formula.group)) {
        groups.emplace_back(formula.group);
      }
    }
    const std::size_t region_count = groups.size();
    groups.insert(groups.end(), operators.begin(), operators.end());
    ProgressBar bar("Checking");
    for (std::size_t index = 0; index < groups.size(); ++index) {
      const std::string& group = groups[index];
      bar.update(static_cast<double>(index) / static_cast<double>(groups.size()));
      if (is_selected(group)) {
        const Finding finding =
            isolated([&](const Announce& announce) { return judge_group(group, announce); }, patience_);
        record(group, finding.verdict == Verdict::unclaimed && index >= region_count ? seen_elsewhere(group) : finding);
      }
    }
  }

  Finding seen_elsewhere(const std::string& op) const {
    for (const auto& [name, finding] : std::span(findings_).subspan(1)) {
      if (std::ranges::find(finding.names, op) != finding.names.end()) {
        return {Verdict::passed, "as part of " + name};
      }
    }
    return {Verdict::skipped, "no node was found that it takes; check its revision, or give one with --model"};
  }

  const Arguments& arguments_;
  Config config_;
  std::chrono::milliseconds patience_;
  Subject subject_;
  std::vector<std::pair<std::string, Finding>> findings_;
};

void run_plugin_check(const Arguments& arguments) {
  Config config = config_from(arguments);
  Checker checker(arguments, std::move(config));
  checker.run();

  constexpr std::array<const char*, 3> words{"passed", "failed", "skipped"};
  std::array<std::size_t, 3> counts{};
  Table table("lll");
  std::vector<Json> rows;
  for (const auto& [name, finding] : checker.findings()) {
    const auto verdict = static_cast<std::size_t>(finding.verdict);
    ++counts[verdict];
    std::string line = finding.detail;
    std::ranges::replace(line, '\n', ' ');
    table.add({finding.verdict == Verdict::failed ? "FAILED" : words[verdict], name, line});
    rows.push_back(Json::object({{"name", name}, {"verdict", words[verdict]}, {"detail", finding.detail}}));
  }
  print(arguments.has("--json") ? document(Json::object({{"checks", rows}}))
                                : fmt::format("{}\n{} passed, {} failed, {} skipped\n", table.to_string(), counts[0],
                                              counts[1], counts[2]));
  if (counts[1] > 0) {
    invalid("{} fails {}", arguments.text("FILE"), counted(counts[1], "check"));
  }
}

}  // namespace

Command plugin_check_command() {
  return {.name = "plugin check",
          .summary = "Hold a backend or an operator plugin to the ABI and to reference",
          .details = R"(It checks the tables, the exported symbols, device memory and stream order, and
each operator or region that the plugin takes: results, odd and empty sizes, guard
bytes, in-place use and many threads. A crash or a hang is a line in the report.

Examples:
  tenon plugin check build/libtenon_my-chip.so --config my-chip.toml
  tenon plugin check bcq --model model.onnx --only model)",
          .options = with_common_options({
              {.name = "FILE", .value = "FILE", .help = "The plugin's file, or its name", .is_required = true},
              {.name = "--model", .value = "FILE", .help = "Also check the plugin's part in this model"},
              inputs_option(true),
              {.name = "--only", .value = "TEXT", .help = "Only the checks whose name holds this text"},
              {.name = "--timeout", .value = "SECONDS", .help = "How long one case may take (default 60)"},
              json_option(),
          }),
          .run = run_plugin_check};
}

}  // namespace tenon::cli
