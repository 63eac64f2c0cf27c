"""Pool scikit-learn's handwritten digits by label, and classify with the result.

For each digit, the darkest and the lightest that each pixel gets in the training images make a box.
A test image goes to the digit whose box it lies closest to. Needs scikit-learn and JAX.
"""

import sys

import jax
import numpy as np
from sklearn.datasets import load_digits

import tilewright as tw

SHADES = " .:-=+*#%@"

digits = load_digits()
images, labels = digits.images.astype(np.float32), digits.target
train, test = slice(0, None, 2), slice(1, None, 2)

darkest = tw.segment_max(images[train], labels[train])
lightest = tw.segment_min(images[train], labels[train])

print("The darkest that each pixel gets, for each digit:")
for row in darkest.transpose(1, 0, 2):
    print(" ".join("".join(SHADES[int(pixel * 9 / 16)] for pixel in line) for line in row))

unseen = images[test, np.newaxis]
distance = np.square(unseen - np.clip(unseen, lightest, darkest)).sum(axis=(2, 3))
accuracy = (distance.argmin(axis=1) == labels[test]).mean()
print(f"{accuracy:.1%} of {len(unseen)} unseen images lie closest to their own digit's box.")

for ours, function in [(darkest, jax.ops.segment_max), (lightest, jax.ops.segment_min)]:
    if not np.array_equal(ours, function(images[train], labels[train])):
        sys.exit("The pooled images differ from JAX's.")
print("The pooled images agree with JAX.")
