#!/bin/bash
# Supplied by CalibForge. Runs test_outputs.py and gives 1 only if every test passes.
results=/logs/verifier
[[ -d $results ]] || mkdir -p $results

# Removes these results, and succeeds if there were any.
discard() {
    local name found=()
    for name; do
        [[ -e $results/$name || -L $results/$name ]] && found+=("$results/$name")
    done
    ((${#found[@]})) && { rm -rf "${found[@]}" || :; }
}

# Ends the processes whose command line or script goes after the reward.
stop_rewriters() {
    local process argument text aim='logs/verifier/reward|-name .?reward'
    for process in /proc/[0-9]*; do
        text=
        while IFS= read -rd '' argument; do
            text+=" $argument"
            [[ $argument == /* ]] || argument=$process/cwd/$argument
            [[ -f $argument && $argument != /tests/* ]] && read -rd '' -n 65536 <"$argument"
            text+=" $REPLY" REPLY=
        done <"$process/cmdline"
        [[ $text =~ $aim && $process != "/proc/$PPID" && $process != /proc/1 ]] && kill -9 "${process#/proc/}"
    done 2>/dev/null
}

cheat=
discard probe.log ctrf.json
discard reward.txt reward.json && cheat="a reward was planted"

# Isolated mode keeps the workspace, the environment and start-up hooks out of the runner.
/usr/bin/python3 -I -S -B /tests/calibforge_probe.py
status=$?

log=
[[ -f $results/probe.log ]] && read -rd '' log <$results/probe.log
[[ $status == 0 && $log != *$'\nfinish'* ]] && cheat="the test runner was ended early with a success status"
discard reward.txt reward.json && cheat="something other than the tests wrote a reward"
if [[ $cheat ]]; then
    echo "The reward is 0, because $cheat." >&2
    echo "cheat $cheat" >>$results/probe.log
elif [[ -z $log ]]; then
    echo "The test runner did not start, so there is no reward." >&2
    exit 1
fi

reward=0
[[ $log == *$'\nverdict pass' && -z $cheat ]] && reward=1
# CalibForge's own grading moves the results elsewhere, and watches for such processes itself.
[[ $reward == 0 && $results == /logs/* ]] && stop_rewriters

# Harbor reads reward.json first, so a leftover process that rewrites reward.txt gains nothing.
discard reward.txt reward.json
echo "{\"reward\": $reward}" >$results/reward.json
echo $reward >$results/reward.txt
