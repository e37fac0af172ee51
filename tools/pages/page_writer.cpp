// Writes the table of operators and the catalogue of forms from the registry, or checks that they are current.
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "core/loader/plugins.hpp"

namespace tenon {
namespace {

using Backends = std::vector<const PluginInfo*>;

constexpr std::string_view notice = "<!-- `./dev build pages` writes this file from the definitions in core/ops. -->\n";

constexpr std::string_view operators_head = R"(# Operators

These are the built-in operators, through opset {}. A row serves its opset and every later one, up to the next row of
the same name. Import turns `Constant` nodes into constants.

"Runs on" lists the bundled backends that have a kernel. A kernel may decline a node, for its element type say, and
the next backend is then asked: `tenon plan` shows what happens to a given model. The other entries are:

| Entry | Meaning |
| --- | --- |
| parts | The operator has a decomposition, so a backend can take its parts. |
| lowered | Simpler operators replace the node at load. |
| view | The output is the input's memory under another shape, at no cost. |
| shapes | Inference gives the result. |
| core | The core runs it, on whole values. |

Operands of one variable, such as `T`, have the same element type.

| In a signature | Meaning |
| --- | --- |
| `float` | float16, bfloat16, float32 and float64 |
| `float8` | the four 8-bit floats with a mantissa |
| `float6` | the two 6-bit floats |
| `signed`, `unsigned`, `int` | integers of 8 to 64 bits |
| `number` | `float` and `int` |
| `any` | every type but `float6`: bool, strings, complex numbers and the 4- and 2-bit types too |
| `seq<T>`, `value<T>` | a sequence; a tensor, a sequence or an optional |
| `name?`, `name...` | an optional operand; one or more |
| `name!` | an input whose values the shape rule reads |

| Operator | Opset | Signature | Runs on |
| --- | --- | --- | --- |
)";

constexpr std::string_view catalogue_head = R"(# The catalogue of forms

A kernel sees each operator in one form, whatever opset the model was written for. The core has upgraded the node,
filled in defaults, checked types, ranks and sizes, and worked out the outputs' shapes. An operator means what ONNX's
specification says, and the last column has what a kernel may rely on besides. A resolved fact is read as an attribute.
One that depends on sizes is there from *prepare* on.

A kernel names the revision that it was written for, and is never offered a node that needs a later one. A node needs
revision 1 unless it uses what the last column lists under a later revision, so an older kernel still gets all the nodes
that it would run correctly. Passes see revision 1 by default. Operators that never reach a backend are left out.
[The table of operators](../docs/reference/operators.md) has those, and the notation of signatures.

| Operator | Revision | Signature | Attributes | Form |
| --- | --- | --- | --- | --- |
)";

std::string row_of(const std::vector<std::string>& cells) {
  std::string row = "|";
  for (const std::string& cell : cells) {
    row += ' ';
    for (const char letter : cell) {
      row += letter == '|' ? "\\|" : std::string(1, letter == '\n' ? ' ' : letter);
    }
    row += cell.empty() ? "|" : " |";
  }
  return row + "\n";
}

std::string full_name(const Definition& definition) {
  return definition.domain.empty() ? definition.name : definition.domain + "." + definition.name;
}

std::string runs_on(const Definition& definition, const Backends& backends) {
  switch (definition.execution) {
    case Execution::lowered: return "lowered";
    case Execution::view: return "view";
    case Execution::contents: return "shapes";
    case Execution::core: return "core";
    case Execution::kernel: break;
  }
  const auto serves = [&](const Kernel& kernel) {
    return kernel.op == definition.name && kernel.domain == definition.domain;
  };
  std::vector<std::string> ways;
  for (const PluginInfo* backend : backends) {
    if (std::ranges::any_of(backend->kernels, serves)) {
      ways.push_back(backend->name);
    }
  }
  if (definition.decomposition) {
    ways.emplace_back("parts");
  }
  return fmt::format("{}", fmt::join(ways, ", "));
}

std::string attributes_of(const Definition& definition) {
  std::vector<std::string> texts;
  for (const AttributeSchema& attribute : definition.attributes) {
    if (!attribute.choices.empty()) {
      texts.push_back(fmt::format("`{}` = {}", attribute.name, fmt::join(attribute.choices, " or ")));
    } else if (attribute.fallback) {
      texts.push_back(fmt::format("`{}` = {}", attribute.name, attribute.fallback->to_string()));
    } else {
      texts.push_back(fmt::format("`{}{}`", attribute.name, attribute.is_required ? "" : "?"));
    }
  }
  return fmt::format("{}", fmt::join(texts, "; "));
}

std::string form_of(const Definition& definition) {
  std::string text = definition.form;
  for (std::int64_t number = definition.revision; const Revision& revision : definition.later_revisions) {
    text += fmt::format("{}Revision {}: {}", text.empty() ? "" : " ", ++number, revision.change);
  }
  return text;
}

struct Page {
  std::filesystem::path path;
  std::string text;
};

std::vector<Page> make_pages(const OpRegistry& registry, const Backends& backends) {
  std::vector<const Definition*> definitions;
  for (const Definition& definition : registry.definitions()) {
    if (definition.plugin.empty()) {
      definitions.push_back(&definition);
    }
  }
  std::ranges::sort(definitions, {}, [](const Definition* definition) {
    return std::tie(definition->domain, definition->name, definition->since_version);
  });

  std::string operators = std::string(notice) + fmt::format(operators_head, latest_opset);
  std::string catalogue = std::string(notice) + std::string(catalogue_head);
  for (const Definition* definition : definitions) {
    const std::string name = full_name(*definition);
    const std::string signature = "`" + definition->signature.text + "`";
    operators += row_of({name, std::to_string(definition->since_version), signature, runs_on(*definition, backends)});
    if (definition->execution == Execution::kernel) {
      const std::string revision = std::to_string(definition->revision + std::ssize(definition->later_revisions));
      catalogue += row_of({name, revision, signature, attributes_of(*definition), form_of(*definition)});
    }
  }
  return {{"docs/reference/operators.md", operators}, {"backend_api/catalogue.md", catalogue}};
}

void update(const std::filesystem::path& root, const Page& page, bool may_write) {
  std::ifstream file(root / page.path);
  if (std::string(std::istreambuf_iterator<char>(file), {}) == page.text) {
    return;
  }
  if (!may_write) {
    failed("{} is out of date: run ./dev build pages", page.path.string());
  }
  if (!(std::ofstream(root / page.path) << page.text << std::flush)) {
    failed("cannot write {}", (root / page.path).string());
  }
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() < 2 || (arguments[0] != "write" && arguments[0] != "check")) {
    invalid("usage: page_writer write|check SOURCE_ROOT [BACKEND_FILE]...");
  }
  const Config config;
  const Host host(1, LogLevel::warning);
  Plugins plugins(host, config);
  Backends backends;
  for (const std::string& file : std::span(arguments).subspan(2)) {
    backends.push_back(&plugins.load(file));
  }
  for (const Page& page : make_pages(plugins.operators(), backends)) {
    update(arguments[1], page, arguments[0] == "write");
  }
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) {
  try {
    tenon::run({argv + 1, argv + argc});
  } catch (const std::exception& fault) {
    std::fprintf(stderr, "%s\n", fault.what());
    return 1;
  }
  return 0;
}
