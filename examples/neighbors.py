"""Predicts house prices from nearby sales, then asks which columns belong in the distance."""

import numpy as np
import pandas as pd

import likely as lk

rng = np.random.default_rng(0)
n = 5000
sales = pd.DataFrame({"east": rng.uniform(0, 20, n), "north": rng.uniform(0, 20, n)})
from_centre = np.hypot(sales["east"] - 10, sales["north"] - 10)
sales["price"] = 200 + 300 * np.exp(-from_centre / 4) + rng.normal(scale=20, size=n)
location = sales[["east", "north"]]

distances, rows = lk.KDTree(location).query([[10, 10]], k=3)
print("The three sales nearest the centre")
print(sales.iloc[rows[0]].assign(km=distances[0]), end="\n\n")

model = lk.knn_regressor(sales, "price")
print(model, end="\n\n")
print("At the centre and in a corner:", model.predict({"east": [10, 1], "north": [10, 1]}).round())

# Price depends on how far east a house is, though not along a line.
few = sales[:1000]
print(f"\nPearson's correlation of price with east: {few['price'].corr(few['east']):.3f}\n")
print(lk.independence_test(few["east"], few["price"], rng=rng), end="\n\n")

# Dear and cheap houses have the same mean location, but not the same distribution of locations.
dear = few["price"] > few["price"].median()
print(lk.energy_test(location[:1000][dear], location[:1000][~dear], rng=rng), end="\n\n")

# Irrelevant columns make all points about equally far apart, and the predictions worse.
noisy = np.column_stack([location, rng.uniform(0, 20, size=(n, 48))])
print(lk.curse_of_dimensionality(noisy, dimensions=[2, 5, 20, 50]), end="\n\n")
for columns in (2, 5, 20, 50):
    fit = lk.knn_regressor(noisy[:, :columns], sales["price"])
    print(
        f"{columns:2} columns: k = {fit.k:2}, leave-one-out error {np.sqrt(fit.losses.min()):.1f}"
    )
