#!/usr/bin/env bash
# demo.sh FOLDER COMMAND...: from the top folder, compiles and runs a small trained model, in float and in int8, and scores both.
set -euo pipefail
out=$1 ptec=("${@:2}") digits=examples/digits
int8=(--quantize int8 --calibrate "$digits/calibration.npz")
show() { echo "$*" && "$@"; }

mkdir -p "$out"
show "${ptec[@]}" compile "$digits/model.pt2" -o "$out/float.pte"
show "${ptec[@]}" run "$digits/model.pt2" "$digits/images.npz" -o "$out/float"
show "${ptec[@]}" compile "$digits/model.pt2" -o "$out/int8.pte" "${int8[@]}"
show "${ptec[@]}" run "$digits/model.pt2" "$digits/images.npz" -o "$out/int8" "${int8[@]}"
python3 "$digits/score.py" "$out/float" "$out/int8"
