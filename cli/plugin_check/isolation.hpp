// Runs checks in a child process, so that a crash or a hang is only a line in the report.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace tenon::cli {

/// A case as `tenon run` reads it: the contents of each file, by its name.
using CaseFiles = std::map<std::string, std::string>;
inline constexpr const char* case_model_file = "model.onnx";

struct Finding {
  /// `unclaimed` is for cases that the plugin takes no part in.
  enum class Verdict : std::uint8_t { passed, failed, skipped, unclaimed };

  Verdict verdict = Verdict::passed;
  std::string detail;
  /// Whatever else the child has to tell, by topic: the operators that were exercised, say.
  std::map<std::string, std::vector<std::string>> notes;
  /// For a failure, the case that was under way, if it has a model.
  CaseFiles failing_case;
};

/// The child's line to its parent, which has to know what a crash interrupted.
class Announce {
 public:
  explicit Announce(int pipe) : pipe_(pipe) {}

  /// Says which case begins, and restarts the clock.
  void operator()(const std::string& title) const;
  /// The ONNX bytes of the cases that follow; empty for none.
  void model(const std::string& bytes) const;
  /// The inputs and expected outputs of the case that follows.
  void values(const CaseFiles& files) const;

 private:
  int pipe_;
};

/// An exception is a failure. A failure names the case that was announced last.
using Work = std::function<Finding(const Announce&)>;

/// One child does the works in turn, since a vendor's library can be slow to start, and a new one takes over after a
/// failure. Each finding is reported as it comes. The caller must have no threads.
void run_isolated(std::span<const Work> works, std::chrono::milliseconds patience,
                  const std::function<void(std::size_t index, Finding finding)>& report);
Finding isolated(const Work& work, std::chrono::milliseconds patience);

}  // namespace tenon::cli
