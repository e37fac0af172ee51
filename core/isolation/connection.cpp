#include "core/isolation/connection.hpp"

#include <algorithm>
#include <thread>

#include "tenon/kit/guard.hpp"

namespace tenon {
namespace {

using protocol::Cause;
using protocol::Kind;

/// A cancelled run stops between kernels, as it would in the app. One that has not by now is taken for a hang.
constexpr std::chrono::milliseconds grace{500};
/// For freeing a region, or stopping the backend.
constexpr std::chrono::seconds longest_cleanup{5};
/// A dying process closes its sockets first. Killing it meanwhile could hide how it ended.
constexpr std::chrono::milliseconds longest_last_gasp{200};

constinit std::atomic<std::uint64_t> connections_made = 0;
constinit std::atomic<std::uint64_t> interruptions = 0;

template <std::size_t size>
std::string text_in(const std::array<char, size>& shared) {
  const std::array<char, size> letters = shared;
  return {letters.begin(), std::ranges::find(letters, '\0')};
}

WorkerFault read_fault(MessageReader& message) {
  const auto status = message.next<Status>();
  const auto cause = message.next<Cause>();
  const bool is_known = status == Status::invalid || status == Status::unsupported;
  return {{is_known ? status : Status::failed, one_line(message.next<std::string>())},
          cause == Cause::declined || cause == Cause::device_full ? cause : Cause::error};
}

}  // namespace

void interrupt_unwatched_requests() { ++interruptions; }

struct Connection::Link {
  explicit Link(Socket own_end) : socket(std::move(own_end)) {}

  Socket socket;
  SharedMemory memory{protocol::tensors_offset};
  std::shared_ptr<protocol::ChannelState> state = memory.map_as<protocol::ChannelState>();
  std::shared_ptr<std::byte> tensors;
  std::size_t capacity = 0;
};

Connection::Connection(const std::filesystem::path& program, const std::vector<std::string>& environment,
                       std::shared_ptr<SharedWeights> weights, const std::string& name, const Host& host)
    : Connection(program, environment, std::move(weights), name, host, Socket::pair()) {}

Connection::Connection(const std::filesystem::path& program, const std::vector<std::string>& environment,
                       std::shared_ptr<SharedWeights> weights, const std::string& name, const Host& host,
                       std::pair<Socket, Socket> control)
    : name_(name),
      host_(host),
      serial_(++connections_made),
      weights_(std::move(weights)),
      control_(std::move(control.first)),
      process_(program, environment, control.second) {
  const SharedMemory report(SharedMemory::granule);
  report_ = report.map_as<protocol::CrashReport>();
  // If the worker is dead already, the first request says so.
  control_.send_descriptors(report.descriptor(), weights_->memory().descriptor());
}

Connection::~Connection() { tell(Kind::stop, MessageWriter()); }

std::string Connection::how_it_ended() const {
  const ChildProcess::Ending ending = process_.end();
  if (const int signal = report_->signal != 0 ? report_->signal.load() : ending.signal; signal != 0) {
    return fmt::format("{} {}", signal_name(signal) == "SIGKILL" ? "was killed by" : "crashed with",
                       signal_name(signal));
  }
  return ending.exit_status ? fmt::format("exited with status {}", *ending.exit_status) : "died";
}

void Connection::note_death() {
  if (!weights_->is_inherited() && !is_death_reported_.exchange(true)) {
    host_.write_log(LogLevel::warning, fmt::format("the isolated backend \"{}\" {} between calls, and starts again",
                                                   name_, how_it_ended()));
  }
}

MessageReader Connection::ask(Kind kind, const MessageWriter& request, const Watch* watch) {
  return Channel(*this, watch).ask(kind, request);
}

void Connection::tell(Kind kind, const MessageWriter& request) noexcept {
  ErrorSink ignored;
  kit::guard(&ignored, [&] {
    if (is_alive()) {
      Watch watch;
      watch.signals.push_back(std::make_shared<StopSignal>(Clock::now() + longest_cleanup));
      Channel channel(*this, &watch);
      channel.ask(kind, request);
      channel.trim();
    }
  });
}

Connection::Channel::Channel(Connection& connection, const Watch* watch)
    : connection_(connection), watch_(watch), interruptions_before_(interruptions) {
  if (const BriefLock lock(&connection); !connection.idle_links_.empty()) {
    link_.splice(link_.begin(), connection.idle_links_, connection.idle_links_.begin());
    return;
  }
  auto [own_end, other_end] = Socket::pair();
  const Link& link = link_.emplace_back(std::move(own_end));
  // If this fails, the other end closes, and so the first request fails.
  connection.control_.send_descriptors(other_end.descriptor(), link.memory.descriptor(),
                                       [this] { return keeps_waiting(); });
}

Connection::Channel::~Channel() {
  const BriefLock lock(&connection_);
  connection_.idle_links_.splice(connection_.idle_links_.begin(), link_);
}

std::byte* Connection::Channel::tensor_memory(std::size_t bytes) {
  if (Link& link = link_.front(); !link.tensors || bytes > link.capacity) {
    const std::size_t capacity = SharedMemory::in_granules(std::max(bytes + 1, 2 * link.capacity));
    link.memory.grow_to(protocol::tensors_offset + capacity);
    link.tensors = link.memory.map(protocol::tensors_offset, capacity, SharedMemory::Access::write);
    link.capacity = capacity;
  }
  return link_.front().tensors.get();
}

void Connection::Channel::trim() { link_.front().memory.discard(protocol::tensors_offset, link_.front().capacity); }

bool Connection::Channel::keeps_waiting() {
  try {
    if (watch_ != nullptr && !stop_) {
      watch_->check();
    } else if (!stop_ && interruptions != interruptions_before_) {
      failed("the run was cancelled");
    }
  } catch (const Error& reason) {
    stop_ = reason;
    end_of_grace_ = Clock::now() + grace;
    link_.front().state->should_stop = 1;
  }
  // A process that the worker has forked may keep the socket open.
  return connection_.is_alive() && (!stop_ || Clock::now() < end_of_grace_);
}

std::optional<protocol::Message> Connection::Channel::converse(Kind kind, const MessageWriter& request,
                                                               const std::function<std::uint64_t()>& draw_key) {
  const Socket& socket = link_.front().socket;
  const Socket::KeepWaiting keep_waiting = [this] { return keeps_waiting(); };
  for (bool is_open = protocol::send(socket, kind, request, keep_waiting); is_open;) {
    std::optional<protocol::Message> message = protocol::receive(socket, keep_waiting);
    if (!message || message->kind == Kind::done || message->kind == Kind::fault) {
      return message;
    }
    if (message->kind == Kind::log) {
      const auto level = std::min(message->body.next<LogLevel>(), LogLevel::error);
      connection_.host_.write_log(level, message->body.next<std::string>());
    } else if (message->kind == Kind::draw_key && draw_key) {
      is_open = protocol::send(socket, Kind::done, MessageWriter()(draw_key()), keep_waiting);
    } else {
      MessageReader::refuse("it is of an unknown kind");
    }
    // What a dead worker said last is still worth reading.
    is_open = is_open && (keeps_waiting() || !stop_);
  }
  return std::nullopt;
}

void Connection::Channel::report_loss() {
  for (const auto deadline = Clock::now() + longest_last_gasp;
       !stop_ && connection_.is_alive() && Clock::now() < deadline;) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  const bool was_killed_for_another = stop_ ? connection_.was_killed_.exchange(true) : connection_.was_killed_.load();
  const std::string ending = connection_.how_it_ended();

  const protocol::ChannelState& state = *link_.front().state;
  const std::string op = text_in(state.op);
  const std::string where = op.empty() ? "" : printable(fmt::format(" in node \"{}\" ({})", text_in(state.node), op));
  const std::string who = printable(fmt::format("the isolated backend \"{}\"", connection_.name_));
  if (stop_ || state.has_begun != 0) {
    connection_.is_death_reported_ = true;
  }
  if (stop_) {
    throw Error(stop_->status(), fmt::format("{}; {} was still busy{}, and was ended", stop_->what(), who, where));
  }
  const bool is_anothers = was_killed_for_another || (connection_.report_->has_culprit != 0 && state.is_culprit == 0);
  throw WorkerFault({Status::failed, fmt::format("{} {}{}", who, ending, is_anothers ? " in another call" : where)},
                    is_anothers || state.has_begun == 0 ? Cause::bystander : Cause::crash);
}

MessageReader Connection::Channel::ask(Kind kind, const MessageWriter& request,
                                       const std::function<std::uint64_t()>& draw_key) {
  protocol::ChannelState& state = *link_.front().state;
  state.has_begun = 0;
  state.should_stop = stop_ ? 1 : 0;
  std::optional<protocol::Message> answer;
  try {
    answer = converse(kind, request, draw_key);
  } catch (...) {
    // The worker may be anywhere in the request, so the two cannot come into step again.
    connection_.was_killed_ = true;
    connection_.is_death_reported_ = true;
    connection_.process_.end();
    try {
      throw;
    } catch (const Error& fault) {
      throw WorkerFault(located(fmt::format("the isolated backend \"{}\"", connection_.name_), fault), Cause::crash);
    }
  }
  if (!answer) {
    report_loss();
  }
  // An answer that came within the grace counts, or a region that it has loaded would never be freed.
  if (answer->kind == Kind::done) {
    return std::move(answer->body);
  }
  if (stop_) {
    throw Error(*stop_);
  }
  throw read_fault(answer->body);
}

}  // namespace tenon
