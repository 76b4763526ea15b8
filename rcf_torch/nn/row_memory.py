"""What `FlowLoss` keeps from one call to the next."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from rcf_torch.nn.teacher import Teacher, is_present


class RowMemory(NamedTuple):
    """The latest rows, and the teacher that was last built from them. It never changes in place."""

    rows: Tensor  # (m, d), of length 1, newest first; absent rows are zeros, and come last
    teacher: Teacher
    age: int  # The calls since the teacher was built. It is on the host, which must branch on it.

    @classmethod
    def empty(cls) -> Self:
        nothing = torch.empty(0, 0, device="cpu")
        return cls(nothing, Teacher(torch.empty(0, device="cpu"), nothing, nothing), 0)

    def to(self, like: Tensor) -> Self:
        """On the device and in the type of `like`."""
        teacher = Teacher(*(part.to(like) for part in self.teacher))
        return self._replace(rows=self.rows.to(like), teacher=teacher)

    def with_rows(self, rows: Tensor, size: int) -> Self:
        """The newest `size` rows. Absent ones push out nothing."""
        rows = torch.cat([rows, self.rows]) if len(self.rows) else rows
        present_first = is_present(rows).byte().argsort(descending=True, stable=True)
        return self._replace(rows=rows[present_first[:size]], age=self.age + 1)

    def is_due(self, size: int, refresh_every: int) -> bool:
        """While the memory fills, a teacher is also outdated when the rows have doubled."""
        known = len(self.teacher.points)
        is_outgrown = known < len(self.rows) >= min(2 * known, size)
        return is_outgrown or self.age >= refresh_every

    def as_tensors(self) -> dict[str, Tensor]:
        age = torch.tensor(self.age, device="cpu")
        return {"rows": self.rows, **self.teacher._asdict(), "age": age}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        own = {name: tensor.detach().clone() for name, tensor in tensors.items()}
        return cls(own["rows"], Teacher(*(own[name] for name in Teacher._fields)), int(own["age"]))
