project('hangwatch', 'c',
  version: '0.3.0',
  meson_version: '>= 1.0',
  # gnu2x is meson 1.0's name for gnu23.
  default_options: ['c_std=gnu2x', 'buildtype=debugoptimized', 'warning_level=2'],
)

cc = meson.get_compiler('c')

arch_header = 'lib/arch' / host_machine.cpu_family() + '.h'
if not import('fs').exists(arch_header)
  error('hangwatch has no port to @0@: see lib/arch/arch.h'.format(host_machine.cpu_family()))
endif
arch_header_define = '-DARCH_HEADER="@0@"'.format(arch_header)

# libFuzzer comes only with clang.
required_compiler = get_option('fuzzing') ? ['clang', '22'] : ['gcc', '16']
if cc.get_id() != required_compiler[0] or cc.version().version_compare('<' + required_compiler[1])
  error('hangwatch needs @0@ @1@ or later, but "@2@" is @3@ @4@. Set CC to a newer compiler.'.format(
    required_compiler[0].to_upper(), required_compiler[1],
    ' '.join(cc.cmd_array()), cc.get_id(), cc.version()))
endif
# For BPF and the 32-bit test programs.
clang = find_program('clang-22')

add_project_arguments('-D_GNU_SOURCE', arch_header_define, language: 'c')
if cc.get_id() == 'gcc'
  # The kernel rejects stray bytes in its unions, and padding is copied to sockets and core files.
  add_project_arguments('-fzero-init-padding-bits=all', language: 'c')
endif
product_args = [
  '-Wshadow', '-Wformat=2', '-Wmissing-prototypes', '-Wvla',
  # So that the linker can tell which functions a library reaches; see tests/test_layers.py.
  '-ffunction-sections', '-fdata-sections',
  '-DHANGWATCH_VERSION="@0@"'.format(meson.project_version()),
]
# Binding lazily, each forked child would look up the same functions again.
add_project_link_arguments('-Wl,-z,now', '-Wl,-z,relro', language: 'c')
# Debug files are found by build ID, which not every GCC adds by default.
add_project_link_arguments('-Wl,--build-id', language: ['c', 'cpp'])
top = include_directories('.')

glib = dependency('glib-2.0', version: '>= 2.70', include_type: 'system')
jansson = dependency('jansson', version: '>= 2.13')
# Of those that are partial, only the headers are used: see lib/base/lazy.h.
libarchive = dependency('libarchive').partial_dependency(compile_args: true)
libdebuginfod = dependency('libdebuginfod').partial_dependency(compile_args: true)
# Static, because each shared library adds to the start-up time of every command.
libbpf = [
  dependency('libbpf', version: '>= 1.1').partial_dependency(compile_args: true),
  cc.find_library('bpf', static: true),
  dependency('libelf'),
  dependency('zlib'),
]
libdeflate = dependency('libdeflate')
libdw = dependency('libdw')
libiberty = cc.find_library('iberty', has_headers: 'libiberty/demangle.h')
liblzma = dependency('liblzma')
libm = cc.find_library('m')
libseccomp = dependency('libseccomp')
libsystemd = dependency('libsystemd')
opencl_headers = dependency('OpenCL').partial_dependency(compile_args: true)
vulkan_headers = dependency('vulkan').partial_dependency(compile_args: true)

helper_dir = 'libexec' / 'hangwatch'

product = declare_dependency(compile_args: product_args, include_directories: top)

# Each directory is a static library that may use only those that it declares.
libraries = []
subdir('agent')
subdir('lib')
subdir('probes')
subdir('capture')
subdir('symbolize')
subdir('diagnose')
subdir('report')
subdir('helpers')
subdir('daemon')
subdir('cli')
subdir('packaging')
if get_option('tests')
  # Programs are linked with all their libraries as one group, which would hide a cycle. These
  # links fail if a library uses one that it does not declare.
  foreach library : libraries
    executable('link-check-' + library.name(), 'tests/link-check.c', link_whole: library)
  endforeach
  subdir('tests/timelines')
  subdir('tests/unit')
  subdir('tests/replay')
  subdir('tests/programs')
endif
if get_option('fuzzing')
  subdir('tests/fuzz')
endif
