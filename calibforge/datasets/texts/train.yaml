# Run `llamafactory-cli train train.yaml` in this folder.

# Your choice. The template must match the model, and render reasoning and tools.
model_name_or_path: Qwen/Qwen3-4B-Thinking-2507
template: qwen3
output_dir: ../calibforge-sft

dataset_dir: .
dataset: calibforge_train
{% if "test" in splits %}
eval_dataset: calibforge_test
eval_strategy: epoch
per_device_eval_batch_size: 1
{% endif %}

# The paper's settings. At this context length, add a `deepspeed` or FSDP config for your machines.
stage: sft
do_train: true
finetuning_type: full
optim: adamw_torch
learning_rate: 1.0e-5
lr_scheduler_type: cosine
warmup_ratio: 0.05
weight_decay: 0.0
num_train_epochs: 10.0
cutoff_len: {{ context }}
bf16: true
# The paper's batch is 128: GPUs x per-device batch x accumulation. These values are for 8 GPUs.
per_device_train_batch_size: 1
gradient_accumulation_steps: 16

save_strategy: epoch
logging_steps: 1
report_to: none
