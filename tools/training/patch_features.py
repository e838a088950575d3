"""Danish's classifiers on fixed features: HOG and LBP, z-scored, into naive Bayes, a linear SVM and KNN."""

from collections.abc import Iterator

import numpy as np
from skimage.feature import hog, local_binary_pattern
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from tools.training.make_patches import Patches

HOG_VALUES, LBP_VALUES = 2916, 59
FEATURES = {"LBP": np.s_[HOG_VALUES:], "HOG": np.s_[:HOG_VALUES], "HOG + LBP": np.s_[:]}
EXAMPLES = 12_000
"""KNN keeps every example, so it cannot have them all."""


def describe(patch: np.ndarray) -> np.ndarray:
    gradients = hog(patch, orientations=9, pixels_per_cell=(2, 2), cells_per_block=(2, 2))
    greys = np.clip(128 + 40 * patch, 0, 255).astype(np.uint8)
    patterns = local_binary_pattern(greys, 8, 1, "nri_uniform").astype(int)
    return np.concatenate([gradients, np.bincount(patterns.ravel(), minlength=LBP_VALUES)], dtype=np.float32)


def predictions(training: Patches, images: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yields each classifier's name, and which of the images it takes for text."""
    chosen = np.random.default_rng(0).permutation(len(training.images))[:EXAMPLES]
    known, unknown = (np.array([describe(patch) for patch in some]) for some in (training.images[chosen], images))
    classifiers = {"Naive Bayes": GaussianNB(), "Linear SVM": LinearSVC(C=0.001), "KNN": KNeighborsClassifier(9)}
    for name, classifier in classifiers.items():
        for features, columns in FEATURES.items():
            model = make_pipeline(StandardScaler(), classifier).fit(known[:, columns], training.is_text[chosen])
            yield f"{name}, {features}", model.predict(unknown[:, columns])
