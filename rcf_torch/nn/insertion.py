"""One inserted layer at run time: which pass is running, and what to mix in it."""

import dataclasses
import threading
from typing import Any

import torch
from torch import Tensor

from rcf_torch._runtime.torch_private import not_compiled_alone
from rcf_torch.nn import outputs, samples, tokens
from rcf_torch.nn.calls import Call, CannotMix
from rcf_torch.nn.graph_log import is_recomputing
from rcf_torch.nn.layer import GeometricFlowLayer
from rcf_torch.nn.passes import Layout, Pass, PassHistory, agreed_layouts


class _Running:
    """The calls around the site that have begun and not ended, outermost first, and their pass."""

    def __init__(self) -> None:
        self.calls: tuple[Call, ...] = ()
        self.current = Pass(is_training=False)
        self.is_probing = False


class _PerThread(threading.local):
    """DataParallel's replicas share one insertion. Compiled code can safely only read from this."""

    def __init__(self) -> None:
        self.running = _Running()


class _Probed(Exception):
    """Ends a probing pass at the site, with the site's output."""


@dataclasses.dataclass(eq=False)
class Insertion:
    """It refers to no module, so a part of the model can be copied or reused without the rest."""

    layer: GeometricFlowLayer
    after: str
    key: outputs.Key
    batch_dim: int | None
    allow_lookahead: bool
    conventions: samples.Conventions
    is_removed: bool = False
    batch_is_known_first: bool = False

    def __post_init__(self) -> None:
        self._thread = _PerThread()
        self._history = PassHistory()

    def __reduce__(self) -> tuple[Any, ...]:
        return Insertion, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    def refusal(self, cause: str) -> RuntimeError:
        return RuntimeError(f"the flow layer after {self.after!r} cannot mix this batch: {cause}")

    @not_compiled_alone
    def enter(self, call: Call) -> None:
        running = self._thread.running
        if not running.calls:
            running.current = Pass(call.module.training)
        running.calls = (*running.calls, call)

    @not_compiled_alone
    def leave(self) -> None:
        running = self._thread.running
        running.calls, current = running.calls[:-1], running.current
        if running.calls or torch.compiler.is_compiling():
            return
        if current.has_gradients and not is_recomputing():
            self._history.add(current)

    @not_compiled_alone
    def was_missed(self) -> bool:
        """Whether the outermost call is ending, and should have mixed but has not."""
        running = self._thread.running
        if len(running.calls) > 1 or running.current.reached_site or is_recomputing():
            return False
        if running.current.is_training or self.layer.mix_in_eval:
            return True
        self.layer.log.clear()
        return False

    def mix(self, output: Any) -> Any:
        """The site's output, mixed if this is a training pass."""
        if self._thread.running.is_probing:
            raise _Probed(output)
        try:
            return self._mix(output)
        except CannotMix as cause:
            raise self.refusal(str(cause)) from cause.__cause__

    def _mix(self, output: Any) -> Any:
        running = self._thread.running
        calls, current = running.calls, running.current
        current.reached_site = True
        repeated = self._history.being_repeated() if is_recomputing() else []

        # A site in eval() is frozen inside a training step, or else is being used for inference.
        step = repeated[-1] if repeated else current
        is_training = step.is_training and (calls[-1].module.training or step.has_gradients)
        vars(self.layer)["training"] = is_training  # Module.__setattr__ is slow for every call.
        if not (is_training or self.layer.mix_in_eval):
            self.layer.log.clear()
            return output

        features = outputs.features(output, self.key)
        if repeated:
            layouts = agreed_layouts(repeated)
        else:
            layouts = {key: self._layout(key, x) for key, x in features.items()}
        mixed: dict[outputs.Key, Tensor] = {}
        for key, x in features.items():
            dim, mask = layouts[key]
            x = x.movedim(dim, 0) if dim else x
            x = self.layer(x, mask, same_pass=bool(current.layouts or mixed))
            mixed[key] = x.movedim(0, dim) if dim else x
        current.layouts.append(layouts)
        return outputs.replaced(output, mixed)

    def _layout(self, key: outputs.Key, x: Tensor) -> Layout:
        calls, dim = self._thread.running.calls, self.batch_dim
        if dim is None:
            dim = samples.batch_dim(x, calls[0], self.conventions)
            if x.dim() == 3 and self.conventions.batch_first is None:
                if x.shape[0] == x.shape[1] > 1 and not self.batch_is_known_first:
                    self._check_with_fewer_samples(key, len(x))
                self.batch_is_known_first = self.batch_is_known_first or len(x) > 1
        elif dim >= x.dim():
            raise CannotMix(f"batch_dim is {dim}, but the output is {tuple(x.shape)}")
        if x.dim() < 3:
            return Layout(dim, None)
        x = x.movedim(dim, 0) if dim else x
        enclosing = tokens.arguments_about_site(calls)
        if x.dim() == 3 and not self.allow_lookahead and self._is_causal(x, enclosing):
            raise CannotMix(
                "the model is causal, and a graph of whole sequences would let each token see "
                "later ones. Insert the layer after the pooling, or pass allow_lookahead=True if "
                "no token is predicted from those before it"
            )
        return Layout(dim, tokens.real_tokens(x, enclosing))

    def _is_causal(self, x: Tensor, enclosing: list[tokens.Arguments]) -> bool:
        has_mask = any(tokens.has_causal_mask(x, arguments) for arguments in enclosing)
        return self.conventions.is_causal or has_mask

    def _check_with_fewer_samples(self, key: outputs.Key, count: int) -> None:
        """Sequences are as long as the batch is large, so only another batch tells them apart."""
        ambiguous = CannotMix(
            f"the output's first two dimensions both have the batch's size, {count}. "
            "Say which holds the samples with batch_dim=0 or batch_dim=1"
        )
        if torch.compiler.is_compiling():
            raise ambiguous
        calls, self._thread.running.is_probing = self._thread.running.calls, True
        try:
            output = samples.run_without_last_sample(calls[0], count)
            output = output if len(calls) == 1 else None  # Only then is it the site's.
        except _Probed as probed:
            (output,) = probed.args
        except Exception as error:
            raise ambiguous from error
        finally:
            self._thread.running.is_probing = False
        if output is None or len(outputs.features(output, self.key)[key]) != count - 1:
            raise ambiguous
