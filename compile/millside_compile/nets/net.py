"""A network from raw inputs to the label's own unit, and its export."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor, nn

from millside.system.files import write_atomically
from millside_compile.features.inputs import Floats
from millside_compile.learners.job import Fitted
from millside_compile.nets.features import Features
from millside_compile.nets.settings import NetSettings

Body = Callable[[int, NetSettings], nn.Module]  # builds the layers for so many features

ROWS_AT_ONCE = 128  # the paper's batch of 1,024 in one piece would take 10 GB


class Net(nn.Module):
    """The answer is `line(features) + spread * body(features)`, so the body's label is standardised."""

    def __init__(
        self, body: Body, x: Floats, y: Floats, categories: dict[int, int], settings: NetSettings
    ) -> None:
        super().__init__()
        self.inputs = x.shape[1]
        self.history: list[float] = []  # validation RMSE after each epoch
        self.best_epochs, self.body_share = 0, settings.body_share
        self.features = Features(x, categories, settings.scaling)
        self.body = body(self.features.count, settings)
        self.body(torch.zeros(1, self.features.count))  # sizes the lazy layers
        features = self.features(as_tensor(x)).double().numpy()
        ridge = Ridge(alpha=0.1 + 1e-4 * len(y))
        slopes = ridge.fit(features, y).coef_ if settings.linear_path else np.zeros(self.features.count)
        rest = y - features @ slopes
        self.slopes = nn.Buffer(as_tensor(slopes[:, None]))
        self.mean, self.spread = float(rest.mean()), float(rest.std())

    def line(self, features: Tensor) -> Tensor:
        return features @ self.slopes + self.mean

    def forward(self, x: Tensor) -> Tensor:
        features = self.features(x)
        answer: Tensor = self.line(features) + self.body_share * self.spread * self.body(features)
        return answer.reshape(-1)

    @torch.no_grad()
    def predict(self, x: Floats) -> Floats:
        self.eval()
        answers = [self(rows.to(self.slopes.device)).cpu() for rows in as_tensor(x).split(ROWS_AT_ONCE)]
        return torch.cat(answers).numpy().astype(np.float64)

    def fitted(self) -> Fitted:
        return Fitted(self.predict, self.export_onnx, self.best_epochs, self.body_share)

    def temper(self, x: Floats, y: Floats) -> None:
        """Scales the body's part down if that suits these rows better, as far as the line alone."""
        line = self.line(self.features(as_tensor(x))).numpy()[:, 0]
        extra = self.predict(x) - line
        if extra.any():
            self.body_share *= float(np.clip(extra @ (y - line) / (extra @ extra), 0, 1))

    def export_onnx(self, path: Path) -> None:
        """A float graph of standard operators, from [n, inputs] raw values to n answers."""
        buffer = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):  # the newer exporter is many times slower
            torch.onnx.export(
                self.eval(),
                (torch.zeros(2, self.inputs),),
                buffer,  # type: ignore[arg-type]
                input_names=["inputs"],
                output_names=["prediction"],
                dynamic_axes={"inputs": {0: "rows"}, "prediction": {0: "rows"}},
                opset_version=20,
                dynamo=False,
            )
        write_atomically(path, buffer.getvalue())


def as_tensor(values: Floats) -> Tensor:
    return torch.tensor(np.ascontiguousarray(values), dtype=torch.float32)
