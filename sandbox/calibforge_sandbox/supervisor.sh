# The in-container half of shell.py. It evaluates length-prefixed requests from stdin, and runs each
# command in a fork of itself, so that nothing a command does can change or end this process.
# Stdout carries command output. Stderr (fd 200) carries NUL-terminated records: "ID KIND VALUE".
# The pieces below are text, not functions, so that a saved state holds only the user's functions.
exec 200>&2 2>/dev/null
__cf_state=/dev/shm/.$1 __cf_restarted=$2
[[ -w /dev/shm ]] || __cf_state=/tmp/.$1
__cf_workdir=${3:-$PWD}
set --
export PAGER=cat GIT_PAGER=cat MANPAGER=cat GIT_EDITOR=true DEBIAN_FRONTEND=noninteractive

# Saving the state is the costliest part of a command, so builtins do the looping.
__cf_automatic='@(_|__cf_*|BASH|BASH_[!E]*|BASH_EX*|BASH[OP]*|EPOCH*|COMP_*|DIRSTACK|EUID|FUNCNAME|GROUPS|'
__cf_automatic+='HISTCMD|LINENO|OPTIND|PIPESTATUS|PPID|PWD|RANDOM|SECONDS|SHELLOPTS|SRANDOM|UID)'
__cf_list='
builtin shopt -s extglob
builtin compgen -v -X "$__cf_automatic" >"$__cf_state-names"
builtin mapfile -t __cf_names <"$__cf_state-names"'
eval "$__cf_list"
shopt -u extglob
__cf_initial=("${__cf_names[@]}")
__cf_save='
builtin set +euxC
{
    builtin printf "cd -- %q\n" "${PWD:-/}"
    builtin umask -p
    builtin shopt -p extglob
    builtin declare -p "${__cf_initial[@]}" >/dev/null || for __cf_name in "${__cf_initial[@]}"; do
        [[ ${!__cf_name+set} ]] || builtin echo "unset $__cf_name"
    done'$__cf_list'
    builtin declare -p "${__cf_names[@]:-PATH}"
    builtin declare -f
} >"$__cf_state"
__cf_save='

# Output reaches stdout through a forwarder. When a command leaves processes behind, their pipe is
# handed to a reader that discards it: they neither block, nor die of SIGPIPE, nor pollute later output.
__cf_new_pipe='
if [[ $__cf_forwarder ]] && kill -USR1 "$__cf_forwarder"; then
    SECONDS=0 __cf_target=/proc/$__cf_forwarder/fd/1
    while [[ -e $__cf_target && ! $__cf_target -ef /dev/null ]] && ((SECONDS < 2)); do :; done
fi
exec 201>&1
__cf_forwarder=
if hash cat && [[ ! $__cf_restarted || $(cat <<<works) == works ]]; then
    exec 201> >(
        exec 200>&- 201>&-
        trap "kill -9 \$!; wait \$!; exec cat >/dev/null" USR1
        while cat <&0 & wait $!; (($? > 128)); do :; done
    )
    __cf_forwarder=$!
fi
hash -r
__cf_restarted=1'

# With a full process table nothing could ever run again, the tests included.
for __cf_pids in /sys/fs/cgroup/{,pids/}pids; do
    read -r __cf_limit <$__cf_pids.max && break
done
[[ $__cf_limit == [0-9]* ]] || __cf_limit=$__cf_processes
unset __cf_processes
__cf_crowded='[[ $__cf_limit == [0-9]* ]] && read -r __cf_used <$__cf_pids.current && ((__cf_used + 8 > __cf_limit))'
__cf_make_room='
kill -9 -1
printf "\0%s cleared \0" "$__cf_id" >&200
SECONDS=0
while eval "$__cf_crowded" && ((SECONDS < 5)); do :; done
eval "$__cf_new_pipe"'
# Where the limit is not visible from inside, bash gives up on a fork with this status.
trap '(($? == 254)) && kill -9 -1' EXIT

__cf_launch='
eval "$__cf_crowded" && eval "$__cf_make_room"
[[ ! $__cf_forwarder ]] || kill -0 "$__cf_forwarder" || eval "$__cf_new_pipe"
printf -v __cf_before "%s:" /proc/[0-9]*
(
    set -m
    (
        echo 500 >/proc/self/oom_score_adj
        eval "$__cf_locale"
        cd -- "$__cf_workdir" || cd /
        if [[ $__cf_remember ]]; then
            trap "{ builtin eval \"\$__cf_save\"; } 2>/dev/null" EXIT
            . "$__cf_state"
        else
            __cf_save=
        fi
        builtin eval "$__cf_command" 2>&1
        __cf_code=$?
        builtin eval "$__cf_save"
        builtin exit "$__cf_code"
    ) </dev/null >&201 200>&- 201>&- &
    set +m
    printf "\0%s started %s %s\0" "$__cf_id" $! "$__cf_before" >&200
    wait $!
    __cf_code=$?
    kill -CONT 0
    for __cf_process in /proc/[0-9]*; do
        [[ $__cf_before/proc/$BASHPID: == *$__cf_process:* ]] || { __cf_code+=" left"; break; }
    done
    trap "" PIPE
    printf "\0%s" "$__cf_id" >&201 || __cf_code+=" lost"
    printf "\0%s done %s\0" "$__cf_id" "$__cf_code" >&200
) &
disown'

# Signals all that a command started: its process group, their descendants, and the orphans that have
# appeared since, unless they belong to an older service. Builtins only: it must work at the process limit.
__cf_signal='
for __cf_round in 1 2 3 4 5; do
    __cf_old_groups=: __cf_doomed=" " __cf_new=()
    for __cf_process in /proc/[0-9]*; do
        read -r __cf_line <"$__cf_process/stat" || continue
        set -- ${__cf_line##*) }
        if [[ $__cf_before == *$__cf_process:* ]]; then
            __cf_old_groups+=$3:
        elif [[ $1 != Z ]]; then
            __cf_new+=("${__cf_process#/proc/} $2 $3")
        fi
    done
    for __cf_line in "${__cf_new[@]}" "${__cf_new[@]}"; do
        set -- $__cf_line
        [[ $3 == "$__cf_group" || $__cf_doomed == *" $2 "* || ($2 == 1 && $__cf_old_groups != *:$3:*) ]] &&
            __cf_doomed+="$1 "
    done
    kill "-$__cf_signal_name" -- "-$__cf_group" $__cf_doomed
    [[ $__cf_signal_name == KILL && $__cf_doomed != " " ]] || break
done
set --'

# Request sizes count bytes.
printf -v __cf_locale 'LC_ALL=%q' "$LC_ALL"
[[ $LC_ALL ]] || __cf_locale='unset LC_ALL'
LC_ALL=C
eval "$__cf_new_pipe"
printf '\0hello done %s\0' $$ >&200
while read -r __cf_size && IFS= read -rN "$__cf_size" __cf_request; do
    eval "$__cf_request"
done
exit 0
