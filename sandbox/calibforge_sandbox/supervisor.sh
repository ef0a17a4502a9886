# The in-container half of shell.py. It evaluates length-prefixed requests from stdin, and runs each
# command in a fork of itself, so that nothing a command does can change or end this process.
# Stdout carries command output. Stderr (fd 200) carries NUL-terminated control records.
exec 200>&2 2>/dev/null

# The pieces below are text, not functions, so that a saved state holds only the user's functions.
__cf_list='
__cf_names=()
for __cf_name in @VARIABLES@; do
    case $__cf_name in
        BASH_ENV) __cf_names+=("$__cf_name") ;;
        __cf_* | _ | BASH* | EPOCH* | COMP_* | DIRSTACK | EUID | FUNCNAME | GROUPS | HISTCMD | LINENO) ;;
        OPTIND | PIPESTATUS | PPID | PWD | RANDOM | SECONDS | SHELLOPTS | SRANDOM | UID) ;;
        *) __cf_names+=("$__cf_name") ;;
    esac
done'
__cf_save='
set +eux
'$__cf_list'
printf "\0%s state cd -- %q\n" "$__cf_id" "${PWD:-/}"
umask -p
declare -p "${__cf_names[@]}"
declare -f
printf "\0"
__cf_save=:'

# Output reaches stdout through a forwarder. When a command leaves processes behind, their pipe is
# handed to a reader that discards it: they neither block, nor die of SIGPIPE, nor pollute later output.
__cf_new_pipe='
[[ $__cf_forwarder ]] && kill -USR1 "$__cf_forwarder"
exec 201>&-
exec 201> >(
    exec 200>&-
    trap "kill -9 \$!; exec cat >/dev/null" USR1
    while cat <&0 & wait $!; (($? > 128)); do :; done
)
__cf_forwarder=$!'

__cf_launch='(
    set -m
    (
        unset LC_ALL "${__cf_initial[@]}"
        eval "$__cf_state"
        [[ $__cf_remember ]] || __cf_save=:
        # After `exit`, fd 200 is still closed here, so the trap borrows that of the supervisor.
        trap "{ eval \"\$__cf_save\" >/proc/$$/fd/200; } 2>/dev/null" EXIT
        eval "$__cf_command" 2>&1 200>&- 201>&-
        __cf_code=$?
        eval "$__cf_save" >&200
        exit "$__cf_code"
    ) </dev/null >&201 &
    set +m
    printf "\0%s started %s\0" "$__cf_id" $! >&200
    wait $!
    __cf_code=$?
    kill -0 -- -$! && __cf_code+=" left"
    printf "\0%s done %s\0" "$__cf_id" "$__cf_code" >&200
    printf %s "$__cf_id" >&201
) &
disown'

# Signals a command's process group and whatever descends from it. Builtins only: this must work
# at the process limit too.
__cf_signal='
__cf_doomed=" $__cf_group "
for __cf_pass in 1 2 3; do
    for __cf_stat in /proc/[0-9]*/stat; do
        read -r __cf_line <"$__cf_stat" || continue
        set -- ${__cf_line##*) }
        [[ $3 == "$__cf_group" || $__cf_doomed == *" $2 "* || $__cf_marked == *" ${__cf_line%% *} "* ]] &&
            __cf_doomed+="${__cf_line%% *} "
    done
done
set --
__cf_marked=$__cf_doomed
kill "-$__cf_signal_name" -- "-$__cf_group" $__cf_doomed'

export PAGER=cat GIT_PAGER=cat MANPAGER=cat GIT_EDITOR=true DEBIAN_FRONTEND=noninteractive
__cf_id=hello
eval "$__cf_list"
__cf_initial=("${__cf_names[@]}")
(eval "$__cf_save") >&200
LC_ALL=C
eval "$__cf_new_pipe"
printf '\0hello done %s\0' $$ >&200
while read -r __cf_size && IFS= read -rN "$__cf_size" __cf_request; do
    eval "$__cf_request"
done
exit 0
