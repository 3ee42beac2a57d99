sources += files('fault.c')
subdir('frame')
