#include "cli/plugin_check/judge.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <future>
#include <latch>

#include "cli/comparison.hpp"
#include "cli/elements.hpp"
#include "cli/plugin_check/audit.hpp"
#include "cli/terminal.hpp"
#include "core/execute/handles.hpp"

namespace tenon::cli {
namespace {

constexpr const char* oracle_name = "reference";
constexpr std::size_t thread_count = 4;
/// Enough for a device to capture a plan and replay it.
constexpr int repeats = 3;
constexpr std::size_t most_threaded_trials = 4;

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

/// A kernel may write to an input, and each run must start from the same.
Feed fresh(const Feed& feed) {
  Feed copy;
  for (const Value& value : feed) {
    copy.push_back(value.is_tensor() ? Value(value.tensor().clone()) : value);
  }
  return copy;
}

std::vector<Value> run(Context& context, const Program& program, const Feed& feed) {
  std::vector<Value> outputs(program.outputs().size());
  context.reset();
  context.run(fresh(feed), outputs);
  return outputs;
}

std::vector<Value> run(const Program& program, const Feed& feed) {
  Context context = program.make_context();
  return run(context, program, feed);
}

void require_same(const std::vector<Value>& got, const std::vector<Value>& expected, std::string_view fault) {
  for (std::size_t output = 0; output < got.size(); ++output) {
    if (const std::optional<std::string> how = difference(got[output], expected[output])) {
      invalid("output {} {}: {}", output, fault, *how);
    }
  }
}

/// Nothing if the request is refused for one of these reasons.
template <typename Action>
auto unless_refused(bool also_invalid, const Action& action) -> std::optional<decltype(action())> {
  try {
    return action();
  } catch (const Error& fault) {
    if (fault.status() == Status::unsupported || (also_invalid && fault.status() == Status::invalid)) {
      return std::nullopt;
    }
    throw;
  }
}

bool is_random(const Graph& graph, const OpRegistry& registry) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    const Definition* definition = registry.find(node.domain, node.op, node.opset);
    return definition != nullptr && (definition->is_random || node.op == "Dropout");
  });
}

std::string title_of(const Trial& trial, const Feed& feed) {
  std::vector<std::string> types;
  std::ranges::transform(feed, std::back_inserter(types), type_of);
  return fmt::format("{} on {}", trial.title, fmt::join(types, ", "));
}

}  // namespace

Judge::Judge(const Subject& subject, const Announce& announce)
    : subject_(subject),
      announce_(announce),
      runtime_(subject.config),
      audited_(without(subject.config, pass_names::reuse_in_place)),
      oracle_(oracle_for(subject)) {}

const OpRegistry& Judge::registry() const { return RuntimeAccess::platform(runtime_).plugins.operators(); }

bool Judge::audit_run(const Program& program, const Feed& feed) {
  bool took_part = false;
  bool may_change_inputs = false;
  Context context = program.make_context();
  const auto audit_step = [&](const StepEvent& event) {
    if (event.step == nullptr) {
      return;
    }
    const Step& step = *event.step;
    may_change_inputs = may_change_inputs || (step.node != nullptr && has_effects(*step.node));
    if (step.kernel && step.kernel->created().kernel().plugin == subject_.name) {
      took_part = true;
      exercised_.insert(step.node->op);
      audit(event);
    }
  };
  const auto observer = observe({.on_step = audit_step, .values = ObservedValues::outputs, .sees_subgraphs = false});
  // The audit comes after a kernel's first run, so it cannot see a change that a second run would only repeat.
  const Feed given = fresh(feed);
  std::vector<Value> outputs(program.outputs().size());
  context.run(given, outputs);
  for (std::size_t input = 0; input < feed.size() && !may_change_inputs; ++input) {
    if (const std::optional<std::string> how = difference(given[input], feed[input], 0)) {
      invalid("it changes input {} of the model: {}", input, *how);
    }
  }
  return took_part;
}

void Judge::judge(const Trial& trial) {
  announce_(trial.title);
  const bool is_private = std::ranges::any_of(trial.graph.nodes, [&](const Node& node) {
    const Definition* definition = registry().find(node.domain, node.op, node.opset);
    return definition != nullptr && definition->plugin == subject_.name;
  });
  // A model that the oracle finds invalid is so for everyone. With no oracle, the plugin's word has to do.
  const std::optional<Program> oracle = unless_refused(true, [&] { return RuntimeAccess::load(oracle_, trial.graph); });
  std::optional<Program> program;
  std::optional<Program> audited;
  std::vector<Case> cases;
  for (const Feed& feed : trial.feeds) {
    announce_(title_of(trial, feed));
    const auto expected = oracle ? unless_refused(true, [&] { return run(*oracle, feed); }) : std::nullopt;
    if (oracle && !expected) {
      continue;
    }
    if (!program) {
      program = unless_refused(!oracle, [&] { return RuntimeAccess::load(runtime_, trial.graph); });
      if (!program) {
        return;
      }
      audited = RuntimeAccess::load(audited_, trial.graph);
    }
    const auto outputs = unless_refused(!oracle, [&] { return run(*program, feed); });
    if (!outputs || !(audit_run(audited.value(), feed) || is_private)) {
      continue;
    }
    if (expected && !is_random(trial.graph, registry())) {
      require_same(*outputs, *expected, is_private ? "differs from the decomposition's" : "differs from reference's");
      ++compared_count_;
    }
    ++case_count_;
    cases.push_back({&feed, *outputs});
  }
  if (cases.size() > 1 && threaded_count_++ < most_threaded_trials) {
    announce_(fmt::format("{} on {} threads", trial.title, thread_count));
    run_on_threads(program.value(), cases);
  }
}

void Judge::run_on_threads(const Program& program, const std::vector<Case>& cases) const {
  std::latch start(thread_count);
  std::vector<std::future<void>> threads;
  threads.reserve(thread_count);
  for (std::size_t thread = 0; thread < thread_count; ++thread) {
    threads.push_back(std::async(std::launch::async, [&, thread] {
      start.arrive_and_wait();
      Context context = program.make_context();
      for (std::size_t turn = 0; turn < cases.size(); ++turn) {
        const Case& current = cases[(thread + turn) % cases.size()];
        for (int repeat = 0; repeat < repeats; ++repeat) {
          require_same(run(context, program, *current.feed), current.outputs, "differs when calls repeat and overlap");
        }
      }
    }));
  }
  for (std::future<void>& thread : threads) {
    thread.get();
  }
}

Finding Judge::finding() const {
  const std::string unchecked = compared_count_ == 0 ? "; no oracle knows its values" : "";
  return {case_count_ > 0 ? Finding::Verdict::passed : Finding::Verdict::unclaimed,
          counted(case_count_, "case") + unchecked,
          {exercised_.begin(), exercised_.end()}};
}

}  // namespace tenon::cli
