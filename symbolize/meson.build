dependencies = [lib]
libraries += static_library('symbolize',
  'cfi.c',
  'debug-files.c',
  'driver-digest.c',
  'frames.c',
  'inflate.c',
  'lines.c',
  'module-cache.c',
  'module.c',
  'symbols.c',
  'unwind.c',
  'runtimes/runtime.c',
  'runtimes/python/code.c',
  'runtimes/python/interpreter.c',
  'runtimes/python/layout.c',
  dependencies: dependencies + [libdeflate, libdw, libiberty, liblzma],
)
symbolize = declare_dependency(link_with: libraries[-1], dependencies: dependencies)
