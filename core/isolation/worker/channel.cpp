#include "core/isolation/worker/channel.hpp"

#include <algorithm>
#include <mutex>

namespace tenon::worker {
namespace {

/// A driver's thread may go on logging while the app asks nothing.
constexpr std::size_t most_waiting_lines = 1000;

constinit std::mutex waiting_lines_mutex;
std::vector<MessageWriter> waiting_lines;

Channel* own_channel() { return static_cast<Channel*>(Supervisor::of_this_thread()); }

template <std::size_t size>
void write_text(std::string_view text, std::array<char, size>& shared) {
  shared[text.copy(shared.data(), size - 1)] = '\0';
}

}  // namespace

Channel::Channel(Descriptor socket, Descriptor memory)
    : socket_(std::move(socket)), memory_(std::move(memory)), state_(memory_.map_as<protocol::ChannelState>()) {
  of_this_thread() = this;
}

void Channel::log(LogLevel level, std::string_view line) {
  MessageWriter body;
  body(level, line);
  if (const Channel* channel = own_channel()) {
    protocol::send(channel->socket_, protocol::Kind::log, body);
  } else if (const std::scoped_lock lock(waiting_lines_mutex); waiting_lines.size() < most_waiting_lines) {
    waiting_lines.push_back(std::move(body));
  }
}

bool Channel::take_blame() {
  if (const Channel* channel = own_channel()) {
    channel->state_->is_culprit = 1;
  }
  return own_channel() != nullptr;
}

std::optional<protocol::Message> Channel::next_request() {
  std::optional<protocol::Message> request = protocol::receive(socket_);
  state_->has_begun = 1;
  has_run_ = false;
  kept_state.reset();
  if (watch_.signals.empty() || watch_.signals.front()->is_raised()) {
    watch_.signals = {std::make_shared<StopSignal>(std::nullopt, [this] { return state_->should_stop != 0; })};
  }
  return request;
}

void Channel::answer(protocol::Kind kind, const MessageWriter& body) {
  std::unique_lock lock(waiting_lines_mutex);
  const std::vector<MessageWriter> lines = std::exchange(waiting_lines, {});
  lock.unlock();
  for (const MessageWriter& line : lines) {
    protocol::send(socket_, protocol::Kind::log, line);
  }
  protocol::send(socket_, kind, body);
}

std::byte* Channel::tensor_memory(std::size_t bytes) {
  if (!tensors_ || bytes > mapped_bytes_) {
    const std::size_t wanted = SharedMemory::in_granules(bytes + 1);
    tensors_ = memory_.map(protocol::tensors_offset, wanted, SharedMemory::Access::write);
    mapped_bytes_ = wanted;
  }
  return tensors_.get();
}

void Channel::enter(const Node* node, bool is_run) {
  has_run_ = has_run_ || is_run;
  if (node != nullptr) {
    write_text(node->origins.empty() ? node->name : node->origins.front(), state_->node);
  }
  write_text(node != nullptr ? std::string_view(node->op) : "", state_->op);
}

std::uint64_t Channel::draw_key() {
  protocol::send(socket_, protocol::Kind::draw_key, MessageWriter());
  std::optional<protocol::Message> key = protocol::receive(socket_);
  if (!key) {
    failed("the app has gone");
  }
  return key->body.next<std::uint64_t>();
}

}  // namespace tenon::worker
