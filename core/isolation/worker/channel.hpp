// The worker's end of a channel, which its thread has to itself.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/isolation/protocol.hpp"
#include "core/loader/supervisor.hpp"
#include "core/observe/watch.hpp"

namespace tenon::worker {

class Channel final : public Supervisor {
 public:
  Channel(Descriptor socket, Descriptor memory);

  /// Sends a line to the app's log. One from a thread with no channel goes with the next answer.
  static void log(LogLevel level, std::string_view line);
  /// Is safe in a signal handler. Returns false on a thread with no channel.
  static bool take_blame();

  /// Nothing once the app has closed its end.
  std::optional<protocol::Message> next_request();
  void answer(protocol::Kind kind, const MessageWriter& body);

  std::byte* tensor_memory(std::size_t bytes);
  /// It stops a run when the app asks for that.
  const Watch& watch() const { return watch_; }
  /// Whether a kernel has run for this request.
  bool has_run() const { return has_run_; }

  void enter(const Node* node, bool is_run) override;
  std::uint64_t draw_key() override;
  std::vector<std::byte>* context_state() override { return kept_state ? &*kept_state : nullptr; }

  /// That of this request's stateful operator.
  std::optional<std::vector<std::byte>> kept_state;

 private:
  Socket socket_;
  SharedMemory memory_;
  std::shared_ptr<protocol::ChannelState> state_;
  std::shared_ptr<std::byte> tensors_;
  std::size_t mapped_bytes_ = 0;
  Watch watch_;
  bool has_run_ = false;
};

}  // namespace tenon::worker
