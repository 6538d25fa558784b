# shellcheck shell=bash

# compgen -W would expand what it is given, and a process chooses its own name.
_hangwatch_offer() {
    local word
    while IFS= read -r word; do
        [[ $word == "$1"* && $word =~ ^[[:alnum:]._+:-]+$ ]] && COMPREPLY+=("$word")
    done
}

_hangwatch() {
    local word=$2 previous=$3 verb=${COMP_WORDS[1]} options
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        mapfile -t COMPREPLY < <(compgen -W \
            'status dump stack list show merge replay run doctor watch --help --version' -- "$word")
        return
    fi
    case $verb in
    status) options='--watch' ;;
    dump) options='--output --job --tree --core --snapshot' ;;
    show) options='--html --markdown --symbolize' ;;
    merge) options='--html --job' ;;
    run) options='--kill --timeout --config' ;;
    esac
    case $verb:$previous:$word in
    *:*:-*) mapfile -t COMPREPLY < <(compgen -W "--help --json $options" -- "$word") ;;
    *:--job:* | *:--timeout:* | list:* | doctor:*) ;;
    run:run:* | run:--:* | run:--kill:*) mapfile -t COMPREPLY < <(compgen -c -- "$word") ;;
    *:--output:* | *:--html:* | *:--snapshot:* | run:* | merge:* | replay:*) compopt -o default ;;
    show:*)
        _hangwatch_offer "$word" < <("$1" list 2>/dev/null | awk 'NR > 1 { print $3; print $4 }')
        compopt -o default
        ;;
    *) _hangwatch_offer "$word" < <(cat /proc/[0-9]*/comm 2>/dev/null) ;;
    esac
}

complete -F _hangwatch hangwatch
