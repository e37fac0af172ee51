// Runs trials on a plugin, and holds what it does against `reference` and against itself.
#pragma once

#include <set>
#include <string>

#include "cli/plugin_check/isolation.hpp"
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

class Judge {
 public:
  Judge(const Subject& subject, const Announce& announce);

  const OpRegistry& registry() const;

  /// Throws for the first fault. A trial in which the plugin takes no part costs little and counts for nothing.
  void judge(const Trial& trial);
  /// What the trials so far came to.
  Finding finding() const;

 private:
  struct Case {
    const Feed* feed;
    std::vector<Value> outputs;
  };

  bool audit_run(const Program& program, const Feed& feed);
  void run_on_threads(const Program& program, const std::vector<Case>& cases) const;

  const Subject& subject_;
  const Announce& announce_;
  Runtime runtime_;
  /// The same with nothing in place, so that a step's inputs can be read after it.
  Runtime audited_;
  Runtime oracle_;
  std::set<std::string> exercised_;
  std::size_t case_count_ = 0;
  std::size_t compared_count_ = 0;
  std::size_t threaded_count_ = 0;
};

}  // namespace tenon::cli
