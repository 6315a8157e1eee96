"""The scikit-learn classifier, alone and in a skada pipeline. Domain ids below 0 are targets."""

import numpy as np
from skada import CORALAdapter, make_da_pipeline
from sklearn.datasets import make_blobs
from sklearn.preprocessing import StandardScaler

from pgmuda import PGMClassifier

X, y = make_blobs(600, centers=[[-2, 0], [2, 0]], random_state=0)
domain = np.repeat([1, -2], 300)
target = domain < 0
X[target] += [1.5, 3]
masked = np.where(target, -1, y)

alone = PGMClassifier(steps=500)
pipeline = make_da_pipeline(StandardScaler(), CORALAdapter(), PGMClassifier(steps=500))

for name, estimator in {"alone": alone, "after CORAL": pipeline}.items():
    estimator.fit(X, masked, sample_domain=domain)
    accuracy = estimator.score(X[target], y[target], sample_domain=domain[target])
    print(f"Target accuracy, {name}: {accuracy:.1%}")
