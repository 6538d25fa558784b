dependencies = [base, model]
libraries += static_library('diagnose',
  'blame.c',
  'callbacks.c',
  'conditions.c',
  'diagnose.c',
  'gpu-waits.c',
  'graph.c',
  'loops.c',
  'messages.c',
  'progress.c',
  'restraint.c',
  'stalls.c',
  'summary.c',
  dependencies: dependencies,
)
diagnose = declare_dependency(link_with: libraries[-1], dependencies: dependencies)
