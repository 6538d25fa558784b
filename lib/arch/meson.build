dependencies = [base]
libraries += static_library('arch',
  'syscalls.c',
  host_machine.cpu_family() + '.c',
  dependencies: dependencies + [libseccomp],
)
arch = declare_dependency(link_with: libraries[-1], dependencies: dependencies)
