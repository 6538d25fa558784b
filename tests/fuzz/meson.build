# Built only with clang and -Dfuzzing=true, as tests/test_fuzz.py does.
fuzz_targets = {
  'agent-state': {'needs': [diagnose, report]},
  'config': {},
  'elf': {'needs': [worker, libdw]},
  'report': {'needs': [diagnose, report]},
  'text': {'needs': [worker, libdw]},
}
foreach name, target : fuzz_targets
  executable('fuzz-' + name, name + '.c',
    dependencies: [lib, target.get('needs', [])],
    link_args: '-fsanitize=fuzzer',
  )
endforeach
