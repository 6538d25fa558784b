# The agent lives in other people's programs. So it is never sanitized, which would need their
# cooperation; exports only what the loaders look for; and stays loaded, because a driver may call
# back after its loader has gone.
agent_model = declare_dependency(
  sources: files(
    'calls.c',
    'command-fifos.c',
    'launch-batch.c',
    'objects.c',
    'operations.c',
    'queues.c',
    'state-writer.c',
    'sync-objects.c',
    'waits.c',
  ),
  dependencies: dependency('libunwind'),
)

shared_module('hangwatch-agent',
  'opencl/errors.c',
  'opencl/events.c',
  'opencl/layer.c',
  'opencl/objects.c',
  'opencl/work.c',
  'vulkan/layer.c',
  'vulkan/queues.c',
  'vulkan/sync.c',
  c_args: product_args + ['-fno-strict-aliasing', '-DCL_TARGET_OPENCL_VERSION=300'],
  link_args: ['-Wl,-z,nodelete', '-Wl,-z,defs'],
  include_directories: top,
  dependencies: [agent_model, opencl_headers, vulkan_headers],
  gnu_symbol_visibility: 'hidden',
  override_options: ['b_sanitize=none', 'b_lto=true', 'optimization=3'],
  install: true,
  install_dir: helper_dir,
)

# An implicit layer, because the loader warns a program of one that a variable adds.
layer_manifest = files('layer.json')
configure_file(
  input: layer_manifest,
  output: 'hangwatch.json',
  configuration: {'library': '../../..' / helper_dir / 'libhangwatch-agent.so'},
  install_dir: 'share/vulkan/implicit_layer.d',
)
subdir('vulkan/implicit_layer.d')
