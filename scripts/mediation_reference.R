# The values in tests/classical/mediation/test_check_values.py, from lm() and the published formulas.
#   Rscript scripts/mediation_reference.R DATA_FOLDER PINGOUIN_MEDIATION_CSV [RUNS]
# The folder holds MEC2010 and BLch9 of the package bmlm, and BPG06dat of multilevelmediation, as CSV files. The second
# file is datasets/mediation.csv in pingouin. A BCa interval is the mean of RUNS (8) runs of 100,000 resamples.
arguments <- commandArgs(TRUE)
runs <- if (is.na(arguments[3])) 8 else as.integer(arguments[3])
show <- function(name, value) cat(sprintf("%-52s %s\n", name, paste(signif(value, 5), collapse = "  ")))
set.seed(1)

# `statistic` takes a matrix with a column for each sample, which counts how often each of the n units is in it.
bca <- function(statistic, n) {
  estimate <- statistic(matrix(1, n))
  left_out <- statistic(1 - diag(n))
  d <- mean(left_out) - left_out
  acceleration <- sum(d^3) / (6 * sum(d^2)^1.5)
  rowMeans(replicate(runs, {
    draws <- statistic(rmultinom(1e5, n, rep(1, n)))
    bias <- qnorm(mean(draws < estimate))
    q <- bias + qnorm(c(0.025, 0.975))
    u <- qnorm(mean(draws < 0)) - bias
    c(quantile(draws, pnorm(bias + q / (1 - acceleration * q))), 2 * pnorm(-abs(u / (1 + acceleration * u) - bias)))
  }))
}
weighted_mean <- function(values, weights) function(counts) drop((weights * values) %*% counts / weights %*% counts)

# The CANlab Mediation Toolbox weighs each block of coefficients by its empirical-Bayes precision, in one pass.
precision_weights <- function(estimates, errors) {
  between <- cov(do.call(rbind, estimates))
  precisions <- lapply(errors, function(error) solve(between + error))
  centre <- solve(Reduce(`+`, precisions), Reduce(`+`, Map(`%*%`, precisions, estimates)))
  shrunken <- do.call(rbind, Map(function(own, p) t(centre + between %*% p %*% (own - centre)), estimates, precisions))
  1 / sweep(do.call(rbind, lapply(errors, diag)), 2, apply(shrunken, 2, var), `+`)
}
# Each person's paths, and their weights.
first_level <- function(data, covariates = NULL) {
  fits <- function(outcome, ...) lapply(split(data, data$id), lm, formula = reformulate(c(..., covariates), outcome))
  of_m <- fits("m", "x")
  total <- fits("y", "x")
  full <- fits("y", "x", "m")
  slope <- function(fits, term) sapply(fits, function(fit) coef(fit)[[term]])
  variance <- function(fits, term) sapply(fits, function(fit) vcov(fit)[term, term])
  block <- function(fits, terms = TRUE) {
    precision_weights(lapply(fits, function(fit) coef(fit)[terms]), lapply(fits, function(fit) vcov(fit)[terms, terms]))
  }
  a <- slope(of_m, "x")
  b <- slope(full, "m")
  ab_variance <- b^2 * variance(of_m, "x") + (a^2 + variance(of_m, "x")) * variance(full, "m")
  direct <- block(full, c("(Intercept)", "x", "m"))
  precision <- cbind(block(of_m)[, "x"], direct[, "m"], block(total)[, "x"], direct[, "x"],
                     precision_weights(as.list(a * b), lapply(ab_variance, as.matrix)))
  list(paths = cbind(a, b, c = slope(total, "x"), c_prime = slope(full, "x"), ab = a * b),
       weights = list(equal = 1 + 0 * precision, precision = precision))
}
show_paths <- function(name, people, intervals = TRUE) {
  for (way in names(people$weights)) {
    weights <- people$weights[[way]]
    show(paste(name, way, "a, b, c, c', ab"), colSums(weights * people$paths) / colSums(weights))
    if (intervals) show("  BCa limits of ab", bca(weighted_mean(people$paths[, "ab"], weights[, 5]), nrow(weights))[1:2])
  }
}

read <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")))
sets <- list(MEC2010 = with(read("MEC2010"), data.frame(id = subj, x = lag, m = hr, y = jop)),
             BLch9 = read("BLch9"), BPG06dat = read("BPG06dat"))
for (name in names(sets)) {
  people <- first_level(sets[[name]])
  show_paths(name, people)
  means <- colMeans(people$paths)
  show("  parts of ab", c(means[["a"]] * means[["b"]], means[["ab"]] - means[["a"]] * means[["b"]]))
  show("  t limits of ab", t.test(people$paths[, "ab"])$conf.int)
}
show_paths("BLch9 with time,", first_level(sets$BLch9, "time"), intervals = FALSE)
show_paths("MEC2010, m centred,", first_level(transform(sets$MEC2010, m = m - ave(m, id))), intervals = FALSE)
ab <- first_level(subset(sets$BLch9, id <= 130))$paths[, "ab"]
show("BLch9 to id 130: BCa p of ab", bca(weighted_mean(ab, 1 + 0 * ab), length(ab))[3])

people <- first_level(sets$MEC2010)
ab <- people$paths[, "ab"]
odd <- as.integer(names(ab)) %% 2
moderated <- lm(ab ~ odd)
se <- sqrt(sandwich::vcovHC(moderated, "HC3")[2, 2])
show("MEC2010, odd IDs: slope of ab, se, p", c(coef(moderated)[2], se, 2 * pt(-abs(coef(moderated)[2] / se), length(ab) - 2)))
difference <- function(counts) weighted_mean(ab, odd)(counts) - weighted_mean(ab, 1 - odd)(counts)
show("  BCa limits, p", bca(difference, length(ab)))
show("  by precision: ab, slope", coef(lm(ab ~ I(odd - mean(odd)), weights = people$weights$precision[, 5])))

single <- read.csv(arguments[2])[c("X", "M", "Y")]
for (way in c("values", "ranks")) {
  if (way == "ranks") single[] <- lapply(single, rank)
  a <- coef(lm(M ~ X, single))[["X"]]
  full <- coef(lm(Y ~ X + M, single))
  show(paste("single level,", way, "a, b, c, c', ab"), c(a, full["M"], coef(lm(Y ~ X, single))["X"], full["X"], a * full["M"]))
  indirect <- function(counts) with(single, {
    average <- function(values) weighted_mean(values, 1 + 0 * values)(counts)
    s <- function(u, v) average(u * v) - average(u) * average(v)
    xx <- s(X, X)
    xm <- s(X, M)
    xm / xx * (xx * s(M, Y) - xm * s(X, Y)) / (xx * s(M, M) - xm^2)
  })
  show("  BCa limits of ab", bca(indirect, nrow(single))[1:2])
}
