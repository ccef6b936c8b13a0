"""Fitting on the device. These modules import scikit-learn, so only the worker loads them."""
