"""Runs the benchmark in transformers: one question at a time as the papers' scripts do, or as one cached batch."""

import time
from pathlib import Path
from typing import Any

import torch
from job import Question, Result, common_length
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM


class Transformers:
    def __init__(
        self, folder: Path, max_tokens: int, dtype: torch.dtype | str, device: str, attention: str = "sdpa"
    ) -> None:
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_truncation()
        # PyTorch's grouped product refuses the tiny checkpoints' odd sizes, so eager attention has eager experts too.
        experts = {"experts_implementation": "eager"} if attention == "eager" else {}
        model: Any = AutoModelForCausalLM.from_pretrained(
            folder, dtype=dtype, attn_implementation=attention, use_kernels=False, **experts
        )
        self.model = model.to(device)
        self.max_tokens = max_tokens
        self.end = self.model.config.get_text_config().eos_token_id
        # The first call pays for setting up threads and kernels.
        self.generate(self.tensor([[self.end] * 8]), self.tensor([[1] * 8]), 4)

    def one_at_a_time(self, questions: list[Question]) -> Result:
        """Generates for one question at a time. Each readout is a separate forward pass over its whole text."""
        started, texts, log_probs = time.perf_counter(), [], []
        for question in questions:
            ids = self.tensor([question.prompt])
            whole = self.generate(ids, torch.ones_like(ids), self.max_tokens).sequences[0].tolist()
            texts.append(self.text(whole[ids.shape[1] :]))
            log_probs.append([self.read_out(cut.prompt, cut.candidates) for cut in question.cut(texts[-1], whole)])
        return Result(time.perf_counter() - started, texts, log_probs)

    def batched(self, questions: list[Question]) -> Result:
        """All questions generate together. One more pass, over generation's own cache, then reads out every cut."""
        started = time.perf_counter()
        width = max(len(question.prompt) for question in questions)
        pads = [width - len(question.prompt) for question in questions]
        ids = self.tensor([[self.end] * pad + question.prompt for pad, question in zip(pads, questions, strict=True)])
        unpadded = torch.arange(width, device=ids.device) >= self.tensor(pads)[:, None]
        output = self.generate(ids, unpadded.long(), self.max_tokens)
        rows, cached = output.sequences.tolist(), output.past_key_values.get_seq_length()

        # Each cut adds the tokens that the cache lacks. They attend to the cut's cached prefix and to each other.
        texts, plans = [self.text(row[width:]) for row in rows], []
        for row, pad, text, question in zip(rows, pads, texts, questions, strict=True):
            prompts = [cut.prompt for cut in question.cut(text, row[pad:])]
            known = [common_length(row[pad:cached], prompt[:-1]) for prompt in prompts]
            plans.append([(length, prompt[length:]) for length, prompt in zip(known, prompts, strict=True)])
        added = max(sum(len(new) for _, new in plan) for plan in plans)
        tokens, positions = torch.zeros(2, len(rows), added, dtype=torch.long)
        sees = torch.cat([torch.zeros(added, cached), torch.eye(added)], 1).bool().repeat(len(rows), 1, 1, 1)
        lasts = []
        for index, (plan, pad) in enumerate(zip(plans, pads, strict=True)):
            start = 0
            for length, new in plan:
                end = start + len(new)
                tokens[index, start:end] = torch.tensor(new)
                positions[index, start:end] = torch.arange(length, length + len(new))
                sees[index, 0, start:end, pad : pad + length] = True
                sees[index, 0, start:end, cached + start : cached + end] = torch.ones(len(new), len(new)).tril().bool()
                lasts.append(index * added + end - 1)
                start = end
        states = self.model.model(
            tokens.to(ids.device),
            attention_mask=sees.to(ids.device),
            position_ids=positions.to(ids.device),
            past_key_values=output.past_key_values,
        ).last_hidden_state
        logits = self.model.lm_head(states.flatten(0, 1)[lasts]) / getattr(self.model.config, "logits_scaling", 1)
        tables = iter(logits.float().log_softmax(-1).cpu())
        log_probs = [[next(tables)[cut.candidates].tolist() for cut in question.readouts] for question in questions]
        return Result(time.perf_counter() - started, texts, log_probs)

    def predicted_seconds(self, questions: list[Question]) -> float:
        """Predicts the time of `batched`, from one short prompt and a few steps of a batch of that size."""

        def seconds(rows: int, prompt: int, tokens: int) -> float:
            ids, started = self.tensor([questions[0].prompt[:prompt]] * rows), time.perf_counter()
            self.model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=tokens, min_new_tokens=tokens)
            return time.perf_counter() - started

        read = sum(len(each.prompt) + sum(len(cut.prompt) - cut.cut for cut in each.readouts) for each in questions)
        return read * seconds(2, 32, 1) / 64 + self.max_tokens * seconds(len(questions), 1, 3) / 3

    def read_out(self, prompt: list[int], candidates: list[int]) -> list[float]:
        logits = self.model(self.tensor([prompt]), logits_to_keep=1, use_cache=False).logits[0, 0]
        return list(logits.float().log_softmax(-1)[candidates].tolist())

    def generate(self, ids: torch.Tensor, mask: torch.Tensor, tokens: int) -> Any:
        settings = {"do_sample": False, "return_dict_in_generate": True, "pad_token_id": self.end}
        return self.model.generate(ids, attention_mask=mask, max_new_tokens=tokens, **settings)

    def text(self, ids: list[int]) -> str:
        return str(self.tokenizer.decode(ids[: ids.index(self.end)] if self.end in ids else ids, False))

    def tensor(self, values: Any) -> torch.Tensor:
        return torch.tensor(values, device=self.model.device)
