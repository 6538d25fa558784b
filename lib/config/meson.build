dependencies = [model]
libraries += static_library('config',
  'config.c',
  dependencies: dependencies,
)
config = declare_dependency(link_with: libraries[-1], dependencies: dependencies)
