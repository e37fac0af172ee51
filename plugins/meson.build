subdir('bcq')
subdir('bcq-cuda')
subdir('ort-contrib')
