subdir('reference')
subdir('cpu-onednn')
subdir('cuda')
