#include "core/plan/compile_cache.hpp"

#include "core/loader/abi_tables.hpp"
#include "core/plan/cache_entry.hpp"
#include "core/plan/prepared_kernel.hpp"

namespace tenon {
namespace {

std::string compile(const tenon_compiler& compiler) {
  struct Writer : tenon_blob_writer {
    std::string blob;
  };
  const auto append = [](tenon_blob_writer* writer, const void* data, std::uint64_t bytes, tenon_error* error) {
    return kit::guard(error, [&] { static_cast<Writer*>(writer)->blob.append(static_cast<const char*>(data), bytes); });
  };
  Writer writer{{sizeof(tenon_blob_writer), append}, {}};
  call_plugin([&](tenon_error* error) { return compiler.compile(compiler.user, &writer, error); });
  return std::move(writer.blob);
}

void load(const tenon_compiler& compiler, const std::string& blob) {
  call_plugin([&](tenon_error* error) { return compiler.load(compiler.user, blob.data(), blob.size(), error); });
}

}  // namespace

CompileCache::CompileCache(std::filesystem::path folder, bool only_compiles)
    : tenon_compiler_api{sizeof(tenon_compiler_api), only_compiles ? 1U : 0U, nullptr}, folder_(std::move(folder)) {
  obtain = [](const tenon_compiler_api* api, tenon_preparation* preparation, const tenon_compiler* table,
              tenon_error* error) {
    return kit::guard(error, [&] {
      const std::string& plugin = PreparedKernel::of(preparation).created().kernel().plugin;
      static_cast<const CompileCache*>(api)->serve(*preparation->node, plugin, table);
    });
  };
}

void CompileCache::serve(const tenon_node& node, const std::string& plugin, const tenon_compiler* table) const {
  const tenon_compiler compiler = copy_table("tenon_compiler", table, &tenon_compiler::load);
  require_slots("tenon_compiler", {{"load", compiler.load}});
  const Host& host = *static_cast<const Host*>(node.host);
  std::optional<CacheEntry> entry;
  if (!folder_.empty()) {
    entry.emplace(folder_, plugin, digest_of(node, plugin, text_from_abi(compiler.variant)));
  }

  // Ahead of time no device can judge an old entry, so it is made anew.
  if (entry && is_ahead_of_time == 0) {
    try {
      if (const std::optional<std::string> blob = entry->read()) {
        load(compiler, *blob);
        ++found_;
        return;
      }
    } catch (const Error& fault) {
      const std::string why =
          fmt::format("the cache entry {} cannot be used: {}", entry->file().string(), fault.what());
      if (compiler.compile == nullptr) {
        failed("{}; and {} has no compiler here", why, plugin);
      }
      host.write_log(LogLevel::warning, why + "; compiling it again");
    }
  }
  if (compiler.compile == nullptr) {
    unsupported("the cache has nothing for these sizes, and {} has no compiler here", plugin);
  }

  const std::string blob = compile(compiler);
  ++compiled_;
  try {
    if (entry) {
      entry->write(blob);
    }
  } catch (const Error& fault) {
    if (is_ahead_of_time != 0) {
      throw;
    }
    host.write_log(LogLevel::info, fault.what());  // A cache that ships with a model is read-only.
  }
  if (is_ahead_of_time == 0) {
    load(compiler, blob);
  }
}

}  // namespace tenon
