"""`read` returns a study or raises `DolabError` on a damaged file of any format."""

import contextlib
import random
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dolab

TABLE = pd.DataFrame(
    {
        "regime": ["control", "dose"] * 12,
        "mouse_id": [f"m{index // 4}" for index in range(24)],
        "dose": np.sin(np.arange(24)).round(2),
        "lot": ["red", "blue", "café"] * 8,
    }
)
TOKENS = [*'"\n\0,;\té', "1e308", "inf", "<5", "5 mg", "ND", "-999", "1,5", "Total", ""]
WRITERS = {
    "table.csv.gz": TABLE.to_csv,
    "table.xlsx": TABLE.to_excel,
    "table.parquet": TABLE.to_parquet,
    "table.feather": lambda path: TABLE.to_feather(path, compression="uncompressed"),
    "table.npy": lambda path: np.save(path, np.c_[TABLE.dose, TABLE.dose**2]),
}

pytestmark = pytest.mark.filterwarnings("ignore")


def read_content(name, content):
    Path(name).write_bytes(content)
    with contextlib.suppress(dolab.DolabError):
        assert dolab.read(name).to_dict()["rows"] >= 3


@pytest.mark.parametrize("name", WRITERS)
def test_damaged_bytes_raise_only_dolab_error(name):
    WRITERS[name](name)
    content, rng = Path(name).read_bytes(), random.Random(0)
    for _ in range(25):
        damaged = bytearray(content)
        for _ in range(3):
            damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        read_content(name, damaged)


def test_damaged_text_raises_only_dolab_error():
    tokens, rng = re.split(r"([,\n])", TABLE.to_csv(index=False)), random.Random(0)
    for _ in range(40):
        damaged = list(tokens)
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(len(damaged))] = rng.choice(TOKENS)
        read_content("table.csv", "".join(damaged).encode())


def test_string_offset_outside_its_buffer_is_rejected():
    WRITERS["table.feather"]("table.feather")
    offsets, damaged = (np.array([0, end, 11], "<i8").tobytes() for end in (7, 2**30))
    content = Path("table.feather").read_bytes()
    assert offsets in content
    Path("table.feather").write_bytes(content.replace(offsets, damaged))
    with pytest.raises(dolab.DolabError, match=r"as a \.feather file"):
        dolab.read("table.feather")


def test_huge_value_in_a_cluster_does_not_overflow():
    study = dolab.Study(TABLE.assign(dose=[1e308, *TABLE.dose[1:]]), replicate_column="mouse_id")
    assert 1 <= study.dependence.effective_row_count <= len(TABLE)


def test_integer_beyond_any_float_raises_only_dolab_error():
    read_content("table.csv", ("x,y\n" + f"{'9' * 400},1\n" + "1,2\n2,1\n" * 4).encode())
