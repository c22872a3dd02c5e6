"""The classifiers: logistic regression, extra trees and three neural networks."""
