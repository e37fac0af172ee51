core_sources += files('file_bytes.cpp', 'file_writer.cpp')
