defaults:
  - _self_
  - data: simulated
  - model: captioner
  - logger: [csv, tensorboard]
  - fine_tuning: null
  - experiment: null
  - sweep: null
  # The run directory stores the config and the log, so Hydra writes neither.
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0  # for weight initialization and batch order; data.split.seed seeds the data
output_dir: runs/${now:%Y-%m-%d_%H-%M-%S_%f}
resume: null  # a run directory to resume
init_from: null  # fine-tune this model directory or run directory, or builtin
freeze_encoder: false  # with init_from, keep the encoder's weights

metrics: all  # all, fast, or a list such as [bleu_4,cider]
scoring:
  sbert_model: null  # null: all-MiniLM-L6-v2
  sound_words: null  # words that count as onomatopoeia without quotes
objective: loss  # the validation score that a sweeper optimises

trainer:  # any argument of Lightning's Trainer
  max_epochs: null  # null: enough epochs for about schedule.steps steps, at most 200
  accelerator: auto  # auto: CUDA if available, otherwise the CPU
  devices: 1
  precision: auto  # auto: bf16-mixed on hardware with native bf16, otherwise 32-true
  gradient_clip_val: null

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${output_dir}
    subdir: ${hydra.job.num}
  callbacks:
    summary:
      _target_: onocap.experiments.sweeps.SweepSummary
