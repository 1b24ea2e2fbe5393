"""What the self-test's kernels should give, in Python's integers. Nothing here rounds, and no code is shared."""
import functools
import struct

GROUP_SIZE = 256
TILE_WORDS = 16384
ANSWER_ROWS = 16
WITNESS_LIMIT = 16
UNIT_LIMIT = 4096
ALL_BITS = 2**64 - 1


def rotate_left(number, by, width=64):
    return (number << by | number >> (width - by)) % 2**width


def scrambled(number):
    number = number * 0x9e3779b97f4a7c15 % 2**64
    number = (number ^ number >> 32) * 0xd6e8feb86659fd93 % 2**64
    return number ^ number >> 29


def digest(found_at):
    return sum(scrambled(scrambled(place + 1) ^ found) for place, found in found_at.items()) % 2**64


def pattern(first, count, seed, form):
    word_at = [lambda word: 8 * word, lambda word: 2**((word + seed) % 64), lambda word: scrambled(word + seed)]
    return [word_at[form // 2](word) ^ ALL_BITS * (form % 2) for word in range(first, first + count)]


def problem(seed, place):
    return scrambled(scrambled(seed) + place)


def integer_answer(seed, place):
    right, left = divmod(problem(seed, place), 2**32)
    for step in range(64):
        high, low = divmod(left * (left // 8 | 0x80000001), 2**32)
        left, right = (right + (high ^ low) + step) % 2**32, rotate_left(left, 7, 32)
    return right * 2**32 + left


def product_answer(seed, place, bits, layout):
    """Each line of the two matrices is an arithmetic series, so their products have a closed form."""
    random = problem(seed, place)
    draws = [rotate_left(random, -7 * turn % 64) for turn in range(16)]
    lines = [(start % 2**bits - 2**(bits - 1), 1 if step & 2 else -1) for start, step in zip(draws[::2], draws[1::2])]
    depths, squares = 63 * 64 // 2, 63 * 64 * 127 // 6
    answer = 0
    for left, left_step in lines[:4]:
        for right, right_step in lines[4:]:
            total = 64 * left * right + (left * right_step + right * left_step) * depths
            total += left_step * right_step * squares
            packed = struct.pack(layout, total)
            assert struct.unpack(layout, packed)[0] == total, "the sum is not exact"
            answer = (rotate_left(answer, 11) + int.from_bytes(packed, "little")) % 2**64
    return answer


@functools.cache
def matrix_line(seed, place):
    return [2 * int(digit, 16) - 15 for digit in f"{problem(seed, place):016x}"]


def matrix_answer(seed, place):
    start = place - place % GROUP_SIZE
    row, column = divmod(place % GROUP_SIZE, 16)
    return sum(a * b for a, b in zip(matrix_line(seed, start + row), matrix_line(seed, start + 16 + column))) % 2**64


SOLVERS = {"solve_integer": integer_answer, "solve_fp32": functools.partial(product_answer, bits=9, layout="<f"),
           "solve_fp64": functools.partial(product_answer, bits=23, layout="<d"), "solve_matrix": matrix_answer}


@functools.cache
def answers(kernel, seed):
    return tuple(SOLVERS[kernel](seed, place) for place in range(ANSWER_ROWS * GROUP_SIZE))


def as_compared(kernel, answer, products=1):
    """The matrix kernel compares, and reports, the bits of a float."""
    if kernel != "solve_matrix":
        return answer
    signed = answer - 2**64 if answer >= 2**63 else answer
    return int.from_bytes(struct.pack("<f", signed * products), "little")


class Tally:
    WORDS = 3 + 4 * WITNESS_LIMIT + UNIT_LIMIT

    def __init__(self, words):
        self.wrong, self.digest, self.witness_count = words[:3]
        slots = [tuple(words[3 + 4 * slot:7 + 4 * slot]) for slot in range(WITNESS_LIMIT)]
        self.witnesses = [slot[:3] for slot in slots if any(slot)]  # place, expected, found
        self.units_of_witnesses = {slot[3] for slot in slots if any(slot)}
        self.groups_on_unit = {unit: count for unit, count in enumerate(words[-UNIT_LIMIT:]) if count}
        self.findings = self.wrong, self.digest, self.witness_count, self.witnesses
