"""Fit on normal operation of a simulated reactor, save the model, then catch and explain a stuck sensor."""

import numpy as np
import polars as pl

from eigenlens import analyze, load

rng = np.random.default_rng(0)


def operate(minutes):
    """Eight sensors that follow two things: the feed rate and the weather."""
    feed, weather = rng.normal(size=(2, minutes))
    readings = {
        "feed_flow": 120 + 6 * feed,
        "product_flow": 95 + 5 * feed,
        "pump_current": 31 + 2 * feed,
        "pressure": 840 + 9 * feed + 4 * weather,
        "reactor_temp": 185 + 3 * feed + 2 * weather,
        "jacket_temp": 60 + feed + 3 * weather,
        "coolant_flow": 44 + 2 * feed + 3 * weather,
        "air_temp": 18 + 5 * weather,
    }
    return pl.DataFrame({name: each + rng.normal(0, 0.08 * each.std(), minutes) for name, each in readings.items()})


analyze(operate(2000), "parallel", confidence=0.999).save("reactor.npz")

# From minute 200 the coolant meter sticks at an ordinary value, so no single sensor is out of range.
today = operate(300).with_columns(coolant_flow=pl.when(pl.int_range(300) < 200).then("coolant_flow").otherwise(44.0))
alarms = load("reactor.npz").monitor(today)
late = alarms.filter(pl.col("row") >= 200)
print(f"Alarms: {len(alarms) - len(late)} in 200 normal minutes, {len(late)} in 100 faulty ones")
print("Most often blamed:", late["variables"].str.extract(r"^(\w+)").mode()[0])
