# The two-lines test on mgcv and sandwich, written from its published description: the peer for answers and speed.
suppressMessages({ library(mgcv); library(sandwich) })

smooth_of <- function(data, covariates = character()) {
  k <- min(10, length(unique(data$x)))
  gam(reformulate(c(sprintf("s(x, bs = 'cr', k = %d)", k), covariates), "y"), data = data)
}

smooth_at <- function(smooth, x, data, covariates = character()) {
  new <- data.frame(x = x)
  for (name in covariates) new[[name]] <- mean(data[[name]])
  predict(smooth, new, se.fit = TRUE)
}

slopes_at <- function(data, breakpoint, covariates) {
  sapply(list(data$x <= breakpoint, data$x >= breakpoint), function(own) {
    data$slope <- (data$x - breakpoint) * own
    data$other <- (data$x - breakpoint) * !own
    data$jump <- as.numeric(!own)
    fit <- lm(reformulate(c("slope", "jump", "other", covariates), "y"), data)
    c(coef(fit)[["slope"]], coef(fit)[["slope"]] / sqrt(vcovHC(fit, "HC3")["slope", "slope"]))
  })
}

two_lines <- function(data, covariates = character()) {
  limits <- quantile(data$x, c(0.1, 0.9))
  middle <- data$x[data$x > limits[1] & data$x < limits[2]]
  curve <- smooth_at(smooth_of(data, covariates), middle, data, covariates)
  quadratic <- coef(lm(reformulate(c("x", "I(x^2)", covariates), "y"), data))
  peak <- if (quadratic[2] + 2 * quadratic[3] * min(data$x) > 0) curve$fit else -curve$fit
  flat <- middle[peak + curve$se.fit > max(peak)]
  z <- abs(slopes_at(data, median(flat), covariates)[2, ])
  breakpoint <- unname(quantile(flat, z[2] / sum(z)))
  lines <- slopes_at(data, breakpoint, covariates)
  list(breakpoint = breakpoint, slope = lines[1, ], z = lines[2, ])
}

# One of five shapes, on continuous, skewed or whole-number x, with or without a covariate `w`.
simulate_shape <- function(index, n) {
  x <- round(switch(index %% 3 + 1, runif(n), rbeta(n, 1, 3), sample(0:8, n, TRUE) / 8), 4)
  shape <- switch(index %% 5 + 1, 4 * (x - 0.4)^2, -3 * abs(x - 0.3), log(x + 0.05) / 2, 0 * x, pmin(x, 0.4) * 2)
  data <- data.frame(x = x, y = round(shape + rnorm(n, sd = 0.2 + 0.3 * x), 4))
  if (index %% 4 == 0) {
    data$w <- round(rnorm(n) + x, 4)
    data$y <- data$y + data$w / 2
  }
  data
}

two_lines_case <- function(index, n) {
  data <- simulate_shape(index, n)
  covariates <- setdiff(names(data), c("x", "y"))
  curve <- smooth_at(smooth_of(data, covariates), seq(min(data$x), max(data$x), length.out = 11), data, covariates)
  c(two_lines(data, covariates), list(data = as.list(data), smooth = as.vector(curve$fit), se = as.vector(curve$se.fit)))
}
