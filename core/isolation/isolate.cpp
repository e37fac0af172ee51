#include "core/isolation/isolate.hpp"

#include "core/isolation/remote_claim.hpp"
#include "core/isolation/remote_operators.hpp"

namespace tenon {
namespace {

class WorkerProxy final : public Proxy {
 public:
  WorkerProxy(const Platform& platform, const std::string& listed) : isolated_{{platform, listed}} {}

  PluginInfo info() const override {
    const protocol::Identity& identity = isolated_.worker.identity();
    return {identity.name, identity.version, identity.description, identity.file, true};
  }

  std::vector<Definition> start(Backend& backend) override {
    const protocol::Abilities abilities = isolated_.worker.start();
    isolated_.backend = &backend;
    plugins_ = {abilities.plugins.begin(), abilities.plugins.end()};
    backend.device_kind = abilities.device_kind;
    backend.instance = &isolated_;
    for (const auto& [domain, op, revision] : abilities.kernels) {
      Kernel kernel{remote_kernel(), domain, op, backend.device_kind, backend.name, backend.instance};
      kernel.table.revision = revision;
      backend.kernels.emplace(op, std::move(kernel));
    }
    std::vector<Definition> definitions;
    definitions.reserve(abilities.operators.size());
    for (const protocol::Schema& schema : abilities.operators) {
      definitions.push_back(remote_definition(schema, isolated_.worker));
    }
    return definitions;
  }

  void claim(const PassSetting& setting, std::vector<PlacedNode>& nodes) override {
    claim_remotely(isolated_, plugins_, setting, nodes);
  }

  std::size_t compiled_count() const override { return isolated_.worker.compiled_count; }

 private:
  IsolatedBackend isolated_;
  std::set<std::string> plugins_;
};

}  // namespace

std::unique_ptr<Proxy> open_in_worker(const Platform& platform, const std::string& listed) {
  return std::make_unique<WorkerProxy>(platform, listed);
}

}  // namespace tenon
