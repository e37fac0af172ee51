shape_inference_sources += files(
  'choice.cpp',
  'condition.cpp',
  'deduction.cpp',
  'dim.cpp',
  'division.cpp',
  'integers.cpp',
  'polynomial.cpp',
  'printing.cpp',
  'prover.cpp',
)
