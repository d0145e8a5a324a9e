"""The networks. Each takes prepared rows, and gives a row of log-odds for each member of its ensemble."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from llm_explainer.icu.data.cohort import HOURS
from llm_explainer.icu.models.presets import Preset

PAST, FUTURE = 12, 8
SHIFTS = HOURS - PAST - FUTURE + 1


def _random(*shape: int, scale: float) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape) * scale)


class _Block(nn.Module):
    """Attention along the hours of each vital sign, then across the vital signs of each hour."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.temporal, self.spatial = nn.Linear(width, 3 * width), nn.Linear(width, 3 * width)
        self.feed_forward = nn.Sequential(nn.Linear(width, width), nn.LeakyReLU(), nn.Linear(width, width))

    def forward(self, tokens: Tensor) -> Tensor:
        """From and to (stays, channels, hours, width)."""
        tokens = tokens + _attend(self.temporal(self.norms[0](tokens)))
        tokens = tokens + _attend(self.spatial(self.norms[1](tokens)).transpose(1, 2)).transpose(1, 2)
        output: Tensor = tokens + self.feed_forward(self.norms[2](tokens))
        return output


def _attend(projected: Tensor) -> Tensor:
    query, key, value = projected.chunk(3, dim=-1)
    return functional.scaled_dot_product_attention(query, key, value)


class VitalsEncoder(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.value, self.channel = _random(channels, 1, width, scale=1), _random(channels, 1, width, scale=0.3)
        angles = torch.arange(HOURS)[:, None] * HOURS ** -torch.linspace(0, 1, width // 2)
        self.hour = nn.Parameter(torch.cat([angles.sin(), angles.cos()], dim=1) / 2)
        self.block = _Block(width)

    def forward(self, vitals: Tensor, first_hour: int = 0) -> Tensor:
        hours = self.hour[first_hour : first_hour + vitals.shape[2]]
        tokens: Tensor = self.block(vitals[..., None] * self.value + self.channel + hours)
        return tokens


class Forecaster(nn.Module):
    """Stage one: from 12 past hours and 8 masked ones, reconstruct the first and predict the others."""

    def __init__(self, encoder: VitalsEncoder, width: int) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, nn.Sequential(_Block(width), nn.Linear(width, 1))

    def forward(self, vitals: Tensor, shift: int) -> Tensor:
        window = vitals[..., shift : shift + PAST + FUTURE]
        shown = functional.pad(window[..., :PAST], (0, FUTURE))
        errors = (self.decoder(self.encoder(shown, shift))[..., 0] - window) ** 2
        loss: Tensor = errors[..., :PAST].mean() + errors[..., PAST:].mean()
        return loss


class _Linear(nn.Module):
    """Many linear layers, computed as one product: from (copies, rows, inputs) to (copies, rows, outputs)."""

    def __init__(self, copies: int, inputs: int, outputs: int, gain: float = 1) -> None:
        super().__init__()
        self.weight = _random(copies, inputs, outputs, scale=gain * inputs**-0.5)
        self.bias = _random(copies, 1, outputs, scale=0.1)

    def forward(self, rows: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, rows, self.weight)


class AttentionNetwork(nn.Module):
    """Stage two: a token for each vital sign's hour and for each feature, one layer of self-attention, and a head."""

    def __init__(self, channels: int, features: int, preset: Preset) -> None:
        super().__init__()
        self.preset, self.channels, self.features = preset, channels, features
        members, width = preset.members, preset.width
        self.encoder = VitalsEncoder(channels, width)
        self.vital_layers = nn.Sequential(
            _Linear(members * channels, width, width),
            nn.LeakyReLU(),
            _Linear(members * channels, width, width, gain=0.2),
        )
        self.first_weight, self.first_bias = (_random(members * features, 1, width, scale=1) for _ in range(2))
        self.second_layer = _Linear(members * features, width, width, gain=0.2)
        self.query, self.value = (_Linear(members, width, preset.heads * width) for _ in range(2))
        self.head = nn.Sequential(
            _Linear(members, preset.heads * width, 2 * width), nn.LeakyReLU(), _Linear(members, 2 * width, 1)
        )

    def encode(self, rows: Tensor) -> Tensor:
        """The rows with each vital sign's hour replaced by its embedding."""
        hourly = self.channels * HOURS
        if not hourly:
            return rows
        embedded = self.encoder(rows[:, :hourly].unflatten(1, (self.channels, HOURS)))
        return torch.cat([embedded.flatten(1), rows[:, hourly:]], dim=1)

    def forward(self, rows: Tensor) -> Tensor:
        return self.fuse(self.encode(rows))[0]

    def fuse(self, encoded: Tensor) -> tuple[Tensor, Tensor]:
        """The log-odds (members, stays), and the attention that each token gets (stays, tokens)."""
        preset, tokens = self.preset, self._tokens(encoded)  # (members, stays, tokens, width)
        askers = tokens if preset.every_query else tokens.mean(dim=2, keepdim=True)
        # The key's matrix is folded into the query's, and the value's is applied after pooling.
        queries = self.query(askers.flatten(1, 2)).view(preset.members, len(encoded), -1, preset.width)
        scores = queries / math.sqrt(preset.width) @ tokens.mT
        weights = scores.softmax(dim=3).unflatten(2, (-1, preset.heads)).mean(dim=2)
        # A mean of hundreds of tokens hardly varies, and unscaled it would learn slowly.
        pooled = weights @ tokens * math.sqrt(tokens.shape[2])  # (members, stays, heads, width)
        values = self.value.weight.unflatten(2, (preset.heads, -1))
        context = torch.einsum("mshw,mwhv->mshv", pooled, values).flatten(2) + self.value.bias
        return self.head(context)[..., 0], weights.mean(dim=(0, 2))

    def _tokens(self, encoded: Tensor) -> Tensor:
        members, width, stays = self.preset.members, self.preset.width, len(encoded)
        vitals, features = encoded.split([encoded.shape[1] - self.features, self.features], dim=1)
        by_channel = vitals.reshape(stays, self.channels, HOURS * width).transpose(0, 1).repeat(members, 1, 1)
        vitals = self.vital_layers(by_channel.view(members * self.channels, stays * HOURS, width))
        vitals = vitals.view(members, self.channels, stays, HOURS, width).transpose(1, 2).flatten(2, 3)
        features = functional.dropout(features.T.repeat(members, 1), self.preset.dropout, self.training)
        hidden = torch.addcmul(self.first_bias, features[..., None], self.first_weight)
        features = self.second_layer(functional.leaky_relu_(hidden)).view(members, self.features, stays, width)
        return torch.cat([vitals, features.transpose(1, 2)], dim=2)


class LSTMFusion(nn.Module):
    """An LSTM for the vital signs and an MLP for the features, joined at the end."""

    def __init__(self, channels: int, features: int, width: int = 32) -> None:
        super().__init__()
        self.channels = channels
        self.lstm = nn.LSTM(max(channels, 1), width, batch_first=True)
        self.mlp = nn.Sequential(nn.Dropout(0.2), nn.Linear(features, 2 * width), nn.ReLU())
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(3 * width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, rows: Tensor) -> Tensor:
        hourly = self.channels * HOURS
        vitals = rows[:, :hourly].unflatten(1, (-1, HOURS)).mT if hourly else rows.new_zeros(len(rows), 1, 1)
        log_odds: Tensor = self.head(torch.cat([self.lstm(vitals)[0][:, -1], self.mlp(rows[:, hourly:])], dim=1)).T
        return log_odds
