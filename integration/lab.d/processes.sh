# shellcheck shell=bash disable=SC2154
# The lab's processes and ports. A pid is recorded with its start time, so that a pid which
# has been reused is never signalled.

new_uuid() { cat /proc/sys/kernel/random/uuid; }

stat_of() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null; }

started_at() { stat_of "$1" | awk '$1 != "Z" {print $20}'; }

live_pid() {
    local pid born
    [ -f "$dir/pid/$1" ] && read -r pid born <"$dir/pid/$1" &&
        [ -n "$born" ] && [ "$(started_at "$pid")" = "$born" ] && echo "$pid"
}

is_running() { live_pid "$1" >/dev/null; }

# system_of PART: the Debian that it runs on, for "$in_debian".
in_debian=$root/integration/debian
system_of() { if [[ " $roots " =~ \ $1=([a-z0-9]+) ]]; then echo "${BASH_REMATCH[1]}"; else echo this; fi; }

on() { "$in_debian" "$(system_of "$1")" "${@:2}"; }

prepare_roots() {
    local part
    for part in $roots; do
        case ${part%=*} in
        ceph | second) install_in "${part#*=}" ceph ;;
        a | b) cp -rn "$guest_files" "$root/build-debian-${part#*=}/" ;;
        esac
    done
}

# spawn NAME COMMAND...: runs COMMAND in the background unless NAME is running.
spawn() {
    local name=$1
    shift
    ! is_running "$name" || return 0
    kill_process "$name"
    setsid "$@" >>"$dir/log/$name.log" 2>&1 </dev/null &
    echo "$! $(started_at $!)" >"$dir/pid/$name"
    disown
}

# A dead process keeps its files and sockets until its last thread has gone.
await_exit() {
    local _
    for _ in $(seq 1000); do
        [ -n "$(started_at "$1")" ] ||
            [ "$(find "/proc/$1/task" -mindepth 1 -maxdepth 1 2>/dev/null | wc -l)" -gt 1 ] ||
            return 0
        sleep 0.02
    done
    die "process $1 did not end"
}

kill_process() {
    local pid born
    [ -f "$dir/pid/$1" ] && read -r pid born <"$dir/pid/$1" || return 0
    # A zombie counts: its other threads may still be there.
    [ -n "$born" ] && [ "$(stat_of "$pid" | awk '{print $20}')" = "$born" ] || return 0
    # SIGKILL goes to its whole group: `spawn` made it the leader, and some services fork.
    if [ -n "${2:-}" ]; then kill "-$2" "$pid"; else kill -KILL -- "-$pid" || kill -KILL "$pid"; fi 2>/dev/null || true
    await_exit "$pid"
}

# await NAME COMMAND...: waits until COMMAND succeeds, and gives up at once if NAME has died.
await() {
    local name=$1 deadline=$((SECONDS + 120))
    shift
    until "$@" >/dev/null 2>&1; do
        if ! is_running "$name" || ((SECONDS > deadline)); then
            tail -n 5 "$dir/log/$name.log" >&2
            die "$name did not come up; see $dir/log/$name.log"
        fi
        sleep 0.1
    done
}

# 200 ports below the ephemeral range.
free_port_block() {
    local base
    for base in $(seq 20000 200 29800 | shuf); do
        if [ -z "$(ss -Hltn "sport >= :$base and sport < :$((base + 200))")" ]; then
            echo "$base"
            return
        fi
    done
    die "no free ports between 20000 and 29999"
}

port() {
    local name offset=0
    for name in {ceph,second}-v{1,2} coordinator-{1,2,3}{,-status} agent-{a,b} \
        mariadb rabbitmq epmd erlang keystone placement neutron-server cinder-api nova-api glance-api barbican; do
        [ "$name" != "$1" ] || echo $((port_base + offset))
        offset=$((offset + 1))
    done
}
