# Shared by slurm-up and gridengine-up, which take one argument: a new or empty folder.
set -euo pipefail

mkdir -p "${1:?usage: ${0##*/} FOLDER}"
dir=$(realpath "$1")
[ -z "$(ls -A "$dir")" ] || { echo "${0##*/}: $dir is not empty" >&2; exit 1; }
install "$(dirname "$0")/stop" "$dir/stop"
cd "$dir"
touch pids
trap ./stop ERR

# start NAME COMMAND...: run a daemon, noting it for ./stop.
start() {
    local name=$1; shift
    setsid "$@" </dev/null >"$dir/$name.log" 2>&1 &
    echo "$! $(cut -d' ' -f22 /proc/$!/stat)" >>"$dir/pids"
}

await() {
    SECONDS=0
    while ((SECONDS < 30)); do eval "$1" &>/dev/null && return; sleep 0.2; done
    echo "${0##*/}: gave up waiting for: $1" >&2
    tail "$dir"/*.log >&2
    return 1
}
