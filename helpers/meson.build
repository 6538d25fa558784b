subdir('capture')
subdir('query')
