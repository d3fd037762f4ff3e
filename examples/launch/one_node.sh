#!/usr/bin/env bash
# Eight GPUs of 80 GB: 0-3 train all weights, 4-5 sample and 6-7 simulate.
# Further flags go to twingym.
set -euo pipefail
model="${MODEL:-Qwen/Qwen2.5-7B-Instruct}"
simulator="${SIMULATOR:-Qwen/Qwen2.5-32B-Instruct}"

accelerate launch --config_file "$(dirname "$0")/one_node.yaml" -m twingym \
  train ALFWorld --method gigpo --model "hf/$model" \
  --sampler "vllm/$model" --sampler-gpus 4,5 --sampler-context-length 8192 \
  --simulator "vllm/$simulator" --simulator-gpus 6,7 --simulator-context-length 16384 \
  --simulate-admissible "$@"
