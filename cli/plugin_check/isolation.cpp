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
#include <utility>

#include "cli/plugin_check/float_state.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::cli {
namespace {

/// A message is its header, a key and a text.
struct MessageHeader {
  enum class Tag : std::uint64_t { title, model, no_values, value, note, detail, verdict };

  Tag tag;
  std::size_t key_size;
  std::size_t text_size;
};
using Tag = MessageHeader::Tag;

std::string message(Tag tag, std::string_view text, std::string_view key = {}) {
  const MessageHeader header{tag, key.size(), text.size()};
  return std::string(reinterpret_cast<const char*>(&header), sizeof header).append(key).append(text);
}

void send(int pipe, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = write(pipe, bytes.data(), bytes.size());
    if (sent < 0 && errno != EINTR) {
      _exit(1);
    }
    bytes.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

Finding outcome_of(const Work& work, const Announce& announce) {
  try {
    const FloatState float_state;
    Finding finding = work(announce);
    float_state.require_unchanged();
    return finding;
  } catch (const std::exception& fault) {
    return {Finding::Verdict::failed, fault.what()};
  } catch (...) {
    return {Finding::Verdict::failed, "an exception crossed the ABI"};
  }
}

[[noreturn]] void serve(int pipe, std::span<const Work> works) {
  // A crash is expected here, and should leave neither a core file nor an orphan. What a plugin prints is no result.
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const Announce announce(pipe);
  for (const Work& work : works) {
    const Finding finding = outcome_of(work, announce);
    std::string bytes = message(Tag::detail, finding.detail);
    for (const auto& [topic, notes] : finding.notes) {
      for (const std::string& note : notes) {
        bytes += message(Tag::note, note, topic);
      }
    }
    send(pipe, bytes + message(Tag::verdict, std::string(1, static_cast<char>(finding.verdict))));
    if (finding.verdict == Finding::Verdict::failed) {
      break;  // The plugin may have spoilt this process.
    }
  }
  _exit(0);
}

/// A process that does some works, as its parent sees it.
class Child {
 public:
  Child(std::span<const Work> works, std::chrono::milliseconds patience) : patience_(patience) {
    std::array<int, 2> ends{};
    process_ = pipe(ends.data()) == 0 ? fork() : -1;
    if (process_ < 0) {
      failed("a child process cannot be started: {}", std::generic_category().message(errno));
    }
    if (process_ == 0) {
      close(ends[0]);
      serve(ends[1], works);
    }
    close(ends[1]);
    pipe_ = ends[0];
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    close(pipe_);
    end();
  }

  bool has_crashed() const { return has_crashed_; }

  /// That of the next work. None follows a failure.
  Finding next_finding() {
    finding_ = {};
    title_.clear();
    while (!read_messages()) {
      if (const std::optional<std::string> fault = listen()) {
        finding_.verdict = Finding::Verdict::failed;
        finding_.detail = *fault;
        break;
      }
    }
    if (finding_.verdict == Finding::Verdict::failed && !title_.empty()) {
      finding_.detail = title_ + ": " + finding_.detail;
    }
    if (finding_.verdict != Finding::Verdict::failed || !finding_.failing_case.contains(case_model_file)) {
      finding_.failing_case.clear();
    }
    return std::move(finding_);
  }

 private:
  /// Returns whether a verdict has come.
  bool read_messages() {
    for (MessageHeader header{}; pending_.size() >= sizeof header;) {
      std::memcpy(&header, pending_.data(), sizeof header);
      const std::size_t size = sizeof header + header.key_size + header.text_size;
      if (pending_.size() < size) {
        break;
      }
      take(header.tag, pending_.substr(sizeof header, header.key_size),
           pending_.substr(sizeof header + header.key_size, header.text_size));
      pending_.erase(0, size);
      if (header.tag == Tag::verdict) {
        return true;
      }
    }
    return false;
  }

  void take(Tag tag, const std::string& key, std::string text) {
    CaseFiles& files = finding_.failing_case;
    switch (tag) {
      case Tag::title: title_ = std::move(text); break;
      case Tag::model: files = text.empty() ? CaseFiles() : CaseFiles{{case_model_file, std::move(text)}}; break;
      case Tag::no_values: std::erase_if(files, [](const auto& file) { return file.first != case_model_file; }); break;
      case Tag::value: files[key] = std::move(text); break;
      case Tag::note: finding_.notes[key].push_back(std::move(text)); break;
      case Tag::detail: finding_.detail = std::move(text); break;
      case Tag::verdict: finding_.verdict = static_cast<Finding::Verdict>(text.at(0)); break;
    }
  }

  /// Waits for more bytes, or says why none will come.
  std::optional<std::string> listen() {
    pollfd watched{pipe_, POLLIN, 0};
    const int ready = poll(&watched, 1, static_cast<int>(patience_.count()));
    if (ready == 0) {
      return fmt::format("it hung for {} s", std::chrono::duration<double>(patience_).count());
    }
    const ssize_t bytes = ready > 0 ? read(pipe_, buffer_.data(), buffer_.size()) : -1;
    if (bytes > 0 || (bytes < 0 && errno == EINTR)) {
      pending_.append(buffer_.data(), std::max<ssize_t>(bytes, 0));
      return std::nullopt;
    }
    has_crashed_ = true;
    const int status = end();
    return WIFSIGNALED(status)
               ? fmt::format("it crashed with signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)))
               : fmt::format("it ended the process, with status {}", WEXITSTATUS(status));
  }

  /// Returns its status, which the signal does not change if it is already ending.
  int end() {
    int status = 0;
    if (const pid_t process = std::exchange(process_, 0); process > 0) {
      kill(process, SIGKILL);
      while (waitpid(process, &status, 0) < 0 && errno == EINTR) {
      }
    }
    return status;
  }

  std::chrono::milliseconds patience_;
  pid_t process_ = 0;
  int pipe_ = -1;
  bool has_crashed_ = false;
  std::vector<char> buffer_ = std::vector<char>(std::size_t{1} << 16U);
  std::string pending_;
  std::string title_;
  Finding finding_;
};

}  // namespace

void Announce::operator()(const std::string& title) const { send(pipe_, message(Tag::title, title)); }

void Announce::model(const std::string& bytes) const { send(pipe_, message(Tag::model, bytes)); }

void Announce::values(const CaseFiles& files) const {
  std::string bytes = message(Tag::no_values, {});
  for (const auto& [name, contents] : files) {
    bytes += message(Tag::value, contents, name);
  }
  send(pipe_, bytes);
}

Finding isolated(const Work& work, std::chrono::milliseconds patience) {
  return Child({&work, 1}, patience).next_finding();
}

void run_isolated(std::span<const Work> works, std::chrono::milliseconds patience,
                  const std::function<void(std::size_t, Finding)>& report) {
  std::optional<Child> child;
  for (std::size_t index = 0; index < works.size(); ++index) {
    const bool is_first = !child;
    if (is_first) {
      child.emplace(works.subspan(index), patience);
    }
    Finding finding = child->next_finding();
    if (finding.verdict == Finding::Verdict::failed) {
      const bool may_be_innocent = child->has_crashed() && !is_first;
      child.reset();
      if (may_be_innocent && isolated(works[index], patience).verdict != Finding::Verdict::failed) {
        finding.detail += "; it does not in a new process, so an earlier check may have corrupted memory";
      }
    }
    report(index, std::move(finding));
  }
}

}  // namespace tenon::cli
