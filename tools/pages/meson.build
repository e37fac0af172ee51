# Writes the pages that are made from the registry. It is not installed.
page_writer = executable(
  'page_writer',
  'page_writer.cpp',
  implicit_include_directories: false,
  dependencies: core,
  build_by_default: false,
)
page_arguments = [meson.project_source_root(), cpu_onednn, reference]
run_target('pages', command: [page_writer, 'write', page_arguments])
test('pages', page_writer, args: ['check', page_arguments])
