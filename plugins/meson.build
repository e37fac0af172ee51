subdir('bcq')
subdir('ort-contrib')
