dependencies = [lib, probes]
libraries += static_library('monitor',
  'background.c',
  'detector.c',
  'discovery.c',
  'driver-threads.c',
  'history.c',
  'monitored-process.c',
  'process-table.c',
  'serving.c',
  'tracing.c',
  'user-names.c',
  dependencies: dependencies,
)
monitor = declare_dependency(link_with: libraries[-1], dependencies: dependencies)
