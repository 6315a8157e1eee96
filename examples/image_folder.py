"""Train on images laid out as DOMAIN/CLASS/*, and DOMAIN/* for a domain without labels."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

import pgmuda

# Batch norm with each domain's own statistics is the simplest way to adapt to images.
model = pgmuda.parse("domain d; x → y via conv(16, 32, norm = batch(per = d))")
digits = load_digits(n_class=4)

with TemporaryDirectory() as folder:
    for number, (pixels, digit) in enumerate(zip(digits.images, digits.target, strict=True)):
        # Every other digit is a faded copy, with no label.
        place, gain = ("faded", 8) if number % 2 else (f"clean/{digit}", 15)
        path = Path(folder, place, f"{number:03}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((gain * pixels).astype(np.uint8)).save(path)

    run = model.fit(folder, steps=200)
    predicted = run.predict(Path(folder, "faded"), as_domain="faded")["prediction"]

print(f"Faded digits read correctly: {np.mean(predicted == digits.target[1::2]):.1%}")
