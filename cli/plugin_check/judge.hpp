// Runs trials on a plugin, and holds what it does against `reference` and against itself.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "cli/plugin_check/isolation.hpp"
#include "cli/plugin_check/leaks.hpp"
#include "cli/plugin_check/trial.hpp"

namespace tenon::cli {

/// The plugin under test.
struct Subject {
  std::string name;
  std::string file;
  bool is_backend = false;
  /// Loads it: first among the backends, or among the plugins.
  Config config;
};

/// The topic under which a finding notes the operators that the plugin ran.
inline constexpr const char* exercised_topic = "exercised";

/// One serves all the checks of a process.
class Judge {
 public:
  Judge(const Subject& subject, const Announce& announce);

  const Runtime& runtime() const { return runtime_; }
  const OpRegistry& registry() const;

  /// Throws for the first fault, and returns whether the plugin took part. A trial in which it does not costs little.
  /// One that is not `is_saved` is too large to keep ready for a failure, or is in a file already.
  bool judge(const Trial& trial, bool is_saved = true);
  /// What the trials since the last call came to. Throws if that is a fault.
  Finding take_finding();
  /// For each of those findings, loading and running one of its cases.
  std::span<const Cycle> samples() const { return samples_; }

 private:
  class Hearing;

  static constexpr const char* advice_on_giving_up =
      "which fails the call, while `supports` and `prepare` could decline";
  static constexpr std::size_t runs_between_leak_checks = 16;

  struct Refusal {
    std::string reason;
    Trial trial;
  };

  /// Of one check.
  struct Tally {
    std::set<std::string> exercised;
    std::size_t cases = 0;
    std::size_t compared_cases = 0;
    std::size_t repeated_trials = 0;
    /// The first "unsupported" that a kernel's run step gave, if no oracle could contradict it.
    std::optional<Refusal> refusal;
  };

  const Runtime& unshared_runtime();
  void announce_trial(const Trial& trial, bool is_saved) const;
  /// Adds the feeds in which the plugin took part, and returns the name of one of its kernels, which the tally holds.
  std::string_view hear(const Trial& trial, bool is_saved, std::vector<const Feed*>& taken);
  void look_for_leaks(const Trial& trial, const std::vector<const Feed*>& feeds, const std::string& kernel);
  void keep_sample(const Trial& trial, const Feed& feed);

  const Subject& subject_;
  const Announce& announce_;
  Runtime runtime_;
  /// The same with nothing in place, so that a step's inputs can be read after it.
  std::optional<Runtime> unshared_;
  Runtime oracle_;
  Tally tally_;
  /// By kernel, the processor time that has gone into growth which was no leak.
  std::map<std::string, double> seconds_on_false_alarms_;
  std::vector<Cycle> samples_;
};

}  // namespace tenon::cli
