# The tests of this folder are pytest's, and run on the staged program. They load this backend.
faulty_backend = shared_module(
  'tenon_faulty',
  'faulty_backend.c',
  dependencies: backend_api,
  gnu_symbol_visibility: 'hidden',
)
