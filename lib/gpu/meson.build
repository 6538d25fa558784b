dependencies = [procfs]
libraries += static_library('gpu',
  'client-traits.c',
  'devices.c',
  'events.c',
  'inventory.c',
  'ioctls.c',
  'use.c',
  'wayland-server.c',
  dependencies: dependencies,
)
gpu = declare_dependency(link_with: libraries[-1], dependencies: dependencies)
