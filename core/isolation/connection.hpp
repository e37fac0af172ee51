// One worker process, from its start to its death, and the channels to it.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "core/isolation/protocol.hpp"
#include "core/loader/host.hpp"
#include "core/observe/watch.hpp"
#include "core/os/child_process.hpp"

namespace tenon {

/// A request failed in the worker, or with it.
struct WorkerFault : Error {
  WorkerFault(const Error& fault, protocol::Cause why) : Error(fault), cause(why) {}

  protocol::Cause cause;
};

/// Cancels the requests under way that no watch covers. Python's Ctrl-C reaches the calls that it has queued this way.
void interrupt_unwatched_requests();

/// Thread-safe. In the child of a fork it counts as dead.
class Connection {
 public:
  class Channel;

  /// `name` is the backend's, for errors. It and the host must outlive this.
  Connection(const std::filesystem::path& program, const std::vector<std::string>& environment,
             std::shared_ptr<SharedWeights> weights, const std::string& name, const Host& host);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  /// No two of a process have the same, and none has 0.
  std::uint64_t serial() const { return serial_; }
  SharedWeights& weights() const { return *weights_; }
  bool is_alive() const { return !process_.has_ended(); }
  /// Warns of a death that no request has seen.
  void note_death();

  /// For a request with no tensors.
  MessageReader ask(protocol::Kind kind, const MessageWriter& request, const Watch* watch);
  /// For a request whose answer nobody needs. A worker that takes long over it is killed.
  void tell(protocol::Kind kind, const MessageWriter& request) noexcept;

 private:
  struct Link;

  Connection(const std::filesystem::path& program, const std::vector<std::string>& environment,
             std::shared_ptr<SharedWeights> weights, const std::string& name, const Host& host,
             std::pair<Socket, Socket> control);

  /// As in "crashed with SIGSEGV". It ends the process if need be.
  std::string how_it_ended() const;

  const std::string& name_;
  const Host& host_;
  std::uint64_t serial_;
  std::shared_ptr<SharedWeights> weights_;
  std::shared_ptr<const protocol::CrashReport> report_;
  Socket control_;
  ChildProcess process_;
  std::atomic<bool> is_death_reported_ = false;
  /// The app ended it, for the sake of one request.
  std::atomic<bool> was_killed_ = false;
  std::list<Link> idle_links_;
};

/// A channel, lent to one thread.
class Connection::Channel {
 public:
  Channel(Connection& connection, const Watch* watch);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  /// Memory that the worker sees too.
  std::byte* tensor_memory(std::size_t bytes);
  /// Frees its pages.
  void trim();

  /// Throws a WorkerFault, or what the watch throws.
  MessageReader ask(protocol::Kind kind, const MessageWriter& request,
                    const std::function<std::uint64_t()>& draw_key = {});

 private:
  bool keeps_waiting();
  /// The last message that answers a request; nothing if the worker has died or is given up on.
  std::optional<protocol::Message> converse(protocol::Kind kind, const MessageWriter& request,
                                            const std::function<std::uint64_t()>& draw_key);
  [[noreturn]] void report_loss();

  Connection& connection_;
  const Watch* watch_;
  std::uint64_t interruptions_before_;
  /// Of one.
  std::list<Link> link_;
  /// What the watch has thrown, and how long the worker then has to stop by itself.
  std::optional<Error> stop_;
  Clock::time_point end_of_grace_;
};

}  // namespace tenon
