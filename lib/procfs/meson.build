dependencies = [model]
libraries += static_library('procfs',
  'access.c',
  'agent-reader.c',
  'descriptors.c',
  'job-info.c',
  'kernel-threads.c',
  'memory.c',
  'proc.c',
  'ptrace-sample.c',
  'target.c',
  'threads.c',
  'title-reader.c',
  dependencies: dependencies,
)
procfs = declare_dependency(link_with: libraries[-1], dependencies: dependencies)
