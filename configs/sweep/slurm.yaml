# @package _global_
# One Slurm job per run. A job that is pre-empted or times out is requeued, and resumes from the
# checkpoint in its run directory.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  mode: MULTIRUN
  launcher:
    partition: null
    timeout_min: 240
    nodes: ${oc.select:trainer.num_nodes,1}
    tasks_per_node: ${trainer.devices}
    gpus_per_node: ${trainer.devices}
    cpus_per_task: 4
    mem_gb: 16
    max_num_timeout: 10
    additional_parameters:
      requeue: true
