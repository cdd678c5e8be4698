#!/usr/bin/env bash
# The evaluation behind docs/long-memory-results.md. Finished runs are reused, so the same command resumes it.
set -euo pipefail

SECTIONS="simulated hidden cicids lanl ablation tune tune-cicids tune-lanl ablation-lanl report"
if (($# < 3)); then
    cat >&2 <<USAGE
usage: $0 WORKSPACE LANL_FOLDER CICIDS2017_FOLDER [SECTION]...
Sections, all by default: $SECTIONS
MODELS, SIMULATIONS (the simulator's seeds), SEEDS, TRIALS, EPOCHS and JOBS in the environment replace the defaults.
USAGE
    exit 2
fi
workspace=$1
lanl=(--dataset lanl --data "$2")
cicids=(--dataset cicids2017 --data "$3")
shift 3
read -ra sections <<<"${*:-$SECTIONS}"
# Simulator seeds below 200 served the design of the models.
read -ra simulations <<<"${SIMULATIONS:-200 201}"
simulated=(--dataset demo --set "dataset.seed=${simulations[0]}")
common=(--workspace "$workspace" --protocol strict --seeds "${SEEDS:-3}" --epochs "${EPOCHS:-100}" --jobs "${JOBS:-1}")

compare() { benchmark run --models "${MODELS:-hawkes,ac-ode,gbdt,persistence,random}" "${common[@]}" "$@"; }
tune() { benchmark study tune --models hawkes,ac-ode,gbdt --trials "${TRIALS:-10}" "${common[@]}" "$@"; }
ablate() { benchmark study ablation --models hawkes "${common[@]}" "$@"; }

for section in "${sections[@]}"; do
    [[ " $SECTIONS " == *" $section "* ]] || { echo "No section is called $section. Choose from: $SECTIONS" >&2; exit 2; }
done
for section in "${sections[@]}"; do
    echo "== $section" >&2
    case $section in
    simulated) for seed in "${simulations[@]}"; do compare --dataset demo --set "dataset.seed=$seed"; done ;;
    hidden) for seed in "${simulations[@]}"; do compare --dataset demo --set "dataset.seed=$seed" --set label_delay=never; done ;;
    cicids) compare "${cicids[@]}" ;;
    lanl) compare "${lanl[@]}" ;;
    ablation) ablate "${simulated[@]}" ;;
    ablation-lanl) ablate "${lanl[@]}" ;;
    tune) tune "${simulated[@]}" ;;
    tune-cicids) tune "${cicids[@]}" ;;
    tune-lanl) tune "${lanl[@]}" ;;
    report)
        benchmark report --workspace "$workspace" --json >"$workspace/verdicts.json"
        echo "The verdicts are in $workspace/verdicts.json, and the report is in $workspace/report."
        ;;
    esac
done
