// `tenon-worker`: the process in which an isolated backend runs. Its main thread never calls a plugin, so that it can
// end the process when the app has gone, whatever hangs.
#include <cstdlib>
#include <exception>
#include <thread>

#include "core/isolation/worker/server.hpp"
#include "core/os/child_process.hpp"

namespace tenon::worker {
namespace {

constinit protocol::CrashReport* crash_report = nullptr;

void note_crash(int signal) {
  if (Channel::take_blame()) {
    crash_report->has_culprit = 1;
  }
  crash_report->signal = signal;
}

void serve_channel(Server& server, std::vector<Descriptor> socket_and_memory) {
  const SignalStack stack;
  Channel channel(std::move(socket_and_memory[0]), std::move(socket_and_memory[1]));
  server.serve(channel);
}

[[noreturn]] void work_for(const ParentProcess& app) {
  std::vector<Descriptor> report_and_weights = app.receive_descriptors();
  const auto report = SharedMemory(std::move(report_and_weights[0])).map_as<protocol::CrashReport>();
  crash_report = report.get();
  on_fatal_signal(note_crash);
  Server server(std::move(report_and_weights[1]));
  while (true) {
    std::thread(serve_channel, std::ref(server), app.receive_descriptors()).detach();
  }
}

}  // namespace
}  // namespace tenon::worker

int main(int count, char** words) {
  try {
    tenon::worker::work_for(tenon::ParentProcess(count, words));
  } catch (const std::exception& fault) {
    tenon::log_to_stderr(tenon::LogLevel::error, fault.what());
    std::_Exit(EXIT_FAILURE);
  }
}
