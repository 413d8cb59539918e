"""The `corpus` preset's decoder: the book's recurrence under a better output layer."""

from typing import Any

import numpy as np

from d2l_nmt.backend import Tensor, mx, nn, to_device
from d2l_nmt.model.attention import attention_forward
from d2l_nmt.model.bridge import Bridge
from d2l_nmt.model.decoder import Decoder
from d2l_nmt.model.graph import concat
from d2l_nmt.model.gru import top_layer


class ScaledEmbedding(nn.HybridBlock):
    """An embedding with dropout, whose vectors start with a standard deviation of 0.3.

    The weights are stored √E times smaller: the right size to serve as an output layer too.
    """

    def __init__(self, vocab_size: int, embed_size: int, drop_prob: float) -> None:
        super().__init__()
        self.weight = self.params.get(
            "weight", shape=(vocab_size, embed_size), init=mx.init.Normal(0.3 / embed_size**0.5)
        )
        self.dropout = nn.Dropout(drop_prob)

    def hybrid_forward(self, F: Any, tokens: Tensor, weight: Tensor) -> Tensor:
        vocab_size, embed_size = self.weight.shape
        return self.dropout(F.Embedding(tokens, weight, vocab_size, embed_size) * embed_size**0.5)


class ReadoutDecoder(Decoder):
    """Predict from the new state and the context that it attends to, through tied embeddings.

    That context is the one which the book's next step computes, so it comes at no extra cost.
    """

    def __init__(
        self,
        vocab_size: int,
        embed_size: int,
        num_hiddens: int,
        num_layers: int,
        attention_size: int,
        drop_prob: float = 0,
        *,
        bridge: Bridge | None = None,
    ) -> None:
        embedding = ScaledEmbedding(vocab_size, embed_size, drop_prob)
        tied = nn.Dense(vocab_size, flatten=False, in_units=embed_size, params=embedding.params)
        sizes = vocab_size, embed_size, num_hiddens, num_layers, attention_size
        super().__init__(*sizes, drop_prob, bridge=bridge, embedding=embedding, out=tied)
        # Linear: a tanh here learns more slowly, and can saturate for good in the first steps.
        self.readout = nn.Dense(embed_size, in_units=num_hiddens + self.context_size)
        self.dropout = nn.Dropout(drop_prob)

    def hybrid_forward(
        self,
        F: Any,
        cur_input: Tensor,
        state: list[Tensor],
        enc_states: Tensor,
        mask: Tensor = None,
    ) -> tuple[Tensor, list[Tensor]]:
        c = attention_forward(self.attention, enc_states, top_layer(state), mask)
        input_and_c = concat(self.embedding(cur_input), c, dim=1)
        output, state = self.rnn.step(input_and_c, state)
        c = attention_forward(self.attention, enc_states, output, mask)
        return self.predict(output, c), state

    def expect(self, counts: np.ndarray) -> None:
        """Start by predicting each token as often as it occurs, which saves the GRU learning it."""
        log_counts = np.log(counts + 0.1 * counts.mean())
        self.out.bias.set_data(to_device(log_counts - log_counts.mean(), mx.cpu()))

    def predict(self, output: Tensor, c: Tensor) -> Tensor:
        output_and_c = concat(output, c, dim=1)  # (B, 2H)
        return self.out(self.dropout(self.readout(output_and_c)))  # (B, V)
