"""A BERT whose head reads the mean of its tokens, and its form as a stock BertForSequenceClassification.

transformers has no such class, and a saved model should load without evoray. So saving adds one layer that does the
pooling: with queries and keys of zero its attention is the mean of the tokens, and its values are the head.

That layer has to stand further training. Adam moves every weight by about its learning rate, so whatever matters is
large, and what follows it scales down. Dropout strikes single coordinates, so whatever matters has several.
The constants are powers of two, so that `unfold` restores every bit, and small enough for fp16.
"""

import copy
import math

import torch
import transformers
from torch import Tensor, nn
from transformers.modeling_outputs import SequenceClassifierOutput

FOLDED = "mean_pooling_layer"
"""The config's mark of a saved `MeanPooled`. Its value is the unit of the logits in that layer, or in format 1 true."""
QUIET = 2.0**-4
"""Scales the last real layer's output, which the added layer's residual path would add to the logits."""
LOUD = 2.0**5
"""The gain of the values, and again of the attention's output, beside which the residual path adds next to nothing."""
ANCHOR = 2.0**15
"""Some coordinates of this size fix the variance that LayerNorm divides by, which makes it linear for the others."""
FEATURES = 2.0**-3
"""The gain of the mean's own coordinates beside that of the logits. They go along for the sake of a later new head."""
LINEAR = 2.0**-6
"""The scale of the pooler's inputs. Its tanh is linear there, and a change of its zeros picks up little."""
FIRST_LAYOUT = (2.0**-10, 2.0**-4)
"""Format 1 scaled the last real layer's output by the first number, and the logits by the second."""


class MeanPooled(transformers.BertPreTrainedModel):
    """Two labels share one output unit, as in the EGA paper."""

    def __init__(self, config: transformers.BertConfig) -> None:
        super().__init__(config)
        self.bert = transformers.BertModel(config, add_pooling_layer=False)
        self.classifier = nn.Linear(config.hidden_size, 1 if config.num_labels == 2 else config.num_labels)
        self.post_init()

    def forward(self, attention_mask: Tensor, **inputs: Tensor) -> SequenceClassifierOutput:
        tokens = self.bert(attention_mask=attention_mask, **inputs).last_hidden_state
        return SequenceClassifierOutput(logits=self.head(tokens, attention_mask))

    def head(self, tokens: Tensor, mask: Tensor) -> Tensor:
        logits = self.classifier((tokens * mask.unsqueeze(-1)).sum(dim=1) / mask.sum(dim=1, keepdim=True))
        return nn.functional.pad(logits, (self.config.num_labels - logits.shape[1], 0))


def fits(config: transformers.PretrainedConfig) -> bool:
    return config.model_type == "bert" and config.num_labels + 2 <= config.hidden_size


@torch.no_grad()
def fold(model: MeanPooled) -> transformers.BertForSequenceClassification:
    """The added layer's coordinates are copies of the logits, then some of the mean, and then the anchors."""
    config, head = copy.deepcopy(model.config), model.classifier
    width, labels = config.hidden_size, config.num_labels
    unit = 2.0 ** math.frexp(head.weight.norm(dim=1).max() / 2 + head.bias.abs().max() / 8)[1]
    config.update({"num_hidden_layers": config.num_hidden_layers + 1, FOLDED: unit})
    stock = transformers.BertForSequenceClassification(config).eval()
    added, pooler = stock.bert.encoder.layer[-1], stock.bert.pooler.dense
    for module in (added, pooler, stock.classifier):
        for name, tensor in module.named_parameters():
            tensor.fill_(name.endswith("LayerNorm.weight"))
    stock.bert.load_state_dict(model.bert.state_dict(), strict=False)
    for tensor in stock.bert.encoder.layer[-2].output.LayerNorm.parameters():
        tensor *= QUIET

    anchors = 2 * max(1, min(width // 8, (width - labels) // 2))
    copies = max(1, min(8, (width - anchors) // 4 // labels))
    logits, features, missing = slice(copies * labels), slice(copies * labels, -anchors), labels - head.out_features
    value, output = added.attention.self.value, added.attention.output.dense
    value.weight[logits] = nn.functional.pad(head.weight, (0, 0, missing, 0)).repeat(copies, 1) * (LOUD / unit / QUIET)
    value.bias[logits] = nn.functional.pad(head.bias, (missing, 0)).repeat(copies) * (LOUD / unit)
    value.weight[features, features].fill_diagonal_(LOUD * FEATURES / QUIET)
    output.weight.fill_diagonal_(LOUD)
    output.bias[-anchors:] = torch.tensor([ANCHOR, -ANCHOR]).repeat(anchors // 2)

    # The feed-forward part is switched off for good, and the last norm undoes the gains.
    added.attention.output.LayerNorm.weight.fill_(LOUD)
    added.intermediate.dense.bias.fill_(-(LOUD**2))
    norm, scale = added.output.LayerNorm.weight, LINEAR * ANCHOR * math.sqrt(anchors / width) / LOUD**2
    norm[logits], norm[features], norm[-anchors:] = scale, scale / FEATURES, 0
    pooler.weight[logits, logits].fill_diagonal_(1)
    pooler.weight[features, features].fill_diagonal_(2 / LINEAR)
    stock.classifier.weight[:, logits] = torch.eye(labels).repeat(1, copies) * (unit / LINEAR / copies)
    return stock


@torch.no_grad()
def unfold(stock: transformers.BertForSequenceClassification) -> transformers.BertPreTrainedModel:
    """The model that was folded. One that has been trained further since is an ordinary BERT, and stays as it is."""
    unit = vars(stock.config).pop(FOLDED)
    # Any training fills the zeros of the classifier.
    if stock.classifier.weight.count_nonzero(dim=0).max() > 1:
        return stock
    config = copy.deepcopy(stock.config)
    config.num_hidden_layers -= 1
    model, (quiet, gain) = MeanPooled(config).eval(), FIRST_LAYOUT if unit is True else (QUIET, LOUD / unit)
    model.bert.load_state_dict(stock.bert.state_dict(), strict=False)
    for tensor in model.bert.encoder.layer[-1].output.LayerNorm.parameters():
        tensor /= quiet
    value = stock.bert.encoder.layer[-1].attention.self.value
    units = slice(config.num_labels - model.classifier.out_features, config.num_labels)
    model.classifier.load_state_dict({"weight": value.weight[units] * (quiet / gain), "bias": value.bias[units] / gain})
    return model
