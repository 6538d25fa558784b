# Each may use only those before it. abi/ has only headers.
subdir('base')
subdir('arch')
subdir('model')
subdir('procfs')
subdir('gpu')
subdir('config')
subdir('ipc')

lib = declare_dependency(dependencies: [gpu, ipc])
