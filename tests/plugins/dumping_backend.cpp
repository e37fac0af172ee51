// Accepts every node, and saves each region as ONNX. It runs none.
#include "tenon/kit/onnx_files.hpp"
#include "tenon/kit/registry.hpp"

namespace {

using namespace tenon;

class Dumper : public kit::RegionBackend {
 public:
  Dumper(kit::Host /*host*/, kit::Settings settings)
      : RegionBackend(settings.number("opset", 0)),
        folder_(settings.text("folder").value()),
        refused_(settings.text("refuse").value_or("")) {}

  kit::Refusal refusal_of(kit::Node node) const override { return node.op() == refused_ ? "it is refused" : ""; }

  Preparer create(kit::Node region) const override {
    kit::save_onnx(region, folder_ / kit::message("open", count_++, ".onnx"));
    return [this](const kit::Preparation& sized) -> std::unique_ptr<kit::Prepared> {
      std::ofstream(folder_ / "fixed.onnx", std::ios::binary) << kit::onnx_bytes(sized);
      kit::unsupported("it only saves regions");
    };
  }

 private:
  std::filesystem::path folder_;
  std::string refused_;
  mutable std::atomic<int> count_ = 0;
};

void fill(kit::Registry& registry) { registry.backend<Dumper>(); }
constexpr tenon_plugin plugin = kit::plugin<fill>("dumper", "1.0", "Saves regions as ONNX");

}  // namespace

TENON_EXPORT_PLUGIN(plugin)
