"""Compares results of millions of rows without sorting them."""

from dataclasses import dataclass

import duckdb
import pyarrow as pa


@dataclass(frozen=True)
class Digest:
    """Sums of each column under random signed weights, which follow from each row's window and key.

    A value that is wrong, or in the wrong row, moves its column's sum.
    """

    rows: int
    sums: list[float]
    # The root of the sum of squares of each sum's terms, which scales its rounding error.
    scales: list[float]

    @staticmethod
    def of(result: pa.Table, identity: int) -> "Digest":
        """Digests a result whose first `identity` columns tell its rows apart."""
        labels, numbers = [], ["1"]
        for index, kind in enumerate(result.schema.types):
            if pa.types.is_timestamp(kind):
                labels.append(f"epoch_us(c{index})")
            elif index < identity:
                labels.append(f"c{index}::VARCHAR")
            else:
                numbers.append(f"coalesce(c{index}::DOUBLE, -1)")
        # From -2 to -1 and from 1 to 2: no row weighs so little that its error hides in the rounding.
        uniform = f"((hash(0, {', '.join(labels)}) % 2000)::DOUBLE - 999.5) / 1000"
        weight = f"{uniform} + sign({uniform})"
        terms = ", ".join(f"[fsum(w * {number}), sqrt(sum((w * {number}) ** 2))]" for number in numbers)
        with duckdb.connect() as connection:
            connection.execute("SET enable_progress_bar = false")
            connection.register("result", result.rename_columns([f"c{n}" for n in range(result.num_columns)]))
            [pairs] = connection.execute(
                f"SELECT {terms} FROM (SELECT *, {weight} AS w FROM result)"
            ).fetchall()
        return Digest(len(result), [pair[0] for pair in pairs], [pair[1] for pair in pairs])

    def agrees_with(self, other: "Digest") -> bool:
        same_shape = (self.rows, len(self.sums)) == (other.rows, len(other.sums))
        columns = zip(self.sums, other.sums, self.scales, strict=True)
        return same_shape and self.rows > 0 and all(abs(a - b) <= 1e-9 * scale for a, b, scale in columns)
