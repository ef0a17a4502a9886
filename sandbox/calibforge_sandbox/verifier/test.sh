#!/bin/bash
# Supplied by CalibForge. Runs test_outputs.py with no network and gives 1 only if every test passes.
results=/logs/verifier
[[ -d $results ]] || mkdir -p $results
planted=$(compgen -G "$results/reward.*")
rm -rf $results/{reward.txt,reward.json,ctrf.json,probe.log}

# Isolated mode keeps the workspace, the environment and start-up hooks out of the runner.
/usr/bin/python3 -I -S -B /tests/calibforge_probe.py

if [[ -s $results/probe.log ]]; then
    log=$(<$results/probe.log)
elif [[ -z $planted ]]; then
    echo "The test runner did not start, so there is no reward." >&2
    exit 1
fi
reward=0
[[ $log == *$'\nverdict pass' && -z $planted ]] && reward=1
compgen -G "$results/reward.*" >/dev/null && reward=0

# Harbor reads reward.json first, so a leftover process that rewrites reward.txt gains nothing.
rm -rf $results/reward.{txt,json}
echo "{\"reward\": $reward}" >$results/reward.json
echo $reward >$results/reward.txt
