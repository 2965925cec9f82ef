#!/usr/bin/env bash
# run-shards.sh COUNT PROGRAM: runs a GoogleTest program as COUNT processes, each with its share of the tests.
set -euo pipefail

seq 0 $(($1 - 1)) | GTEST_TOTAL_SHARDS=$1 xargs -P "$1" -I {} env GTEST_SHARD_INDEX={} "$2" --gtest_brief=1
