unit_tests = {
  'agent-model': {'needs': agent_model},
  'agent-state': {'needs': [agent_model, diagnose]},
  'child': {},
  'config': {},
  'detector': {'needs': monitor},
  'diagnosis': {
    'sources': 'support/snapshot-generator.c',
    'needs': declare_dependency(
      dependencies: diagnose,
      compile_args: '-DREPLAY_DIRECTORY="@0@"'.format(meson.project_source_root() / 'tests/replay'),
    ),
  },
  'drivers': {'needs': dependency('libdrm', required: false, disabler: true).partial_dependency(compile_args: true)},
  'link-register': {'needs': [worker, libdw]},
  'hang-tracker': {'needs': timeline_replay},
  'loops': {'needs': diagnose},
  'names': {'needs': diagnose},
  'parsers': {},
  'job-info': {},
  'recheck-cache': {'needs': hang_tracker},
  'job-rules': {'needs': diagnose},
  'redact': {},
  'sandbox-answers': {'needs': worker},
  'spans': {},
  'text': {},
  'threads': {'needs': probes},
}
foreach name, unit : unit_tests
  test(name, executable(name, name + '.c', unit.get('sources', []),
    dependencies: [lib, report, unit.get('needs', [])],
  ))
endforeach
