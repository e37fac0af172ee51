#include "core/os/child_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <thread>

#include "core/os/clock.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

/// Where the child finds its socket.
constexpr int inherited_socket = 3;
/// A process that is stuck in a driver may never go.
constexpr std::chrono::seconds longest_death{5};
/// Older headers lack SYS_pidfd_open, whose number is the same on every architecture.
constexpr long pidfd_open_call = 434;

constinit void (*fatal_signal_note)(int) = nullptr;

int parent_from(int word_count, const char* const* words) {
  if (word_count != 2 || std::to_string(getppid()) != words[1]) {
    invalid("this program is started by Tenon itself, for a backend that the config isolates");
  }
  return getppid();
}

void close_inherited_descriptors() {
  std::vector<int> numbers;
  std::error_code unlisted;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", unlisted)) {
    numbers.push_back(std::stoi(entry.path().filename()));
  }
  for (const int number : numbers) {
    if (number > inherited_socket) {
      close(number);
    }
  }
}

Descriptor settle_in(int parent) {
  close_inherited_descriptors();
  fcntl(inherited_socket, F_SETFD, FD_CLOEXEC);
  // What is opened later must not take the number of a standard stream that the parent had closed.
  for (int stream = 0; stream < inherited_socket; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) {
      open("/dev/null", O_RDWR);
    }
  }
  constexpr rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
  return Descriptor(static_cast<int>(syscall(pidfd_open_call, parent, 0)));
}

}  // namespace

std::vector<std::string> current_environment() {
  std::vector<std::string> variables;
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  return variables;
}

std::string signal_name(int signal) {
  constexpr std::array<std::pair<int, const char*>, 14> names{{{SIGSEGV, "SIGSEGV"},
                                                               {SIGABRT, "SIGABRT"},
                                                               {SIGBUS, "SIGBUS"},
                                                               {SIGFPE, "SIGFPE"},
                                                               {SIGILL, "SIGILL"},
                                                               {SIGTRAP, "SIGTRAP"},
                                                               {SIGSYS, "SIGSYS"},
                                                               {SIGKILL, "SIGKILL"},
                                                               {SIGTERM, "SIGTERM"},
                                                               {SIGINT, "SIGINT"},
                                                               {SIGHUP, "SIGHUP"},
                                                               {SIGPIPE, "SIGPIPE"},
                                                               {SIGALRM, "SIGALRM"},
                                                               {SIGXCPU, "SIGXCPU"}}};
  const auto* known = std::ranges::find(names, signal, &std::pair<int, const char*>::first);
  return known != names.end() ? known->second : fmt::format("signal {}", signal);
}

ChildProcess::ChildProcess(const std::filesystem::path& program, const std::vector<std::string>& environment,
                           const Socket& socket) {
  const std::string parent = std::to_string(getpid());
  const std::array<const char*, 3> words{program.c_str(), parent.c_str(), nullptr};
  std::vector<const char*> variables(environment.size() + 1);
  std::ranges::transform(environment, variables.begin(), &std::string::c_str);
  // Copying a descriptor onto itself would leave it closing on exec.
  const Descriptor handed(fcntl(socket.descriptor().get(), F_DUPFD_CLOEXEC, inherited_socket + 1));

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int fault = handed.is_open() ? posix_spawn_file_actions_adddup2(&actions, handed.get(), inherited_socket) : errno;
  if (fault == 0) {
    fault = posix_spawn(&id_, words[0], &actions, &attributes, const_cast<char* const*>(words.data()),
                        const_cast<char* const*>(variables.data()));
  }
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (fault != 0) {
    failed("cannot start {}: {}", program.string(), std::generic_category().message(fault));
  }
}

bool ChildProcess::has_ended() const {
  const BriefLock lock(this);
  if (ending_ || generation_ != fork_generation()) {
    return true;
  }
  siginfo_t news{};
  if (waitid(P_PID, id_, &news, WEXITED | WNOHANG | WNOWAIT) != 0) {
    ending_.emplace();
  } else if (news.si_pid != 0) {
    // Until it is reaped, no other process can have its number.
    kill(-id_, SIGKILL);
    waitpid(id_, nullptr, WNOHANG);
    ending_ = news.si_code == CLD_EXITED ? Ending{.exit_status = news.si_status} : Ending{.signal = news.si_status};
  }
  return ending_.has_value();
}

ChildProcess::Ending ChildProcess::end() const noexcept {
  const Clock::time_point deadline = Clock::now() + longest_death;
  while (!has_ended() && Clock::now() < deadline) {
    if (const BriefLock lock(this); !ending_) {
      kill(-id_, SIGKILL);
    }
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  const BriefLock lock(this);
  // One that is stuck in a driver outlives the signal, but will never answer again.
  return ending_ ? *ending_ : ending_.emplace();
}

ParentProcess::ParentProcess(int word_count, const char* const* words)
    : id_(parent_from(word_count, words)), socket_(Descriptor(inherited_socket)), handle_(settle_in(id_)) {}

std::vector<Descriptor> ParentProcess::receive_descriptors() const {
  // The socket alone would not tell, since the parent's forks hold it open. Nor would PR_SET_PDEATHSIG, which fires
  // when the thread that started this process ends.
  constexpr int interval_ms = 100;
  std::array<pollfd, 2> watched{{{socket_.descriptor().get(), POLLIN, 0}, {handle_.get(), POLLIN, 0}}};
  while (getppid() == id_ && watched[0].revents == 0 && watched[1].revents == 0) {
    poll(watched.data(), watched.size(), handle_.is_open() ? -1 : interval_ms);
  }
  std::vector<Descriptor> received =
      watched[0].revents != 0 ? socket_.receive_descriptors() : std::vector<Descriptor>();
  if (received.empty()) {
    kill(-getpid(), SIGKILL);
    std::_Exit(EXIT_SUCCESS);
  }
  return received;
}

void on_fatal_signal(void (*note)(int signal)) {
  fatal_signal_note = note;
  struct sigaction action{};
  action.sa_flags = static_cast<int>(SA_ONSTACK | SA_RESETHAND | SA_NODEFER);
  action.sa_handler = [](int signal) {
    fatal_signal_note(signal);
    static_cast<void>(std::raise(signal));
  };
  for (const int signal : {SIGSEGV, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
    sigaction(signal, &action, nullptr);
  }
}

SignalStack::SignalStack() {
  // A sanitizer's stack is as good, and it expects to find it again.
  if (stack_t present{}; sigaltstack(nullptr, &present) == 0 && present.ss_flags == SS_DISABLE) {
    memory_.resize(std::size_t{64} << 10U);
    const stack_t stack{.ss_sp = memory_.data(), .ss_flags = 0, .ss_size = memory_.size()};
    sigaltstack(&stack, nullptr);
  }
}

SignalStack::~SignalStack() {
  if (constexpr stack_t none{.ss_flags = SS_DISABLE}; !memory_.empty()) {
    sigaltstack(&none, nullptr);
  }
}

}  // namespace tenon
