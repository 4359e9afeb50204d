"""river's online classifiers under its EntropySampler, held to a budget."""

import math
import random

from river import active, forest, linear_model, naive_bayes, neighbors, optim, preprocessing, tree

WARMUP = 10
MODELS = {
    "softmax": lambda seed: preprocessing.StandardScaler() | linear_model.SoftmaxRegression(optim.SGD(0.05)),
    "naive Bayes": lambda seed: naive_bayes.GaussianNB(),
    "Hoeffding tree": lambda seed: tree.HoeffdingTreeClassifier(grace_period=50),
    "neighbours": lambda seed: neighbors.KNNClassifier(engine=neighbors.LazySearch(window_size=1_000)),
    "Mondrian forest": lambda seed: forest.AMFClassifier(seed=seed),
    "adaptive forest": lambda seed: forest.ARFClassifier(seed=seed),
}


class Sampled:
    """The sampler has no budget, so its discount factor is steered, and what it leaves unspent goes at random."""

    def __init__(self, model, budget, seed):
        self.sampler, self.random = active.EntropySampler(model, seed=seed), random.Random(seed + 1)
        self.budget, self.seen, self.asked, self.log_discount = budget, 0, 0, math.log(3)

    def run(self, rows, labels):
        for row, label in zip(rows, labels, strict=True):
            self.seen += 1
            unspent = self.budget * self.seen - self.asked
            self.sampler.discount_factor = math.exp(self.log_discount)
            try:
                wants = self.sampler.query_one(row)[1]
            except ZeroDivisionError:  # one class has all the probability, up to rounding
                wants = False
            self.log_discount = min(max(self.log_discount + 0.1 * (wants - self.budget), -4), 6)
            if self.asked < WARMUP or (wants and unspent > -3) or (unspent > 5 and self.random.random() < 0.5):
                self.sampler.learn_one(row, label)
                self.asked += 1

    def predict(self, rows):
        return [self.sampler.classifier.predict_one(row) for row in rows]


def as_dicts(X):
    return [dict(enumerate(row)) for row in X.tolist()]
