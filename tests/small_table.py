"""A small table, as an array and as frames."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from reference import cloud

X = cloud(200, [3, 2, 1, 0.5, 0.25]) + np.arange(5) * 10


NAMES = ["a", "b", "depth", "d", "e"]


FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}


def frame(kind, values=X, **more):
    return FRAMES[kind]({**dict(zip(NAMES, values.T, strict=True)), **more})
