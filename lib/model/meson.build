dependencies = [base, arch]
libraries += static_library('model',
  'activity.c',
  'agent-state.c',
  'authored-code.c',
  'clocks.c',
  'descriptor.c',
  'frames.c',
  'gpu.c',
  'libraries.c',
  'maps.c',
  'snapshot.c',
  'stacks.c',
  'thread-state.c',
  'verdict.c',
  'wait.c',
  dependencies: dependencies,
)
model = declare_dependency(link_with: libraries[-1], dependencies: dependencies)
