#!/usr/bin/env bash
# Runs every GPU test, then the throughput benchmark on one GPU and on all. Without CUDA they skip.
# Further flags go to the benchmark, such as --model hf/Qwen/Qwen2.5-0.5B-Instruct for a small GPU.
set -uo pipefail
cd "$(dirname "$0")/.."
status=0
gpus="$(python -c 'import torch; print(torch.cuda.device_count())')" || exit

python -m pytest -n0 -m gpu || status=1
python benchmarks/gpu_throughput.py --lora-rank 32 "$@" || status=1
if ((gpus > 1)); then
  several=(python -m torch.distributed.run --standalone --nproc-per-node "$gpus")
  "${several[@]}" benchmarks/gpu_throughput.py --sharding ddp --lora-rank 32 "$@" || status=1
  "${several[@]}" benchmarks/gpu_throughput.py --sharding fsdp "$@" || status=1
fi
exit "$status"
