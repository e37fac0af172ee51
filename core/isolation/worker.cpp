#include "core/isolation/worker.hpp"

#include <algorithm>
#include <thread>

#include "core/files/config_text.hpp"

namespace tenon {
namespace {

/// The worker gets the bundled backends that are listed after the isolated one, for what that one declines in the midst
/// of a region. Other vendors' libraries stay out of it.
protocol::Launch launch_for(const Platform& platform, const std::string& listed) {
  std::error_code removed;
  protocol::Launch launch{platform.config, std::filesystem::current_path(removed),
                          platform.compile_cache.is_ahead_of_time != 0};
  const std::vector<std::string>& all = platform.config.backends;
  launch.config.backends = {listed};
  std::copy_if(std::ranges::find(all, listed), all.end(), std::back_inserter(launch.config.backends),
               [&, bundled = Config().backends](const std::string& later) {
                 return later != listed && std::ranges::count(bundled, lower_case(later)) > 0;
               });
  launch.config.threads = static_cast<int>(platform.host.thread_count);
  return launch;
}

}  // namespace

CancellableLock::CancellableLock(Flag& flag, const Watch* watch) : flag_(flag) {
  while (flag.exchange(fork_generation()) == fork_generation()) {
    if (watch != nullptr) {
      watch->check();
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

Worker::Worker(const Platform& platform, const std::string& listed)
    : platform_(platform),
      program_(find_worker_program(platform.config)),
      launch_(launch_for(platform, listed)),
      identity_{.name = listed},
      connection_(spawn()) {
  identity_ = open(*connection_, thread_watch().get());
  if (!is_plugin_name(identity_.name)) {
    MessageReader::refuse("it gives no plugin's name");
  }
}

std::shared_ptr<Connection> Worker::spawn() {
  if (!weights_ || weights_->is_inherited()) {
    std::shared_ptr<SharedWeights> fresh = std::make_shared<SharedWeights>();
    const BriefLock lock(this);
    weights_.swap(fresh);
  }
  return std::make_shared<Connection>(program_, environment_, weights_, identity_.name, platform_.host);
}

protocol::Identity Worker::open(Connection& connection, const Watch* watch) const {
  auto opened = connection.ask(protocol::Kind::open, MessageWriter()(launch_), watch).next<protocol::Identity>();
  if (opened.release != TENON_VERSION) {
    unsupported("{} is from Tenon {}, and this is {}", program_.string(), opened.release, TENON_VERSION);
  }
  return opened;
}

protocol::Abilities Worker::start() {
  return connection_->ask(protocol::Kind::start, MessageWriter(), thread_watch().get()).next<protocol::Abilities>();
}

std::shared_ptr<Connection> Worker::live_connection(const Watch* watch) {
  const auto current = [this] {
    const BriefLock lock(this);
    return connection_;
  };
  if (std::shared_ptr<Connection> connection = current(); connection->is_alive()) {
    return connection;
  }
  const CancellableLock starting(is_starting_, watch);
  if (std::shared_ptr<Connection> connection = current(); connection->is_alive()) {
    return connection;
  }
  current()->note_death();
  try {
    const std::shared_ptr<Connection> fresh = spawn();
    if (open(*fresh, watch) != identity_) {
      failed("its file has been replaced by another version");
    }
    fresh->ask(protocol::Kind::start, MessageWriter(), watch);
    std::shared_ptr<Connection> swapped = fresh;
    const BriefLock lock(this);
    connection_.swap(swapped);
    return fresh;
  } catch (const Error& fault) {
    if (watch != nullptr) {
      watch->check();
    }
    // As "unsupported", it would pass for a refusal of the node.
    const Error reason(Status::failed, fault.what());
    throw WorkerFault(located(fmt::format("the isolated backend \"{}\" cannot start again", identity_.name), reason),
                      protocol::Cause::crash);
  }
}

MessageReader Worker::ask(protocol::Kind kind, const Graph& graph) {
  const auto watch = std::shared_ptr(thread_watch());
  return with_connection(watch.get(), [&](const std::shared_ptr<Connection>& connection) {
    return connection->ask(kind, MessageWriter(&connection->weights())(graph), watch.get());
  });
}

}  // namespace tenon
