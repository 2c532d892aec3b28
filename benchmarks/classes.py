"""The classifier beside scikit-learn's MLPClassifier, each on its defaults, by five-fold cross validation."""

import time
import warnings

from sklearn import datasets
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from adaptive import Classifier


def accuracy_and_seconds(model, rows, labels):
    start = time.perf_counter()
    scores = [
        cross_val_score(model, rows, labels, cv=StratifiedKFold(shuffle=True, random_state=seed)) for seed in range(3)
    ]
    return f"{sum(scores).mean() / 3:.1%} | {(time.perf_counter() - start) / 15:.3f}"


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Stochastic Optimizer")
    cross_val_score(Classifier(), *datasets.load_wine(return_X_y=True))  # compiles
    print("| data | ours | s a fit | MLPClassifier, standardised | s a fit |\n| --- | --- | --- | --- | --- |")
    for name in ("wine", "breast_cancer", "digits"):
        data = getattr(datasets, f"load_{name}")(return_X_y=True)
        peer = make_pipeline(StandardScaler(), MLPClassifier(random_state=0))
        print(f"| {name} | {accuracy_and_seconds(Classifier(), *data)} | {accuracy_and_seconds(peer, *data)} |")
