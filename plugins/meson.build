subdir('bcq')
