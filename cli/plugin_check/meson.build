cli_sources += files(
  'audit.cpp',
  'check.cpp',
  'contract.cpp',
  'devices.cpp',
  'formula_table.cpp',
  'formula_trials.cpp',
  'isolation.cpp',
  'judge.cpp',
  'searched_trials.cpp',
  'trial.cpp',
)
