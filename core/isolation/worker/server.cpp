#include "core/isolation/worker/server.hpp"

#include <algorithm>
#include <cstdio>

#include "core/files/config_text.hpp"
#include "core/isolation/worker/questions.hpp"
#include "core/loader/abi_tables.hpp"
#include "core/loader/backend_start.hpp"
#include "core/loader/library.hpp"

namespace tenon::worker {

using protocol::Kind;

void Server::serve(Channel& channel) {
  while (std::optional<protocol::Message> request = channel.next_request()) {
    take_full_device();
    ErrorSink reason;
    MessageWriter body;
    const tenon_status status = kit::guard(&reason, [&] { body = answer(request->kind, request->body, channel); });
    if (status == TENON_OK) {
      channel.answer(Kind::done, body);
      continue;
    }
    protocol::Cause cause = protocol::Cause::error;
    if (status != TENON_INVALID && take_full_device() != nullptr) {
      cause = protocol::Cause::device_full;
    } else if (status == TENON_UNSUPPORTED && !channel.has_run()) {
      cause = protocol::Cause::declined;
    }
    channel.answer(Kind::fault, body(status, cause, reason.text()));
  }
}

MessageWriter Server::answer(Kind kind, MessageReader& request, Channel& channel) {
  request.operators = platform_ ? &platform_->plugins.operators() : nullptr;
  request.weights = &weights_;
  request.symbols = [](const Symbol& symbol) { return Dim(symbol); };
  MessageWriter body;
  switch (kind) {
    case Kind::open: body(open(request.next<protocol::Launch>())); break;
    case Kind::start:
      start();
      body(abilities_of(*platform_));
      break;
    case Kind::infer: body(infer_node(request.next<Graph>())); break;
    case Kind::decompose: body(decompose_node(*platform_, request.next<Graph>())); break;
    case Kind::supports: body(refusal_of_node(*platform_, request.next<Graph>())); break;
    case Kind::survey: body(survey(*platform_, request.next<Graph>())); break;
    case Kind::load: {
      auto graph = request.next<Graph>();
      body(load(std::move(graph), request.next<bool>()));
      break;
    }
    case Kind::prepare:
      prepare(request.next<protocol::Call>());
      body(platform_->compile_cache.compiled_count());
      break;
    case Kind::run: body(run(request.next<protocol::Call>(), channel)); break;
    case Kind::unload: unload(request.next<std::uint64_t>()); break;
    case Kind::stop: stop(); break;
    default: failed("the app's request is of an unknown kind");
  }
  return body;
}

protocol::Identity Server::open(protocol::Launch launch) {
  launch_ = std::move(launch);
  // The app may have moved since the first worker started. If that folder is gone, a path that needs it fails later.
  std::error_code gone;
  std::filesystem::current_path(launch_.working_directory, gone);
  const std::filesystem::path file = find_plugin(launch_.config.backends.front(), launch_.config);
  try {
    const tenon_plugin plugin = open_library(file).plugin;
    name_ = plugin.name;
    return {name_, text_from_abi(plugin.version), text_from_abi(plugin.description), file, TENON_VERSION};
  } catch (const Error& fault) {
    throw located(fmt::format("cannot load the plugin {}", file.string()), fault);
  }
}

void Server::start() {
  Config config = launch_.config;
  config.log_callback = Channel::log;
  std::erase_if(config.backend_settings, [&](const auto& table) {
    const std::string name = lower_case(table.first);
    return name != every_backend && name != lower_case(name_) &&
           std::ranges::find(config.backends, name, lower_case) == config.backends.end();
  });
  // Whether it can be done without is the app's to decide.
  for (auto& [name, settings] : config.backend_settings) {
    std::erase_if(settings, [](const auto& setting) { return lower_case(setting.first) == "optional"; });
  }
  platform_ = std::make_unique<Platform>(std::move(config), launch_.only_compiles ? Purpose::compile : Purpose::run);
}

/// A single node has none, since the app can find the next backend for it without losing the rest of a region.
std::uint64_t Server::load(Graph graph, bool has_fallbacks) {
  const PlacementPolicy* policy = &platform_->policy;
  for (const Backend& backend : platform_->plugins.backends()) {
    if (!has_fallbacks && &backend != &isolated_backend(*platform_)) {
      policy = &platform_->policy_without(*policy, backend);
    }
  }
  auto loaded = std::make_shared<const Region>(*platform_, *policy, std::move(graph));
  const std::scoped_lock lock(regions_mutex_);
  regions_.emplace(++regions_loaded_, std::move(loaded));
  return regions_loaded_;
}

std::shared_ptr<const Region> Server::region(std::uint64_t number) {
  const std::scoped_lock lock(regions_mutex_);
  return regions_.at(number);
}

void Server::prepare(const protocol::Call& call) {
  std::vector<Integers> shapes;
  std::ranges::transform(call.inputs, std::back_inserter(shapes), &protocol::Call::Operand::shape);
  region(call.region)->prepare(call.bindings, shapes);
}

protocol::Results Server::run(const protocol::Call& call, Channel& channel) {
  const std::shared_ptr<const Region> loaded = region(call.region);
  std::byte* memory = channel.tensor_memory(call.bytes);
  const auto values_of = [&](const std::vector<protocol::Call::Operand>& operands, const std::vector<ValueId>& ids) {
    std::vector<Value> values(operands.size());
    for (std::size_t position = 0; position < operands.size(); ++position) {
      if (const auto& [shape, offset, strings] = operands[position]; offset) {
        values[position] = Tensor::borrow(loaded->graph().type(ids[position]).dtype, shape, memory + *offset);
      } else if (strings) {
        values[position] = TensorAccess::of(strings);
      }
    }
    return values;
  };
  std::vector<Value> outputs = values_of(call.outputs, loaded->graph().outputs);
  if (call.state) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(*call.state));
    channel.kept_state.emplace(bytes.begin(), bytes.end());
  }
  loaded->run(call.bindings, values_of(call.inputs, loaded->graph().inputs), outputs, &channel.watch());

  protocol::Results results;
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    if (const Tensor& output = outputs[position].tensor(); !call.outputs[position].offset) {
      results.outputs.push_back(Constant::copy_of(output.dtype(), output.shape(), output.data()));
    }
  }
  if (channel.kept_state) {
    results.state.assign(reinterpret_cast<const char*>(channel.kept_state->data()), channel.kept_state->size());
  }
  return results;
}

void Server::unload(std::uint64_t number) {
  const std::shared_ptr<const Region> last_holder = region(number);
  const std::scoped_lock lock(regions_mutex_);
  regions_.erase(number);
}

void Server::stop() {
  regions_.clear();
  platform_ = nullptr;
  // The app kills this process next.
  static_cast<void>(std::fflush(nullptr));
}

}  // namespace tenon::worker
