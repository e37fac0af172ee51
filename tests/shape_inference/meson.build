test_dependencies += dependency('rapidcheck', method: 'cmake', modules: ['rapidcheck'], include_type: 'system')
test_sources += files('agreement_test.cpp', 'algebra_property_test.cpp', 'algebra_test.cpp', 'property.cpp')

# Each family keeps its rows beside its other tests. One program runs them all, to see that no rule is left out.
foreach family : ['tensor', 'math', 'nn', 'flow', 'sparse']
  test_sources += files('..' / 'ops' / family / 'agreement_rows.cpp')
endforeach
