#!/usr/bin/env bash
# Two machines with eight GPUs of 80 GB. On both, 0-3 train all weights. The first samples on 4-7
# and holds the run's folder. The second simulates on 4-7, so start this there beforehand:
#
#   CUDA_VISIBLE_DEVICES=4,5,6,7 vllm serve Qwen/Qwen2.5-72B-Instruct \
#     --tensor-parallel-size 4 --max-model-len 16384 --generation-config vllm
#
# Then run this on each, with MACHINE=0 on the first and MACHINE=1 on the second:
#
#   MACHINE=0 FIRST=node-a SECOND=node-b INTERFACE=eth0 examples/launch/two_nodes.sh
#
# Further flags go to twingym, and must be the same on both.
set -euo pipefail
model="${MODEL:-Qwen/Qwen2.5-7B-Instruct}"
simulator="${SIMULATOR:-Qwen/Qwen2.5-72B-Instruct}"
export GLOO_SOCKET_IFNAME="${INTERFACE:?name the network interface between the machines}"
export NCCL_SOCKET_IFNAME="$INTERFACE"

accelerate launch --config_file "$(dirname "$0")/two_nodes.yaml" \
  --machine_rank "${MACHINE:?0 or 1}" --main_process_ip "${FIRST:?the first machine}" -m twingym \
  train ALFWorld --method gigpo --model "hf/$model" \
  --sampler "vllm/$model" --sampler-gpus 4,5,6,7 --sampler-context-length 8192 \
  --simulator "vllm/$simulator@http://${SECOND:?the second machine}:8000/v1" \
  --simulate-admissible "$@"
