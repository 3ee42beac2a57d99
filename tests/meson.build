# Programs that the end-to-end tests run.
test_aids = []
subdir('unit')
subdir('e2e')
subdir('fuzz')
