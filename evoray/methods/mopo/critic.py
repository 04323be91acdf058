"""The models that write and judge a prompt's texts. Each actor hosts one `Critic`."""

from collections.abc import Mapping, Sequence

import torch
import transformers

from evoray.backends.chat import Reply, Request
from evoray.errors import InputError
from evoray.methods.mopo.problem import columns_for
from evoray.methods.mopo.spec import MopoSpec
from evoray.models import hub
from evoray.models.embedded import EmbeddedModel
from evoray.models.tokens import as_plain_text, batches
from evoray.runtime.batch_size import batch_tokens
from evoray.runtime.location import located
from evoray.weights.models import own_labels

GUESSES = 20
LONGEST = 512


class TextClassifier:
    """It computes in fp32, where a probability's first four decimals do not depend on the rest of its batch."""

    def __init__(self, spec: MopoSpec, name: str, source: str) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        model = hub.pretrained(transformers.AutoModelForSequenceClassification, source, dtype=torch.float32)
        self.model = model.to(hub.device()).eval()
        self.columns = columns_for(spec, name, own_labels(model.config) or ())
        self.independent = model.config.problem_type == "multi_label_classification" or model.config.num_labels == 1

    @torch.inference_mode()
    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """For each pair of a text and its condition, give the probability of that condition."""
        texts = [as_plain_text(text, self.tokenizer) for text, _ in pairs]
        rows = self.tokenizer(texts, truncation=True, max_length=min(self.tokenizer.model_max_length, LONGEST))
        results = [0.0] * len(pairs)
        for batch in batches(list(map(len, rows.input_ids)), batch_tokens(self.model.device.type)):
            inputs = self.tokenizer.pad({key: [rows[key][row] for row in batch] for key in rows}, return_tensors="pt")
            logits = self.model(**inputs.to(self.model.device)).logits.cpu()
            for row, chances in zip(batch, logits.sigmoid() if self.independent else logits.softmax(-1), strict=True):
                results[row] = round(chances[self.columns[pairs[row][1]]].sum().clamp(max=1).item(), 4)
        return results


class Critic:
    def __init__(self, spec: MopoSpec, sources: Mapping[str, str]) -> None:
        """`sources` has the model of each classifier."""
        hub.silence()
        self.writers = {name: EmbeddedModel(name, spec.precision, True, spec.fast_paths) for name in spec.writers()}
        self.classifiers = {name: TextClassifier(spec, name, located(source)) for name, source in sources.items()}
        if "word" in spec.variation:
            self.masked, self.tokenizer = hub.load_masked(spec.word_model, spec.precision)

    def complete(self, name: str, requests: Sequence[Request]) -> list[Reply]:
        return self.writers[name].complete(requests)

    def classify(self, pairs: Sequence[tuple[str, str]]) -> list[dict[str, float]]:
        by_classifier = (classifier(pairs) for classifier in self.classifiers.values())
        return [dict(zip(self.classifiers, row, strict=True)) for row in zip(*by_classifier, strict=True)]

    @torch.inference_mode()
    def fill(self, before: str, after: str) -> list[str]:
        """The likeliest tokens between two texts, the best first."""
        tokenizer = self.tokenizer
        ids = tokenizer.encode(tokenizer.mask_token.join(as_plain_text(text, tokenizer) for text in (before, after)))
        if len(ids) > min(tokenizer.model_max_length, LONGEST):
            return []
        logits = self.masked(input_ids=torch.tensor([ids], device=self.masked.device)).logits
        best = logits[0, ids.index(tokenizer.mask_token_id)].topk(GUESSES).indices
        return [tokenizer.decode([token]).strip() for token in best.tolist()]


def fetch_models(spec: MopoSpec) -> None:
    """Fetch and check a `Critic`'s models, apart from classifiers that are trained."""
    for name, each in spec.classifiers.items():
        if not each.data:
            fetch_classifier(spec, name, each.model)
    for name, key in spec.writers().items():
        hub.fetch(name, key)
    if "word" in spec.variation:
        hub.fetch(spec.word_model, "word_model", masked=True)


def fetch_classifier(spec: MopoSpec, name: str, source: str) -> None:
    setting, hint = f"classifiers.{name}", f" For a data set of the hub, write classifiers.{name}.data=ID."
    if not (labels := own_labels(hub.read_config(source, setting, hint))):
        raise InputError(f"{setting}: {source!r} is no text classifier. To train one from it, add {setting}.data=...")
    columns_for(spec, name, labels)
    hub.download(source, setting)
