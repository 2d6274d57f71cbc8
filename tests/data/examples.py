"""One small study, and builders of test tables."""

import numpy as np
import pandas as pd

VALUES = pd.DataFrame(np.random.default_rng(0).integers(1, 999, (18, 3)) / 8, columns=[*"pqr"])
LABELS = np.repeat(["observational", "p", "q+r"], 6)
TABLE = VALUES.assign(regime=LABELS)
VALUES_BY_LABEL = {label: VALUES[label == LABELS] for label in dict.fromkeys(LABELS.tolist())}
MASK = np.array([[name in label.split("+") for name in "pqr"] for label in LABELS])


def assert_matches_example(study):
    pd.testing.assert_frame_equal(
        study.to_frame(variables_only=True), TABLE[["regime", *"pqr"]], check_dtype=False
    )
    assert [regime.targets for regime in study.regimes] == [(), ("p",), ("q", "r")]


def save_csv(frame, name="data.csv", **options):
    frame.to_csv(name, index=False, **options)
    return name


def make_frame(*labels, **columns):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["Stat2", "Irf1"])
    return frame.assign(**columns, **({"regime": np.resize(labels, 60)} if labels else {}))
