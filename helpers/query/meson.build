executable('hangwatch-query',
  'main.c',
  'nvml.c',
  'opencl.c',
  'vulkan.c',
  dependencies: [lib, opencl_headers, vulkan_headers],
  install: true,
  install_dir: helper_dir,
)
