"""Network lasso by ADMM: nodes solve the w-step, the coordinator the z- and u-steps."""
