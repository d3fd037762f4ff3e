#!/usr/bin/env bash
# One GPU of 80 GB, which vLLM and a LoRA trainer share. Further flags go to twingym.
set -euo pipefail
model="${MODEL:-Qwen/Qwen2.5-3B-Instruct}"

twingym train ALFWorld --method gigpo --model "hf/$model" \
  --lora-rank 32 --learning-rate 1e-5 \
  --sampler "vllm/$model" --sampler-memory-share 0.4 --sampler-context-length 8192 \
  "$@"
