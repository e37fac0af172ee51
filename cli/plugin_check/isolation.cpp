#include "cli/plugin_check/isolation.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <optional>
#include <system_error>

#include "shape_inference/fail.hpp"

namespace tenon::cli {
namespace {

/// A message is one of these letters, its text, and a zero byte.
enum Tag : char { title = 't', name = 'n', detail = 'd', verdict = 'v' };

void send(int pipe, Tag tag, const std::string& text) {
  const std::string message = static_cast<char>(tag) + text.substr(0, text.find('\0')) + '\0';
  for (std::string_view rest = message; !rest.empty();) {
    const ssize_t sent = write(pipe, rest.data(), rest.size());
    if (sent < 0 && errno != EINTR) {
      _exit(1);
    }
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

[[noreturn]] void serve(int pipe, const std::function<Finding(const Announce&)>& work) {
  // A crash is expected here, and should leave neither a core file nor an orphan. What a plugin prints is no result.
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  Finding finding;
  try {
    finding = work([pipe](const std::string& text) { send(pipe, title, text); });
  } catch (const std::exception& fault) {
    finding = {Finding::Verdict::failed, fault.what()};
  } catch (...) {
    finding = {Finding::Verdict::failed, "an exception crossed the ABI"};
  }
  for (const std::string& text : finding.names) {
    send(pipe, name, text);
  }
  send(pipe, detail, finding.detail);
  send(pipe, verdict, std::to_string(static_cast<int>(finding.verdict)));
  _exit(0);
}

struct Transcript {
  void read(std::string_view bytes) {
    pending += bytes;
    for (std::size_t end = pending.find('\0'); end != std::string::npos; end = pending.find('\0')) {
      const std::string text = end > 0 ? pending.substr(1, end - 1) : "";
      switch (pending[0]) {
        case title: last_title = text; break;
        case name: finding.names.push_back(text); break;
        case detail: finding.detail = text; break;
        default: finding.verdict = static_cast<Finding::Verdict>(text[0] - '0'); is_complete = true;
      }
      pending.erase(0, end + 1);
    }
  }

  std::string pending;
  std::string last_title;
  Finding finding;
  bool is_complete = false;
};

/// Returns false if the child falls silent for too long.
bool listen(int pipe, std::chrono::milliseconds patience, Transcript& transcript) {
  std::array<char, 4096> buffer{};
  while (!transcript.is_complete) {
    pollfd watched{pipe, POLLIN, 0};
    const int ready = poll(&watched, 1, static_cast<int>(patience.count()));
    if (ready == 0) {
      return false;
    }
    const ssize_t bytes = ready > 0 ? read(pipe, buffer.data(), buffer.size()) : -1;
    if (bytes == 0 || (bytes < 0 && errno != EINTR)) {
      break;
    }
    transcript.read({buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(bytes, 0))});
  }
  return true;
}

}  // namespace

Finding isolated(const std::function<Finding(const Announce&)>& work, std::chrono::milliseconds patience) {
  std::array<int, 2> ends{};
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0) {
    failed("a child process cannot be started: {}", std::generic_category().message(errno));
  }
  if (child == 0) {
    close(ends[0]);
    serve(ends[1], work);
  }
  close(ends[1]);
  Transcript transcript;
  const bool has_answered = listen(ends[0], patience, transcript);
  close(ends[0]);
  if (!has_answered) {
    kill(child, SIGKILL);
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }

  Finding finding = transcript.finding;
  if (!has_answered) {
    finding = {Finding::Verdict::failed,
               fmt::format("it hung for {} s", std::chrono::duration<double>(patience).count())};
  } else if (WIFSIGNALED(status)) {
    finding = {Finding::Verdict::failed,
               fmt::format("it crashed with signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)))};
  } else if (!transcript.is_complete) {
    finding = {Finding::Verdict::failed, fmt::format("it ended the process, with status {}", WEXITSTATUS(status))};
  }
  if (finding.verdict == Finding::Verdict::failed && !transcript.last_title.empty()) {
    finding.detail = transcript.last_title + ": " + finding.detail;
  }
  return finding;
}

}  // namespace tenon::cli
