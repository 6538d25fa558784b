dependencies = [config]
libraries += static_library('ipc',
  'channel.c',
  'request.c',
  'sandbox.c',
  'worker.c',
  dependencies: dependencies + [libseccomp],
)
ipc = declare_dependency(link_with: libraries[-1], dependencies: dependencies)
