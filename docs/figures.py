"""Draws the pictures in docs/images, except for the benchmark chart."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from eigenlens import analyze

IMAGES = Path(__file__).with_name("images")
rng = np.random.default_rng(0)

figure, (left, right) = plt.subplots(1, 2, figsize=(14.5, 5.4), width_ratios=(4, 3), layout="constrained")
wine = analyze("example:wine", 3)
wine.plot.scree(ax=right)
wine.plot.biplot(ax=left)
figure.savefig(IMAGES / "biplot.png", dpi=110)

analyze("example:usarrests", columns=["Murder", "Assault"]).plot.cloud().figure.savefig(IMAGES / "cloud.png", dpi=90)

figure, (scale, ring, groups) = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
analyze("example:wine", standardize=False).plot.loadings([1], top=6, ax=scale)
angles = rng.uniform(0, 2 * np.pi, 300)
on_ring = {"x": np.cos(angles) + rng.normal(0, 0.05, 300), "y": np.sin(angles) + rng.normal(0, 0.05, 300)}
analyze(on_ring, standardize=False).plot.cloud(ax=ring)
side = np.arange(300) % 2
apart = {"x": rng.normal(0, 3, 300), "y": 1.6 * side + rng.normal(0, 0.25, 300), "group": np.where(side, "A", "B")}
analyze(apart, standardize=False).plot.cloud(ax=groups)
for ax, title in ((scale, "Scale"), (ring, "Not linear"), (groups, "Variance is not signal")):
    ax.set_title(title, loc="left", fontweight="bold")
figure.savefig(IMAGES / "misleads.png", dpi=90)
