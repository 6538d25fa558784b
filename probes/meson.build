bpftool = find_program('bpftool', dirs: '/usr/sbin')
# The BPF target does not search the host's folder of asm/ headers.
multiarch = host_machine.cpu_family() + '-linux-gnu'

skeletons = []
foreach set : ['reader', 'tracepoints', 'fentry', 'fentry_32', 'history']
  object = custom_target(
    input: set == 'history' ? 'history.bpf.c' : 'probes.bpf.c',
    output: set + '.bpf.debug.o',
    depfile: set + '.bpf.d',
    command: [
      clang, '-target', 'bpf', '-O2', '-g', '-std=gnu23', '-Wall',
      '-DPROBE_SET=PROBE_SET_' + set.to_upper(),
      arch_header_define,
      '-DARCH_PROBES_HEADER="probes/@0@.h"'.format(host_machine.cpu_family()),
      get_option('werror') ? '-Werror' : [],
      '-I', meson.project_source_root(),
      '-idirafter', '/usr/include' / multiarch,
      '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
  # Linking drops the DWARF and keeps the BTF.
  linked = custom_target(
    input: object,
    output: set + '.bpf.o',
    command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
  )
  skeletons += custom_target(
    input: linked,
    output: set + '.skel.h',
    command: [bpftool, 'gen', 'skeleton', '--use-loader', '@INPUT@', 'name', set],
    capture: true,
  )
endforeach

libraries += static_library('probes', 'iterators.c', 'loader.c', 'probes.c', skeletons,
  dependencies: [lib, libbpf],
)
probes = declare_dependency(link_with: libraries[-1], dependencies: lib)
