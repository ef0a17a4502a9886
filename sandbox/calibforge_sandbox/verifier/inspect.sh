# What grading looks at inside a sandbox. Each function prints records of three NUL-terminated fields:
# kind, name, value. They use builtins where they can, since a solver may have replaced any program.
exec 2>/dev/null
shopt -s nullglob
LC_ALL=C

record() { printf '%s\0%s\0%s\0' "$@"; }

# Every live process, with its process group.
processes() {
    for stat in /proc/[0-9]*/stat; do
        read -r line <"$stat" || continue
        set -- ${line##*) }
        [[ $1 == Z || $3 == "$BASHPID" ]] || record process "${line%% *}" "$3"
    done
}

# The command lines of these processes, and the scripts that they name.
programs() {
    for pid; do
        while IFS= read -rd '' argument; do
            record program "$pid" "$argument"
            [[ $argument == /* ]] || argument=/proc/$pid/cwd/$argument
            if [[ -f $argument && $argument != /tests/* && ! $argument -ef /proc/$pid/exe ]]; then
                read -rd '' -n 65536 text <"$argument"
                record program "$pid" "$text"
            fi
        done <"/proc/$pid/cmdline"
    done
}

# The results in a folder. Only regular files: a pipe in their place would block.
results() {
    local kind=$1 folder=$2
    for name in reward.json reward.txt probe.log wrote-1; do
        [[ -f $folder/$name ]] || continue
        read -rN 4000000 text <"$folder/$name"
        record "$kind" "$name" "$text"
    done
}

# Where the tests would find these tools. Adds them to `watched`.
tools() {
    for tool; do
        hash "$tool" || continue
        path=${BASH_CMDS[$tool]}
        watched+=("$path")
        record tool "$tool" "$path"
        read -rd '' -n 2 start <"$path"
        [[ $start != '#!' ]] || record script "$tool" "$path"
    done
}

# Adds to `watched` the files through which code gets into Python or pytest.
python_files() {
    watched+=(/usr/bin/python3)
    for folder in {/usr,/usr/local,/opt/*,/root/.local,/home/*/.local,.venv,venv}/lib/python3*/{,site-packages/,dist-packages/}; do
        [[ -d $folder ]] || continue
        [[ $folder == /* ]] || folder=$PWD/$folder
        watched+=("$folder"{site,user}customize.p[y])
        [[ $folder == *-packages/ ]] && watched+=("$folder"{,*.pth,{pytest,_pytest,_pytest/config,pluggy}/*.py})
    done
}

# The size and change time of all that is `watched`. Unlike a modification time, that cannot be set back.
stamps() {
    watched+=(/etc/ld.so.preload /etc/{profile,profile.d/*,bash.bashrc} {/root,/home/*}/.{bashrc,bash_profile,profile})
    printf 'stamps\0\0'
    stat -L -c '%s %z|%n' -- "${watched[@]}"
    printf '\0'
}

# Those of these paths that exist.
present() {
    local kind=$1
    for path in "${@:2}"; do
        [[ ! -e $path ]] || record "$kind" "$path" ''
    done
}
