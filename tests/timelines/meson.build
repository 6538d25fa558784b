timeline_replay = declare_dependency(
  sources: [files('replay.c'), timeline_source],
  compile_args: '-DTIMELINE_DIRECTORY="@0@"'.format(meson.current_source_dir()),
  dependencies: hang_tracker,
)
