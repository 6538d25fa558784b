#!/bin/bash
# Scripts and stock programs that appear hung and then succeed. $1 selects the case.
set -eu

readonly DURATION_SECONDS=8

expect_status() {
    local expected_status=$1 status=0
    shift
    "$@" || status=$?
    [[ $status == "$expected_status" ]]
}

kill_child() {
    kill -KILL "$1"
    wait "$1" 2>/dev/null || true
}

run_seconds_loop() {
    while ((SECONDS < DURATION_SECONDS)); do :; done
}

run_read_timeout() {
    mkfifo fifo
    read -r -t "$DURATION_SECONDS" <>fifo || (($? > 128))
}

run_trap_ends_loop() {
    local finished=0
    trap 'finished=1' USR1
    (sleep "$DURATION_SECONDS" && kill -USR1 $$) &
    until ((finished)); do :; done
    wait
}

run_file_polling() {
    (sleep "$DURATION_SECONDS" && touch ready) &
    until [[ -e ready ]]; do sleep 0.2; done
    wait
}

run_steps_beside_blocked_child() {
    /usr/bin/python3 -c 'import threading; threading.Event().wait()' &
    while ((SECONDS < DURATION_SECONDS)); do
        echo "step $SECONDS"
        sleep 1
    done
    kill_child $!
}

run_sleep_beside_spinning_child() {
    while :; do :; done &
    sleep "$DURATION_SECONDS"
    kill_child $!
}

run_stopped_child() {
    sleep 2 &
    kill -STOP $!
    sleep "$((DURATION_SECONDS - 1))"
    kill -CONT $!
    wait $!
}

# A sibling continues the shell, which is the root of the process tree.
run_stopped_parent() {
    (sleep "$DURATION_SECONDS" && kill -CONT $$) &
    kill -STOP $$
    wait
}

run_slow_pipeline_consumer() {
    head -c 4M /dev/zero | cat | cat | (sleep "$DURATION_SECONDS" && cat >/dev/null)
}

run_slow_pipeline_producer() {
    (sleep "$DURATION_SECONDS" && echo line) | sort | uniq | gzip >/dev/null
}

# The orphaned sleep keeps the write end of the command substitution's pipe open.
run_orphan_holds_pipe() {
    local output
    output=$(setsid --fork sleep "$DURATION_SECONDS")
    [[ -z $output ]]
}

run_fifo_late_writer() {
    mkfifo fifo
    (sleep "$DURATION_SECONDS" && echo line >fifo) &
    cat fifo
    wait
}

run_flock_queue() {
    for _ in 1 2 3 4; do
        flock lock sleep "$((DURATION_SECONDS / 4))" &
    done
    wait
}

run_flock_timeout_on_parent() {
    expect_status 1 flock lock flock --timeout "$DURATION_SECONDS" lock true
}

run_timeout_on_flock_deadlock() {
    exec 9>lock
    flock 9
    expect_status 124 timeout "$DURATION_SECONDS" flock lock true
}

run_timeout_on_infinite_loop() {
    expect_status 124 timeout "$DURATION_SECONDS" awk 'BEGIN { while (1) {} }'
}

run_timeout_on_stopped_child() {
    expect_status 124 timeout "$DURATION_SECONDS" sh -c 'kill -STOP $$; sleep 1'
}

run_timeout_on_xz() {
    expect_status 124 timeout "$DURATION_SECONDS" xz -1 -T2 </dev/zero >/dev/null
}

run_tail_follows_pid() {
    touch log
    sleep "$DURATION_SECONDS" &
    tail --follow --pid=$! log
    wait
}

run_make_jobserver() {
    printf 'all: first second\nfirst second:\n\t@%s -s left right\nleft right:\n\t@sleep %s\n' \
        "\$(MAKE)" "$((DURATION_SECONDS / 2))" >Makefile
    make -s -j2
}

run_git_slow_hook() {
    export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
    git init --quiet --template= repository
    cd repository
    mkdir .git/hooks
    printf '#!/bin/sh\nsleep %s\n' "$DURATION_SECONDS" >.git/hooks/pre-commit
    chmod +x .git/hooks/pre-commit
    git -c user.name=test -c user.email=test@example.invalid commit --quiet --allow-empty -m test
}

# exec makes gdb the parent of its tracee, as Yama's ptrace_scope 1 requires.
run_gdb_attached() {
    sleep infinity &
    exec gdb -nx -batch -iex 'set debuginfod enabled off' -readnever -p $! \
        -ex "shell sleep $((DURATION_SECONDS - 1))" -ex kill
}

"run_$1"
