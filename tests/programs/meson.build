# Test programs stand for other people's programs: optimised, without frame pointers and never
# sanitized, whatever the build's own options. One whose library is missing is left out, so that
# the demo needs few packages; the tests that need it then fail.
test_program_options = ['optimization=2', 'debug=true', 'b_sanitize=none', 'b_lto=false']
test_program_args = ['-D_GNU_SOURCE', '-fomit-frame-pointer']
test_program_threads = dependency('threads')

test_program_drm = dependency('libdrm', required: false, disabler: true).partial_dependency(compile_args: true)
test_program_x11 = dependency('x11', required: false, disabler: true)
test_program_wayland = dependency('wayland-client', required: false, disabler: true)
test_program_buses = [
  dependency('dbus-1', required: false, disabler: true, include_type: 'system'),
  dependency('gio-2.0', include_type: 'system'),
  dependency('libsystemd'),
]
test_program_compositor = dependency('wayland-server', required: false, disabler: true)
test_program_vulkan = dependency('vulkan')
test_program_opencl = declare_dependency(
  dependencies: dependency('OpenCL'),
  compile_args: '-DCL_TARGET_OPENCL_VERSION=120',
)

test_program_programs = {
  'awkward': {},
  'bus-peers': {'source': 'bus_peers.c', 'needs': test_program_buses},
  'clients': {},
  'compositor': {
    'source': ['compositor.c', 'opencl_common.c'],
    'needs': [test_program_compositor, test_program_opencl],
  },
  'cuda': {},
  'calls': {},
  'deadlines': {},
  'drm': {'needs': test_program_drm},
  'frame-loops': {'source': 'frame_loops.c', 'needs': test_program_x11},
  'futex-vectors': {'source': 'futex_vectors.c'},
  'healthy': {},
  'io-rings': {'source': 'io_rings.c'},
  'join-states': {'source': 'join_states.c'},
  'locks': {},
  'many-threads': {'source': 'many_threads.c'},
  'opencl': {'source': ['opencl.c', 'opencl_common.c'], 'needs': test_program_opencl},
  'opencl-events': {'source': ['opencl_events.c', 'opencl_common.c'], 'needs': test_program_opencl},
  'pipelines': {'needs': glib},
  'processes': {},
  'profiled': {},
  'spins': {},
  'stacks': {},
  'stacks-framed': {'source': 'stacks.c', 'flags': ['-fno-omit-frame-pointer']},
  'tcp-peers': {'source': 'tcp_peers.c'},
  'vulkan': {'needs': test_program_vulkan},
  'wait-graph': {'source': 'wait_graph.c'},
  'wayland': {'needs': test_program_wayland},
  'x11': {'needs': test_program_x11},
}
# GCC 16 need not have a 32-bit libgcc, so clang builds this one, with Debian's multilib.
if import('fs').exists('/usr/lib32/crt1.o')
  custom_target(
    input: ['stacks.c', 'test_program.c'],
    output: 'stacks-32',
    depend_files: 'test_program.h',
    command: [clang, '-m32', '-std=gnu23', '-O2', '-g', '-pthread', test_program_args, '@INPUT@', '-o', '@OUTPUT@'],
    build_by_default: true,
  )
endif
if add_languages('cpp', required: false, native: false)
  foreach name : ['lookalikes', 'mangled', 'mishaps']
    test_program_programs += {name: {'source': name + '.cpp'}}
  endforeach
endif

foreach name, test_program : test_program_programs
  executable(
    name,
    [test_program.get('source', name + '.c'), 'test_program.c'],
    c_args: test_program_args + test_program.get('flags', []),
    cpp_args: test_program_args + ['-std=gnu++23'],
    link_args: test_program.get('flags', []),
    dependencies: [test_program_threads, test_program.get('needs', [])],
    override_options: test_program_options,
  )
endforeach

executable('ranks', 'ranks.c',
  c_args: test_program_args,
  dependencies: dependency('ompi-c', required: false, disabler: true, include_type: 'system'),
  override_options: test_program_options,
)

test_program_libraries = {
  'blocking-calls': {},
  'extension': {},
  'faulty-driver': {
    'source': ['faulty_driver.c', is_disabler(test_program_compositor) ? [] : 'faulty_wayland.c'],
  },
  'lookalike-cuda': {},
  'lookalike-nvml': {},
  'counting-layer': {'needs': test_program_opencl.partial_dependency(compile_args: true)},
  'plugin': {},
  'polling-icd': {'needs': test_program_opencl.partial_dependency(compile_args: true)},
  'profiler': {},
}
foreach name, test_program : test_program_libraries
  shared_module(
    name,
    test_program.get('source', name.underscorify() + '.c'),
    c_args: test_program_args,
    dependencies: test_program.get('needs', []),
    override_options: test_program_options,
  )
endforeach
