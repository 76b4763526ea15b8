"""What `FlowLoss` keeps from one call to the next."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from rcf_torch.diffusion import unit
from rcf_torch.nn.teacher import Teacher, is_present

_ROWS_OF_THE_CENTRE = 256


class RowMemory(NamedTuple):
    """The latest rows, and the teacher that was last built from them. It never changes in place.

    What drifts fastest as a network learns is the direction that all its embeddings share. So each
    row is centred on the mean of its own time, which keeps old rows comparable with new ones.
    """

    recent: Tensor  # The newest unit rows as they came, whose mean is the centre.
    rows: Tensor  # (m, d), centred and of length 1, newest first; absent rows are zeros
    teacher: Teacher
    age: int  # The calls since the teacher was built. It is on the host, which must branch on it.

    @classmethod
    def empty(cls) -> Self:
        nothing = torch.empty(0, 0, device="cpu")
        return cls(nothing, nothing, Teacher(nothing, nothing), 0)

    @property
    def width(self) -> int | None:
        return self.rows.shape[1] if len(self.rows) else None

    def to(self, like: Tensor) -> Self:
        """On the device and in the type of `like`."""
        teacher = Teacher(*(part.to(like) for part in self.teacher))
        return self._replace(recent=self.recent.to(like), rows=self.rows.to(like), teacher=teacher)

    def with_rows(self, rows: Tensor, size: int) -> Self:
        """After one more batch of unit rows, and with at most `size` rows."""
        recent = _newest(rows, self.recent, max(_ROWS_OF_THE_CENTRE, len(rows)))
        rows = _newest(_centred(rows, recent), self.rows, size)
        return self._replace(recent=recent, rows=rows, age=self.age + 1)

    def overlaps(self, rows: Tensor, others: Tensor | None = None) -> Tensor:
        """The cosines between the teacher's coordinates of unit rows and of others, or theirs."""
        placed = self.teacher.place(_centred(rows, self.recent))
        if others is None:
            return placed @ placed.mT
        return placed @ self.teacher.place(_centred(others, self.recent)).mT

    def is_due(self, size: int, refresh_every: int) -> bool:
        """While the memory fills, a teacher is also outdated when the rows have doubled."""
        known = len(self.teacher.points)
        is_outgrown = known < len(self.rows) >= min(2 * known, size)
        return is_outgrown or self.age >= refresh_every

    def as_tensors(self) -> dict[str, Tensor]:
        age = torch.tensor(self.age, device="cpu")
        return {"recent": self.recent, "rows": self.rows, **self.teacher._asdict(), "age": age}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        own = {name: tensor.detach().clone() for name, tensor in tensors.items()}
        teacher = Teacher(own["points"], own["coordinates"])
        return cls(own["recent"], own["rows"], teacher, int(own["age"]))


def _newest(new: Tensor, old: Tensor, count: int) -> Tensor:
    """Absent rows come last, so that they push out nothing."""
    rows = torch.cat([new, old]) if len(old) else new
    return rows[is_present(rows).byte().argsort(descending=True, stable=True)[:count]]


def _centred(rows: Tensor, recent: Tensor) -> Tensor:
    centre = recent.sum(0) / is_present(recent).sum().clamp(min=1)
    return unit(rows - centre) * is_present(rows)[:, None]
