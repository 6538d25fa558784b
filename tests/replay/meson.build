executable('summarize', 'summarize.c', dependencies: [diagnose, report])
