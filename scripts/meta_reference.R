# metafor's answers for tests/report/test_meta_analysis.py.
library(metafor)
options(digits = 10)
for (estimates in list(c(0.42, 0.10, -0.05, 0.66, 0.31), c(0.30, 0.28, 0.35, 0.31, 0.25))) {
  errors <- c(0.12, 0.08, 0.20, 0.15, 0.10)
  fit <- rma(estimates, sei = errors, method = "PM", test = "adhoc", control = list(tol = 1e-12))
  print(unlist(fit[c("beta", "se", "pval", "ci.lb", "tau2", "QE", "QEp")]))
  print(unlist(rma(estimates, sei = errors, method = "EE")[c("beta", "se", "I2")]))
}
