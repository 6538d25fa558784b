#!/bin/sh
# An incident command: tells the hung process's user, on their desktop.
set -eu

bus=/run/user/$HANGWATCH_UID/bus
group=$(id -g "$HANGWATCH_UID")
as_user() {
    setpriv --reuid "$HANGWATCH_UID" --regid "$group" --clear-groups "$@"
}

as_user test -S "$bus" || exit 0
# The body may hold markup, and the process chose some of its words.
body=$(printf '%s\nhangwatch show %s' "${HANGWATCH_SUMMARY:-}" "$HANGWATCH_PID" |
    sed 's/&/\&amp;/g; s/</\&lt;/g; s/>/\&gt;/g')
as_user busctl --address="unix:path=$bus" --quiet -- call org.freedesktop.Notifications \
    /org/freedesktop/Notifications org.freedesktop.Notifications Notify 'susssasa{sv}i' \
    hangwatch 0 dialog-warning "$HANGWATCH_NAME has hung" "$body" 0 0 -1
