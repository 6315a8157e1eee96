"""Fit on a data frame, predict, save and load."""

from tempfile import TemporaryDirectory

import pandas as pd

import pgmuda

model = pgmuda.load("model.pgm")
print(model.elbo())

visits = pd.read_csv("visits.csv")
run = model.fit(visits, label="outcome", domain="hospital", target=["north", "east"], steps=500)
print(f"Target accuracy: {run.metrics['target']:.1f}%")
print(f"Linear baseline: {run.metrics['baselines']['linear']:.1f}%")

with TemporaryDirectory() as folder:
    again = pgmuda.load_run(run.save(folder))

new = pd.read_csv("new_visits.csv")
print(new.join(again.predict(new)))
