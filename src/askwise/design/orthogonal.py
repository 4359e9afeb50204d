"""Two-level orthogonal arrays, cut from Hadamard matrices."""

from functools import lru_cache
from itertools import pairwise, product
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from askwise.core.errors import InputError, require_count

Signs: TypeAlias = NDArray[np.int8]

MAX_RUNS = 4_096

# Orders that neither Paley nor doubling reaches. Each has four sequences of length order / 4, one bit per
# sign, whose periodic autocorrelations sum to zero.
_COMPLEMENTARY_SEQUENCES = {
    92: (0x30892A, 0x3089D5, 0x30F67E, 0x30F681),
    116: (0x158C82C, 0x158CBD3, 0x15F3432, 0x15F37CD),
    156: (0x5599E66A8, 0xDFA966832, 0x516B0B105, 0x187B0931F),
    172: (0x346BE3284CB, 0x11D011DFD1D, 0x1173A1E8C5D, 0x1AE7BD3F769),
    188: (0x6A986560330, 0x6A98656FCCF, 0x6A9F9A90DBE, 0x6A9F9A9F241),
    236: (0x5E6C8474B06354, 0x5E6C8474BF9CAB, 0x5E6CFB8B40298A, 0x5E6CFB8B4FD675),
}
_SYLVESTER = np.array([[1, 1], [1, -1]], dtype=np.int8)

SIZES = (2, *range(4, 257, 4), 512, 1_024, 2_048, MAX_RUNS)


def orthogonal_array(runs: int) -> NDArray[np.int64]:
    """Return a ``runs`` x ``runs - 1`` array of +1 and -1 whose columns are balanced and orthogonal.

    ``runs`` is 2, a multiple of 4 up to 256, or a power of two up to 4,096.

    >>> orthogonal_array(4)
    array([[ 1,  1,  1],
           [-1,  1, -1],
           [ 1, -1, -1],
           [-1, -1,  1]])
    """
    require_count("The size of an orthogonal array", runs, least=2)
    if runs not in SIZES:
        below, above = [size for size in SIZES if size < runs], [size for size in SIZES if size > runs]
        nearest = " or ".join(map(str, below[-1:] + above[:1]))
        raise InputError(
            f"There is no orthogonal array of size {runs} here: sizes are multiples of 4 up to 256 and "
            f"powers of two up to {MAX_RUNS}. Use {nearest}."
        )
    matrix = _hadamard(int(runs))
    return (matrix[:, 1:] * matrix[:, :1]).astype(np.int64)


@lru_cache(maxsize=16)
def _hadamard(order: int) -> Signs:
    if order == 2:
        return _SYLVESTER
    if order.bit_count() > 1:
        if order in _COMPLEMENTARY_SEQUENCES:
            return _goethals_seidel(order)
        if _prime_power(order - 1):
            return _bordered_residues(order - 1) + np.eye(order, dtype=np.int8)
        if order % 8 == 4:
            conference = _bordered_residues(order // 2 - 1)
            on_diagonal = np.kron(np.eye(order // 2), [[1, -1], [-1, -1]])
            return (np.kron(conference, _SYLVESTER) + on_diagonal).astype(np.int8)
    return np.kron(_SYLVESTER, _hadamard(order // 2)).astype(np.int8)


def _prime_power(number: int) -> tuple[int, int] | None:
    prime = next(divisor for divisor in range(2, number + 1) if number % divisor == 0)
    power = round(np.log(number) / np.log(prime))
    return (prime, power) if prime**power == number else None


def _bordered_residues(size: int) -> Signs:
    """Paley's matrix: whether each difference of two elements of a finite field is a square."""
    field = _prime_power(size)
    assert field is not None
    prime, degree = field
    places = prime ** np.arange(degree)
    digits = np.arange(size)[:, None] // places % prime
    character = np.zeros(size, dtype=np.int8)
    character[_powers_of_generator(prime, degree) @ places] = (-1) ** np.arange(size - 1)
    matrix = np.ones((size + 1, size + 1), dtype=np.int8)
    matrix[0, 0] = 0
    matrix[1:, 0] = character[prime - 1]  # that of -1: the matrix is symmetric or skew with it
    matrix[1:, 1:] = character[(digits[None] - digits[:, None]) % prime @ places]
    return matrix


def _powers_of_generator(prime: int, degree: int) -> NDArray[np.int64]:
    """List the non-zero elements as 1, x, x², ..., modulo the first polynomial that reaches them all."""
    for reduction in product(range(prime), repeat=degree):
        powers = np.zeros((prime**degree - 1, degree), dtype=np.int64)
        powers[0, 0] = 1
        for previous, current in pairwise(powers):
            current[:] = (np.append(0, previous[:-1]) + previous[-1] * np.array(reduction)) % prime
        if reduction[0] and len(np.unique(powers, axis=0)) == len(powers):
            return powers
    raise AssertionError("every finite field has a generator")


def _goethals_seidel(order: int) -> Signs:
    length = order // 4
    shifts = (np.arange(length) - np.arange(length)[:, None]) % length
    a, b, c, d = (1 - 2 * (np.int64(bits) >> shifts & 1) for bits in _COMPLEMENTARY_SEQUENCES[order])
    br, cr, dr, btr, ctr, dtr = (np.fliplr(block) for block in (b, c, d, b.T, c.T, d.T))
    blocks = [[a, br, cr, dr], [-br, a, dtr, -ctr], [-cr, -dtr, a, btr], [-dr, ctr, -btr, a]]
    return np.block(blocks).astype(np.int8)
