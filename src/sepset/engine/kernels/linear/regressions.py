"""Turns a square root of a covariance into regressions, by modified Gram-Schmidt."""

import math

import numpy as np

from sepset.engine.kernels.linear.records import FIRST_WEIGHT, MEAN, SD
from sepset.runtime.array_types import Float64Array2D
from sepset.runtime.jit import entry_kernel

_ROUNDING_FLOOR = 1e-28  # what rounding leaves of a residual variance of 0, relative to the total


@entry_kernel
def fill_regressions(means: Float64Array2D, loadings: Float64Array2D, rows: Float64Array2D) -> None:
    """`means` is (lanes, n). `loadings`, and `rows` of zeros, have n rows for each lane."""
    count, width = means.shape[1], loadings.shape[1]
    residuals, variances = np.empty((count, width)), np.empty(count)
    for lane in range(len(means)):
        for index in range(count):
            row, residual, total = rows[lane * count + index], residuals[index], 0.0
            for column in range(width):
                residual[column] = loadings[lane * count + index, column]
                total += residual[column] * residual[column]
            for earlier in range(index):
                if variances[earlier] == 0.0:
                    continue
                slope = 0.0
                for column in range(width):
                    slope += residual[column] * residuals[earlier, column]
                slope /= variances[earlier]
                for column in range(width):
                    residual[column] -= slope * residuals[earlier, column]
                row[FIRST_WEIGHT + earlier] += slope
                for weight in range(FIRST_WEIGHT, FIRST_WEIGHT + earlier):
                    row[weight] -= slope * rows[lane * count + earlier, weight]
            variance, row[MEAN] = 0.0, means[lane, index]
            for column in range(width):
                variance += residual[column] * residual[column]
            variances[index] = variance if variance > _ROUNDING_FLOOR * total else 0.0
            row[SD] = math.sqrt(variances[index])
            for earlier in range(index):
                row[MEAN] -= row[FIRST_WEIGHT + earlier] * means[lane, earlier]
