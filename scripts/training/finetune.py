"""Fine-tune a small model on an `sft` export with TRL, checking each stage on the way.

usage: python finetune.py EXPORT.jsonl OUTPUT_FOLDER [STEPS]
"""

import json
import sys
from importlib import resources
from pathlib import Path
from typing import Any

from datasets import Dataset, load_dataset
from transformers import AutoTokenizer
from trl import SFTConfig, SFTTrainer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Other models' own templates, as TRL ships them.
TEMPLATES = ("qwen2_5", "qwen3", "qwen3_coder", "qwen3_6", "glm4moe", "glm5", "smollm3", "nemotron_3_nano")


def load(path: Path) -> Dataset:
    dataset = load_dataset("json", data_files=str(path), split="train")
    written = [json.loads(line) for line in path.read_bytes().splitlines()]
    assert list(dataset) == written, "`datasets` changed the rows"
    print(f"datasets loaded {len(dataset)} rows unchanged")
    return dataset


def check_templates(dataset: Dataset, tokenizer: Any) -> None:
    for name in TEMPLATES:
        template = resources.files("trl").joinpath(f"chat_templates/{name}.jinja").read_text()
        for row in dataset:
            text = tokenizer.apply_chat_template(
                row["messages"], tools=row["tools"], chat_template=template, tokenize=False
            )
            wanted = [tool["function"]["description"][:20] for tool in row["tools"]]
            wanted += [message["content"].strip() for message in row["messages"]]
            assert all(part in text for part in wanted), f"{name} lost part of {row['id']}"
    print(f"every row renders in the templates of {', '.join(TEMPLATES)}")


def check_loss_mask(trainer: SFTTrainer, dataset: Dataset, tokenizer: Any) -> None:
    """The tokens that carry a loss spell the teacher's replies, and nothing else."""
    for row, encoded in zip(dataset, trainer.train_dataset, strict=True):
        labels = trainer.data_collator([encoded])["labels"][0]
        expected = ""
        for message in row["messages"]:
            if message["role"] == "assistant":
                turn = tokenizer.apply_chat_template([message], tokenize=False)
                expected += turn.removeprefix("<|im_start|>assistant").strip()
        learnt = tokenizer.decode(labels[labels != -100])
        assert learnt.split() and "".join(learnt.split()) == "".join(expected.split()), row["id"]
    print("the loss covers the assistant's turns, and no other")


def main(export: Path, output: str, steps: int) -> None:
    dataset = load(export)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.chat_template = Path(__file__).with_name("chat_template.jinja").read_text()
    check_templates(dataset, tokenizer)
    config = SFTConfig(
        output_dir=output,
        assistant_only_loss=True,
        max_length=None,
        max_steps=steps,
        per_device_train_batch_size=1,
        per_device_eval_batch_size=1,
        learning_rate=1e-4,
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    sample = dataset.select(range(min(2, len(dataset))))
    trainer = SFTTrainer(
        MODEL, config, train_dataset=dataset, eval_dataset=sample, processing_class=tokenizer
    )
    check_loss_mask(trainer, dataset, tokenizer)
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    after = trainer.evaluate()["eval_loss"]
    print(f"loss on {len(sample)} training rows: {before:.3f} before, {after:.3f} after {steps} steps")
    assert after < before, "the loss did not fall"


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]) if len(sys.argv) > 3 else 4)
