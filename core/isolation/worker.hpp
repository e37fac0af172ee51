// The app's handle on a backend that runs in a process of its own, which it starts again whenever it has died.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "core/execute/failover.hpp"
#include "core/execute/platform.hpp"
#include "core/isolation/connection.hpp"

namespace tenon {

/// A lock on work that may hang, so whoever waits for it still obeys a cancellation. The child of a fork finds it free.
class CancellableLock {
 public:
  /// The fork generation of its holder, or 0.
  using Flag = std::atomic<std::uint32_t>;

  CancellableLock(Flag& flag, const Watch* watch);
  CancellableLock(const CancellableLock&) = delete;
  CancellableLock& operator=(const CancellableLock&) = delete;
  ~CancellableLock() { flag_ = 0; }

 private:
  Flag& flag_;
};

/// Thread-safe.
class Worker {
 public:
  /// Opens the plugin in a new process. The platform is still being made, and must outlive this.
  Worker(const Platform& platform, const std::string& listed);

  const Platform& platform() const { return platform_; }
  const protocol::Identity& identity() const { return identity_; }

  /// Starts the backend, once. Later processes are started unasked.
  protocol::Abilities start();

  /// Calls `work` with a live process, and again with a new one if that dies through no fault of the work.
  template <typename Work>
  auto with_connection(const Watch* watch, const Work& work) {
    for (int attempt = 1;; ++attempt) {
      try {
        return work(live_connection(watch));
      } catch (const WorkerFault& fault) {
        if (fault.cause != protocol::Cause::bystander) {
          throw;
        }
        if (attempt == most_attempts) {
          throw WorkerFault(fault, protocol::Cause::crash);
        }
      }
    }
  }

  /// Asks a question about a graph, under this thread's watch.
  MessageReader ask(protocol::Kind kind, const Graph& graph);

  /// While these rest, an optional backend is spared runs, or questions, that would only crash it again.
  Backoff run_crashes;
  Backoff query_crashes;
  std::atomic<std::size_t> compiled_count = 0;

 private:
  static constexpr int most_attempts = 8;

  std::shared_ptr<Connection> live_connection(const Watch* watch);
  std::shared_ptr<Connection> spawn();
  protocol::Identity open(Connection& connection, const Watch* watch) const;

  const Platform& platform_;
  /// Every process gets what the first one did.
  std::filesystem::path program_;
  std::vector<std::string> environment_ = current_environment();
  protocol::Launch launch_;
  protocol::Identity identity_;
  CancellableLock::Flag is_starting_ = 0;
  std::shared_ptr<SharedWeights> weights_;
  std::shared_ptr<Connection> connection_;
};

}  // namespace tenon
