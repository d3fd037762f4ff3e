"""The vLLM servers that `vllm/NAME` starts. vLLM itself runs in another process."""
