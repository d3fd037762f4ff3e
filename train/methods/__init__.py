"""One small file for each method, named after it."""

NAMES = (
    "sft grpo gigpo opsd grpo-opsd skill-sd sdar rlsd fullpath-sd smrc-sd adrs pcsd mentor "
    "mentor-sft pilotrl"
).split()
