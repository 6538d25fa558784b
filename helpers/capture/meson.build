dependencies = [capture, symbolize, diagnose, report]
libraries += static_library('worker',
  'analysis.c',
  'archiving.c',
  'worker.c',
  dependencies: dependencies,
)
worker = declare_dependency(link_with: libraries[-1], dependencies: dependencies)

executable('hangwatch-capture',
  'main.c',
  dependencies: worker,
  install: true,
  install_dir: helper_dir,
)
