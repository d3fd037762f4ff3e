compute_environment: LOCAL_MACHINE
distributed_type: FSDP
mixed_precision: bf16
num_machines: 1
num_processes: 4
gpu_ids: "0,1,2,3"
fsdp_config:
  fsdp_version: 2
  fsdp_reshard_after_forward: true
