// Configs, runtimes, and loading programs.
#include "core/api/c/handles.hpp"

using namespace tenon;
using namespace tenon::c_api;

namespace {

static_assert(static_cast<int>(LogLevel::debug) == TENON_APP_LOG_DEBUG &&
              static_cast<int>(LogLevel::error) == TENON_APP_LOG_ERROR);

std::string_view bytes_at(const void* data, std::size_t bytes, const char* name) {
  return {array_of(static_cast<const char*>(data), bytes, name).data(), bytes};
}

LoadOptions options_in(const tenon_app_load_options* options) {
  return options != nullptr ? options->options : LoadOptions();
}

}  // namespace

const char* tenon_app_version() { return TENON_VERSION; }

tenon_app_error* tenon_app_config_new(const char* toml, const char* folder, tenon_app_config** made) {
  return making(made, [&] { return Config::from_text(required(toml, "toml"), folder != nullptr ? folder : ""); });
}

tenon_app_error* tenon_app_config_apply_environment(tenon_app_config* config) {
  return guarded([&] {
    Config changed = required(config, "config")->config;
    changed.apply_environment();
    config->config = std::move(changed);
  });
}

tenon_app_error* tenon_app_config_set_log(tenon_app_config* config, tenon_app_log log, void* user,
                                          tenon_app_release release) {
  return guarded([&] {
    const auto kept = std::make_shared<UserData>();
    LogCallback callback = [log, kept](LogLevel level, std::string_view message) {
      log(kept->user, static_cast<std::int32_t>(level), std::string(message).c_str());
    };
    required(config, "config")->config.log_callback = log != nullptr ? std::move(callback) : nullptr;
    kept->user = user;
    kept->release = release;
  });
}

void tenon_app_config_free(tenon_app_config* config) { delete config; }

tenon_app_error* tenon_app_runtime_new(const tenon_app_config* config, tenon_app_runtime** made) {
  return making(made, [&] { return Runtime(config != nullptr ? config->config : Config()); });
}

void tenon_app_runtime_free(tenon_app_runtime* runtime) { delete runtime; }

tenon_app_error* tenon_app_load_options_new(tenon_app_load_options** made) {
  return making(made, [] { return LoadOptions(); });
}

tenon_app_error* tenon_app_load_options_set_folder(tenon_app_load_options* options, const char* folder) {
  return guarded([&] { required(options, "options")->options.external_folder = required(folder, "folder"); });
}

tenon_app_error* tenon_app_load_options_add_buffer(tenon_app_load_options* options, const char* location,
                                                   const void* data, size_t bytes) {
  return guarded([&] {
    auto& buffers = required(options, "options")->options.external_buffers;
    buffers.insert_or_assign(required(location, "location"), bytes_at(data, bytes, "data"));
  });
}

tenon_app_error* tenon_app_load_options_add_initializer(tenon_app_load_options* options, const char* name,
                                                        const tenon_app_value* tensor) {
  return guarded([&] {
    auto& initializers = required(options, "options")->options.initializers;
    initializers.insert_or_assign(required(name, "name"), Tensor(required(tensor, "tensor")->value.tensor()));
  });
}

void tenon_app_load_options_free(tenon_app_load_options* options) { delete options; }

tenon_app_error* tenon_app_program_load(const tenon_app_runtime* runtime, const char* path,
                                        const tenon_app_load_options* options, tenon_app_program** made) {
  return making(
      made, [&] { return required(runtime, "runtime")->runtime.load(required(path, "path"), options_in(options)); });
}

tenon_app_error* tenon_app_program_load_bytes(const tenon_app_runtime* runtime, const void* model, size_t bytes,
                                              const tenon_app_load_options* options, tenon_app_program** made) {
  return making(made, [&] {
    return required(runtime, "runtime")->runtime.load_bytes(bytes_at(model, bytes, "model"), options_in(options));
  });
}

void tenon_app_program_free(tenon_app_program* program) { delete program; }
