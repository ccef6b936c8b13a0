"""Seeded tables in random mixes of the ordinary forms, whole, growing and damaged."""

import io
import os
import random

from fleetfit_core.errors import DataError
from fleetfit_core.readings import number
from fleetfit_core.tables.reader import TableReader

SEEDS = range(int(os.environ.get("FLEETFIT_FUZZ_SEEDS", 400)))
NAMES = ["Temp", "humidity", "CO2", "x", "pressure_hPa", "light (lux)", "t", "wind speed"]
TITLES = ["Boat 2", "Exported 2024-03-01, 10:00", "# rate: 20 Hz", "# a,b;c", "Log; March", ""]


def table(rng, titles=3):
    """The bytes of a file, and the numbers that each of its rows holds."""
    separator = rng.choice([",", ", ", ";", "\t", "|", " ", "   "])
    spaced = separator.isspace() and separator != "\t"
    names = rng.sample([n for n in NAMES if not (spaced and " " in n)], rng.randint(2, 5))
    digits = [rng.choice([0, 1, 2, 4]) for _ in names]
    mark, quote_all = rng.choice(".,"), rng.random() < 0.2
    extras = rng.sample(["when", "state"], rng.randint(0, 2))
    order = rng.sample(names + extras, len(names + extras))
    stray = rng.choice(["", "", separator])

    def line(cells):
        def written(cell):
            needs_quotes = quote_all or (separator.strip() or separator[0]) in cell
            return f'"{cell}"' if needs_quotes else cell

        return separator.join(written(cells[name]) for name in order) + stray

    lines = rng.sample(TITLES, rng.randint(0, titles))
    lines.append(line({name: rng.choice([name, name.upper()]) for name in order}))
    truth = []
    for index in range(rng.randint(1, 25)):
        values = {n: round(rng.uniform(-50, 1500), d) for n, d in zip(names, digits, strict=True)}
        cells = {
            n: f"{values[n]:.{d}f}".replace(".", mark) for n, d in zip(names, digits, strict=True)
        }
        if rng.random() < 0.15:
            gap = rng.choice(names)
            cells[gap] = rng.choice(["NA", "None", "nan", "#N/A", "-"] + [""] * (not spaced))
            del values[gap]
        cells["when"] = f"2024-03-01 10:00:{index:02}"
        cells["state"] = rng.choice(["ok", "door open", "a, b", "Room 101"])
        lines.append(line(cells))
        truth.append({name.lower(): value for name, value in values.items()})
        if rng.random() < 0.1:
            lines.append(rng.choice(["", "  ", "# restarted", separator * 2]))
    end = rng.choice(["\n", "\r\n", "\r"])
    text = rng.choice(["", "\ufeff"]) + end.join(lines) + rng.choice(["", end])
    return text.encode(), truth


def numbers(rows):
    found = [{key: number(value) for key, value in row.reading.items()} for row in rows]
    return [{key: value for key, value in each.items() if value == value} for each in found]


def test_any_mix_of_forms_gives_the_numbers_that_were_written():
    for seed in SEEDS:
        data, truth = table(random.Random(seed))
        assert numbers(TableReader(io.BytesIO(data))) == truth, (seed, data)


def test_a_file_read_as_it_grows_and_across_restarts_gives_the_same_numbers():
    for seed in SEEDS:
        rng = random.Random(seed)
        data, truth = table(rng, titles=0)
        file = io.BytesIO()
        reader, rows = TableReader(file), []
        for size in [*sorted(rng.sample(range(len(data)), 4)), len(data)]:
            file.seek(0)
            file.write(data[:size])
            rows += reader.read(finished=False)
            if rng.random() < 0.5:
                reader = TableReader(file, reader.place)
        assert numbers([*rows, *reader]) == truth, (seed, data)


def test_damage_gives_rows_or_one_clear_line():
    junk = [b'"', b"\0" * 9, b"\xff", b"\n", b"\r", b",", b";", b" ", b"{", b"#", b"1e999", b"-"]
    for seed in SEEDS:
        rng = random.Random(seed)
        data = bytearray(table(rng)[0])
        for _ in range(rng.randint(1, 30)):
            start = rng.randrange(len(data) + 1)
            data[start : start + rng.choice([0, 1, 40])] = rng.choice([*junk, rng.randbytes(3)])
        try:
            rows = list(TableReader(io.BytesIO(data)))
        except DataError as error:
            assert "\n" not in str(error)
        else:
            lines = [row.line for row in rows]
            assert lines == sorted(set(lines))
            assert not any(row.problem and row.reading for row in rows)
