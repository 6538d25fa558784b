# A library of its own, so that tests can link it, and can check that it calls no clock and no I/O.
libraries += static_library('hang-tracker', 'hang-tracker.c', 'recheck-cache.c', dependencies: lib)
hang_tracker = declare_dependency(link_with: libraries[-1], dependencies: lib)

timeline_source = files('timeline.c')
