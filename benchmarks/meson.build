# What eager.py runs.
executable('eager_calls', 'eager_calls.cpp', dependencies: libtenon)
