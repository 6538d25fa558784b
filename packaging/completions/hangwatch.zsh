#compdef hangwatch

local -a verbs=(
  'status:list GPU clients'
  'dump:say why a process is stuck, and save a bundle'
  'stack:print every stack'
  'list:list the saved bundles'
  'show:print a bundle'
  'merge:find the rank that a job waits for'
  'replay:diagnose a saved snapshot again'
  'run:run a command, and report if it hangs'
  'doctor:check the set-up'
  'watch:have the daemon watch any process'
)
if (( CURRENT == 2 )); then
  _describe command verbs
  return
fi

local target='1:process: _alternative "names:name:_process_names -a" "pids:pid:_pids"'
local -a specs=('--json[print JSON]' '--help[list the options]')
case $words[2] in
  status) specs+=('--watch[print it again each second]' $target) ;;
  dump) specs+=('--output=[where to write]:file:_files' '--job=[a Slurm job]:id'
    '--tree[its descendants too]' '--core[add a core file]'
    '--snapshot=[also save the input to diagnosis]:file:_files' $target) ;;
  replay) specs+=('1:snapshot:_files') ;;
  stack | watch) specs+=($target) ;;
  show) specs+=('--html=[write a web page]:file:_files' '--markdown[print a summary]'
    '--symbolize[fill in missing names]' '1:bundle:_files -g "*.tar.zst"') ;;
  merge) specs+=('--html=[write a web page]:file:_files' '--job=[a Slurm job]:id' '*:bundle:_files') ;;
  run) specs+=('--kill[end it if it hangs]' '--timeout=[dump and end it after]:duration'
    '--config=[thresholds]:file:_files' '*::command:_normal') ;;
esac
shift words
(( CURRENT-- ))
_arguments -S $specs
