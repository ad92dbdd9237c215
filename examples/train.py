"""A training script that does not import hpo-web: it takes command-line options and prints its loss.

Create a study of your own code with the hyperparameters `lr` and `momentum` and the metric `loss`, then run:

    hpo-web agent STUDY -- python examples/train.py --lr {lr} --momentum {momentum}
"""

import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, required=True)
parser.add_argument("--momentum", type=float, default=0.0)
arguments = parser.parse_args()

weight, velocity = 0.0, 0.0
for epoch in range(1, 11):
    velocity = arguments.momentum * velocity - arguments.lr * 2 * (weight - 3)
    weight += velocity
    print(f"epoch={epoch} loss={(weight - 3) ** 2}")
