// The report of `tenon plugin check`, which is printed as it comes.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/plugin_check/judge.hpp"
#include "cli/plugin_check/saved_case.hpp"
#include "core/report/json.hpp"

namespace tenon::cli {

class CheckReport {
 public:
  /// The subject may be filled in later, before the first finding that has a case.
  CheckReport(const Arguments& arguments, const Subject& subject);

  /// Prints a line unless the report is JSON, and saves the failing case. An unclaimed finding is left out.
  void add(const std::string& name, const Finding& finding);
  /// Prints the rest, and throws if a check has failed.
  void finish() const;

 private:
  std::string saved(const std::string& name, const CaseFiles& files);
  std::string how_to_repeat(const std::string& name, const std::filesystem::path& folder, const CaseFiles& files) const;

  const Arguments& arguments_;
  const Subject& subject_;
  CaseFolders folders_;
  /// By verdict.
  std::array<std::size_t, 3> counts_{};
  std::vector<Json> rows_;
  /// For the first case that was saved.
  std::string advice_;
};

}  // namespace tenon::cli
