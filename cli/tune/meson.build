cli_sources += files('config_writer.cpp', 'listing.cpp', 'moves.cpp', 'search.cpp')
