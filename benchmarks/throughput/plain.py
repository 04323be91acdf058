"""Models as transformers gives them, in fp32."""

from collections.abc import Sequence
from itertools import product

import torch
import transformers

from evoray.backends.chat import MIN_P
from evoray.models import hub

Chat = list[dict[str, str]]


class Generator:
    def __init__(self, name: str) -> None:
        config = transformers.AutoConfig.from_pretrained(name)
        self.seq2seq, self.written = config.is_encoder_decoder, 0
        self.model = hub.generator_class(config).from_pretrained(name, dtype=torch.float32).to(hub.device())
        side = "right" if self.seq2seq else "left"
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side=side)

    def prompt(self, chat: Chat) -> list[int]:
        if self.seq2seq:
            return self.tokenizer.encode(chat[0]["content"])
        return self.tokenizer.apply_chat_template(chat, add_generation_prompt=True).input_ids

    def answer(self, label: str) -> list[int]:
        return [*self.tokenizer.encode(label, add_special_tokens=False), self.tokenizer.eos_token_id]

    def write(self, chats: Sequence[Chat], limit: int, temperature: float = 0) -> list[str]:
        inputs = self.tokenizer.pad({"input_ids": list(map(self.prompt, chats))}, return_tensors="pt")
        sampling = {"do_sample": True, "temperature": temperature, "min_p": MIN_P} if temperature else {}
        tokens = self.model.generate(**inputs.to(self.model.device), max_new_tokens=limit, **sampling)
        tokens = tokens[:, 1 if self.seq2seq else inputs.input_ids.shape[1] :]
        self.written += int(
            ((tokens != self.tokenizer.eos_token_id).cumprod(dim=1).sum(dim=1) + 1).clamp(max=limit).sum()
        )
        return self.tokenizer.batch_decode(tokens, skip_special_tokens=True)

    @torch.no_grad()
    def log_probabilities(self, chats: Sequence[Chat], labels: Sequence[str]) -> torch.Tensor:
        """Of each label with its end token, from whole passes without a cache. A batch is of one length, unpadded."""
        prompts, found = list(map(self.prompt, chats)), torch.empty(len(chats), len(labels))
        for length, (place, label) in product(set(map(len, prompts)), enumerate(labels)):
            rows = [row for row, each in enumerate(prompts) if len(each) == length]
            prompt = torch.tensor([prompts[row] for row in rows], device=self.model.device)
            answer = prompt.new_tensor([self.answer(label)] * len(rows))
            if self.seq2seq:
                logits = self.model(input_ids=prompt, labels=answer).logits
            else:
                whole = torch.cat([prompt, answer[:, :-1]], dim=1)
                logits = self.model(input_ids=whole, logits_to_keep=answer.shape[1]).logits
            found[rows, place] = logits.log_softmax(dim=-1).gather(2, answer[..., None]).sum(dim=(1, 2)).cpu()
        return found


class Encoder:
    def __init__(self, name: str, kind: type) -> None:
        self.model = kind.from_pretrained(name, dtype=torch.float32).to(hub.device())
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    @torch.no_grad()
    def logits(self, texts: Sequence[str]) -> torch.Tensor:
        inputs = self.tokenizer(list(texts), padding=True, truncation=True, return_tensors="pt")
        return self.model(**inputs.to(self.model.device)).logits.cpu()
