# The loader looks in a folder of this name, so the build tree has one too.
configure_file(
  input: layer_manifest,
  output: 'hangwatch.json',
  configuration: {'library': '../../libhangwatch-agent.so'},
)
