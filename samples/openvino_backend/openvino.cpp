// OpenVINO as a backend: it compiles each region once, from ONNX with open sizes, and the host caches the blob.
#include "openvino_c.h"
#include "tenon/kit/fed_integers.hpp"
#include "tenon/kit/onnx_files.hpp"

namespace {

using namespace tenon;

constexpr std::string_view operators =
    " Add And BatchNormalization Cast Clip Concat ConstantOfShape Conv Div Equal Erf Expand Flatten Gather Gelu Gemm "
    "GatherElements GlobalAveragePool GreaterOrEqual Identity IsNaN LayerNormalization LessOrEqual MatMul MaxPool Mul "
    "Pow Range Relu Reshape Sigmoid Slice Softmax Split Squeeze Sub Tanh Transpose Unsqueeze Where ";

void check(ov_status_e status, Status kind = Status::failed) {
  if (status != 0) {
    throw Error(kind, std::shared_ptr<const char>(ov_get_last_err_msg(), ov_free).get());
  }
}

/// Calls a function whose last argument receives a new object.
template <Status Kind = Status::failed, typename Object>
std::shared_ptr<Object> make(void (*free)(Object*), auto function, auto... arguments) {
  Object* made = nullptr;
  check(function(arguments..., &made), Kind);
  return {made, free};
}

void run(const ov_compiled_model_t* model, const kit::Call& call) {
  const auto request = make(ov_infer_request_free, ov_compiled_model_create_infer_request, model);
  for (std::size_t index = 0, inputs = call.input_count(); index < inputs + call.output_count(); ++index) {
    const kit::Tensor operand = index < inputs ? call.input(index) : call.output(index - inputs);
    const auto find = index < inputs ? ov_compiled_model_input_by_index : ov_compiled_model_output_by_index;
    const auto port = make(ov_output_const_port_free, find, model, index < inputs ? index : index - inputs);
    ov_element_type_e type{};
    check(ov_port_get_element_type(port.get(), &type));
    const ov_shape_t shape{operand.rank(), const_cast<std::int64_t*>(operand.shape().data())};
    const auto tensor = make(ov_tensor_free, ov_tensor_create_from_host_ptr, type, shape, operand.data());
    check(ov_infer_request_set_tensor_by_const_port(request.get(), port.get(), tensor.get()));
  }
  check(ov_infer_request_infer(request.get()));
}

struct OpenVino : kit::RegionBackend {
  OpenVino(kit::Host host, kit::Settings /*settings*/) : RegionBackend(20) {
    check(ov_core_set_property(core.get(), "CPU", "EXECUTION_MODE_HINT", "ACCURACY"));  // Or it may take bfloat16.
    check(ov_core_set_property(core.get(), "CPU", "INFERENCE_NUM_THREADS", kit::message(host.thread_count()).c_str()));
  }

  kit::Refusal refusal_of(kit::Node node) const override {
    const auto has_known_type = [](kit::Tensor operand) {
      return operand.dtype() == DType::float32 || operand.dtype() == DType::int64 || operand.dtype() == DType::boolean;
    };
    const bool is_listed = node.domain().empty() && operators.find(kit::message(" ", node.op(), " ")) != operators.npos;
    if (!is_listed || !has_known_type(node.input(0)) || !has_known_type(node.output())) {
      return "this operator or type is not on its list";
    }
    if (node.is("MaxPool") && node.output(1)) {
      return "its MaxPool numbers the indices in another way";
    }
    const auto is_wide = [](kit::Tensor operand) { return operand && operand.rank() != 1; };
    const bool is_unusual = node.is("LayerNormalization") && (node.integer("axis") + 1 < node.input(0).rank() ||
                                                              is_wide(node.input(1)) || is_wide(node.input(2)));
    return is_unusual ? "it normalizes only the last axis, with a list of scales" : "";
  }

  Preparer create(kit::Node region) const override {
    std::shared_ptr<ov_compiled_model_t> model;
    const auto compile = [&] {
      const kit::TemporaryFolder folder;
      kit::save_onnx(region, folder / "region.onnx");
      const auto compiled = make<Status::unsupported>(ov_compiled_model_free, ov_core_compile_model_from_file,
                                                      core.get(), (folder / "region.onnx").c_str(), "CPU", 0);
      check(ov_compiled_model_export_model(compiled.get(), (folder / "blob").c_str()));
      return kit::read_file(folder / "blob");
    };
    const auto load = [&](std::span<const std::byte> blob) {
      // The model goes on reading its weights from the blob, which the host only lends.
      const auto kept = std::make_shared<std::string>(reinterpret_cast<const char*>(blob.data()), blob.size());
      ov_compiled_model_t* loaded = nullptr;
      check(ov_core_import_model(core.get(), kept->data(), kept->size(), "CPU", &loaded), Status::unsupported);
      model = {loaded, [kept](ov_compiled_model_t* done) { ov_compiled_model_free(done); }};
    };
    kit::obtain_compiled(region, {.variant = "float32", .compile = compile, .load = load});
    return [model, integers = kit::FedIntegers(region, 32)](const kit::Preparation& sized) {
      kit::decline_degenerate_sizes(sized);
      return kit::prepared([model, admit = integers.at(sized)](auto& call) { admit(call), run(model.get(), call); });
    };
  }

  std::shared_ptr<ov_core_t> core = make(ov_core_free, ov_core_create);
};

void fill(kit::Registry& registry) { registry.backend<OpenVino>(); }
constexpr tenon_plugin plugin = kit::plugin<fill>("openvino", "1.0", "OpenVINO's compiler for the CPU");

}  // namespace

TENON_EXPORT_PLUGIN(plugin)
