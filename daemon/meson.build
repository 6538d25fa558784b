subdir('monitor')
subdir('incident')

executable('hangwatchd',
  'bus.c',
  'callers.c',
  'faults.c',
  'jobs.c',
  'journal.c',
  'loop.c',
  'main.c',
  'metrics.c',
  'runner.c',
  'status.c',
  'incident/actions.c',
  'incident/incidents.c',
  'incident/killing.c',
  'incident/markers.c',
  'incident/supervisor.c',
  'incident/timeline.c',
  'incident/tree-progress.c',
  dependencies: [hang_tracker, monitor, report, libsystemd],
  install: true,
)
