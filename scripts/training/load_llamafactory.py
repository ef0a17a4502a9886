"""Read a `llamafactory` export with LLaMA-Factory's own config parser and data loader.

usage: python load_llamafactory.py EXPORT OUTPUT_FOLDER
"""

import json
import os
import sys
from pathlib import Path

import yaml
from llamafactory.data import get_dataset, get_template_and_fix_tokenizer
from llamafactory.hparams.parser import _parse_train_args
from llamafactory.model import load_tokenizer

# It shares ChatML's tokens with the config's `qwen3` template, and is a small download.
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main(export: Path, output: Path) -> None:
    os.chdir(export)
    config = yaml.safe_load(Path("train.yaml").read_text())
    config |= {"model_name_or_path": TOKENIZER, "output_dir": str(output), "use_cpu": True, "bf16": False}
    # The public `get_train_args` adds only checks for a distributed launch on GPUs.
    model_args, data_args, training_args, *_ = _parse_train_args(config)
    assert training_args.get_warmup_steps(1000) == 50, "the warm-up is not the paper's 5%"
    tokenizers = load_tokenizer(model_args)
    template = get_template_and_fix_tokenizer(tokenizers["tokenizer"], data_args)
    loaded = get_dataset(template, model_args, data_args, training_args, "sft", **tokenizers)
    for split, key in (("train", "train_dataset"), ("test", "eval_dataset")):
        if not (path := Path(f"{split}.jsonl")).exists():
            continue
        rows = [json.loads(line) for line in path.read_bytes().splitlines()]
        assert len(loaded[key]) == len(rows), f"{split}: {len(loaded[key])} of {len(rows)} rows were read"
        for row, encoded in zip(rows, loaded[key], strict=True):
            learnt = tokenizers["tokenizer"].decode([token for token in encoded["labels"] if token != -100])
            check_replies(row, learnt)
        print(f"LLaMA-Factory read all {len(rows)} {split} rows, with every reply and call in the loss")


def check_replies(row: dict, learnt: str) -> None:
    for turn in row["conversations"][1::2]:
        words, _, calls = turn["value"].removesuffix("</tool_call>").partition("<tool_call>")
        expected = [words, *(json.dumps(call, ensure_ascii=False) for call in json.loads(calls or "[]"))]
        assert all(part in learnt for part in expected), f"{row['id']} lost part of a reply"


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
