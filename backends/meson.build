subdir('reference')
subdir('cpu-onednn')
